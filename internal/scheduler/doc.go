// Package scheduler decides what a shard runs next. It does no I/O and reads no clock.
//
// A [Record] is the durable state of one shard. A [Shard] is one node's side of one record: it
// is told what happened, and [Shard.Step] answers with the next [Action]. It covers catch-up,
// retries, requested runs, operators' commands, history and the shard's part in a resize.
// Ownership and the policy for attempts come from package failover, whose rules for the caller
// apply here too. Package shard is that caller, in a node and in the simulation.
//
// A record names the shard's next run ahead of time. So an on-time run starts with no write,
// and the one write at its end both closes it and names the next.
package scheduler
