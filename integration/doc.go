// Package integration tests Rota with replicas as real processes, which it kills,
// freezes and cuts off from a real etcd. It holds only tests, for Unix; package
// ledger checks what they did. See docs/testing.md.
package integration
