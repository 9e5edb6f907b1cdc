package job

import (
	"context"
	"time"
)

// Handler does the work of one run. An error or a panic fails the attempt.
type Handler func(ctx context.Context, run Run) error

// Middleware wraps a handler, for logging, tracing and the like.
type Middleware func(next Handler) Handler

// Run describes one attempt at the work of one shard for one scheduled time.
type Run struct {
	// Job is the job's name.
	Job string
	// ID is the same for every attempt and repeat of this run, and differs for
	// all others: "<namespace>/<job>/<shard>/<ScheduledAt>", with the time in
	// UTC as 2006-01-02T15:04:05.000Z, and "%" and "/" in names as %25 and %2F.
	// A task has "task/<TaskID>" in place of the shard, a broadcast
	// "node/<NodeID>", and a trigger's time has six decimals. The format never changes.
	//
	// An ID always stands for the same window. If an earlier run for the same time had
	// another window, or may have had, "/since/<Since>" is added to the ID.
	ID string
	// Cause says why the run is made.
	Cause Cause
	// Shard counts from 0 to Shards-1.
	Shard, Shards int
	// ShardParam and Param come from the Spec.
	ShardParam, Param string
	// TaskID is set for a delayed task. Job is then its queue, Shard its partition
	// and Param its own, and Since is zero unless it recurs.
	TaskID string

	// Since and ScheduledAt, in the job's zone, bound the window (Since, ScheduledAt] that this run
	// covers. A shard's scheduled windows have no gap or overlap. A trigger's window is empty, so that
	// it covers nothing twice.
	Since, ScheduledAt time.Time
	// Folded counts earlier scheduled times in the window that got no run of their own.
	Folded int

	// Attempt counts from 1, and grows only when an attempt fails.
	Attempt int
	// Recovered means that this run may have started before, here or elsewhere.
	Recovered bool
	// Checkpoint is the last value that this run gave to SaveCheckpoint.
	Checkpoint string
	// Token grows with every change of the shard's owner. A database that
	// refuses tokens lower than the highest it has seen shuts out a former owner.
	// It needs 64 bits, and keeps growing after etcd is restored from a backup.
	Token int64
}

// Cause says why a run is made.
type Cause string

// The causes of a run. A rerun or a backfill has the ID and window of a past run, and Recovered
// set.
const (
	Scheduled Cause = ""
	Triggered Cause = "trigger"
	Rerun     Cause = "rerun"
	Backfill  Cause = "backfill"
	FollowUp  Cause = "follow-up"
)
