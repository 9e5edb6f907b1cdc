// Package shard drives the shards of one node. It gives each [scheduler.Shard] the news, and
// carries out the reads, writes and starts that it asks for.
//
// A shard has two independent parts:
//
//   - Its keeper holds its record, and says whether the node may work on it. An owner keeps the
//     record in etcd under the node's lease. A broadcaster keeps it in memory, and needs no lease.
//   - Its workload is what runs on it: a schedule of runs, or a queue's partition.
//
// To add a kind of workload, implement the interface workload and choose it in newShard.
//
// An idle shard is a struct and a timer. Any goroutine with news for it takes its lock and
// steps it, so an on-time run passes through no channel.
//
// Locks are taken in the order Set.mu, shard.mu, and then those of slots, queues and the host.
// None is held during I/O or a call to a user's handler, hook or logger.
package shard
