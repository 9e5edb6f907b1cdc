// Package rota runs sharded, scheduled jobs across the replicas of a service,
// with etcd and no scheduler server.
//
// Each replica makes a [Node], registers its jobs and calls [Node.Run]. The
// nodes elect a leader that spreads the shards, each node fires its own from a
// local timer, and the shards of a node that dies carry on elsewhere. A [Client]
// inspects and steers the same jobs from any program that can reach etcd.
//
// Every fire is covered by a run, through crashes and outages. A crash may
// repeat the one run that each shard had in hand, with the same ID and with
// Recovered set. See docs/guarantees.md for the promises and their limits.
package rota
