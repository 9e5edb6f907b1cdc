// Package cluster tests Rota through its public API, with nodes in the test's own process and
// a real etcd. It holds only tests. See docs/testing.md.
package cluster
