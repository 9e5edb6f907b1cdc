// Package rotatest runs a Rota cluster inside a test: real nodes, a real etcd on
// loopback, and a wall clock that the test moves. The test can add, stop, crash and
// partition nodes, and wait for runs.
//
// It works on nodes only through their Config, the network and etcd, so they follow
// the same protocol as in production. A call that changes the cluster returns once
// the cluster is at rest again: every job is stored, and every shard is with the node
// that the plan gives it, unless a run or a partition delays the move.
//
// Call its methods on the test's goroutine, because they fail the test with Fatal.
// Cluster.Now, Cluster.Runs and Node.Stop are safe on any goroutine.
//
// Only the wall clock moves: timeouts, leases and a handler's time.Now stay real. And
// the nodes share a process, so a crash cannot stop a handler that ignores its context.
package rotatest
