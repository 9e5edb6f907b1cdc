// Package ledger checks Rota's promises against what handlers saw.
//
// Every replica appends its handlers' starts and ends to one file through a
// [Writer]. [Check] takes those events and the harness's own list of what it did,
// and reads nothing from etcd itself, so a bug cannot hide by recording itself wrongly.
//
// All processes must share one machine, as events are compared by its clock. The
// history must begin with every shard's first run, jobs must not be deleted or
// reset, and handlers must return promptly once they are cancelled. Tasks that do not
// recur must not run out of retries or be put again once failed, and each put of one must
// have its own At. Followed jobs and sub-tasks must leave results by [SetResult], and
// must not run out of retries. No job that follows or is followed may be rerun or backfilled.
package ledger
