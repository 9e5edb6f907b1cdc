// Package rota runs sharded, scheduled jobs across the replicas of a service,
// with etcd and no scheduler server.
//
// Each replica makes a [Node], registers its jobs and calls [Node.Run]. The
// nodes elect a leader that spreads the shards. Each node starts its own shards' runs
// from a local timer, and the shards of a node that dies continue elsewhere. A [Client]
// inspects and controls the same jobs from any program that can reach etcd.
//
// Every scheduled time is covered by a run, through crashes and outages. A crash may
// repeat the one run that each shard had in progress, with the same ID and with
// Recovered set. See docs/guarantees.md for the promises and their limits.
//
// # Errors
//
// Test the errors of a Client or Node with [errors.Is] against [ErrInvalid] and the errors
// listed with it. The message always names the cause.
//
// # Result types
//
// Some of the types that a Client returns are aliases, and their fields are documented where
// they are defined. Follow the alias's link, or pass its right-hand side to go doc:
//
//	go doc rota/internal/status.JobStatus
package rota
