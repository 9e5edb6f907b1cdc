// Package job holds what a user declares and what a handler sees.
//
// A [Spec] says when a job runs and into how many shards it is split. Its [Handler] is called once
// for each shard and scheduled time with a [Run], which is plain data, so a unit test can pass a
// literal.
//
// A handler has three duties:
//
//   - Return nil only when the work is done. After its context is cancelled,
//     nil still means done; return the context's error to be run again.
//   - Stop soon after its context is cancelled. [context.Cause] says why.
//   - Tolerate a repeat when [Run.Recovered] is set, usually by storing
//     [Run.ID] under a unique index in the same transaction as the work.
package job
