// Package failover holds the job that keep work safe when nodes fail. It does no I/O, and
// knows nothing of schedules or queues.
//
//   - [Guard] says until when a node's lease is sure to hold.
//   - [Ownership] acquires and releases a shard.
//   - [Attempts] is the policy for retries and crashes, for the runs of jobs and tasks alike.
//   - [Suspects] starts work that was running during crashes one at a time, to find the cause.
//
// The caller must:
//
//   - apply a write atomically, and only while the node's registration exists;
//   - report a write's outcome only once it is definite, so that a write reported as refused
//     can never land later;
//   - start runs only while the Guard allows it, and cancel them when it no longer holds;
//   - discard every Ownership when its lease is gone.
//
// A process that freezes between the guard's check and the handler's work may still overlap
// its successor. The fencing token in Run.Token is for that: it follows from the revision of
// the write that acquired the shard, so a later owner's is always larger.
//
// This package is a part of Rota's implementation, and its API may change in any release.
package failover
