// Package failover decides, without any I/O, who owns a shard and what it runs.
//
// A [Record] is the durable state of one shard, and a [Job] that of the job it
// belongs to. A [Shard] is one node's side of one record: it is told what
// happened, and [Shard.Step] answers with the next [Action]. The node and the
// simulation in this package's tests drive the same code.
//
// The caller must:
//
//   - apply a [Write] atomically, and only if the node's registration still
//     exists and the write's conditions hold;
//   - report a write's outcome only once it is definite, so that a write
//     reported as refused can never land later;
//   - set [Env.MayStart] only while the [Guard] holds, and cancel runs when it lapses;
//   - discard every Shard when its lease is gone.
//
// What can still go wrong: a process that freezes between the guard's check and
// the handler's work may overlap its successor. Run.Token is for that.
package failover
