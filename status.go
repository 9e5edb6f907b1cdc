package rota

import (
	"context"
	"time"

	"github.com/rota/rota/internal/history"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/job"
)

// JobStatus is a job or a queue as etcd holds it. Its fields are those of [status.JobStatus].
type JobStatus = status.JobStatus

// Jobs reads all jobs and queues with their shards, sorted by name.
func (c *Client) Jobs(ctx context.Context) ([]JobStatus, error) { return c.read.Jobs(ctx) }

// JobNames returns the names of all jobs and queues, in order.
func (c *Client) JobNames(ctx context.Context) ([]string, error) { return c.read.JobNames(ctx) }

// Job reads one job or queue with its shards. A corrupt record is no error here: it shows as JobInvalid.
func (c *Client) Job(ctx context.Context, name string) (JobStatus, error) {
	return c.read.Job(ctx, name)
}

// JobHealth is the verdict on a job, a queue or a shard: the worst among its reasons.
// [status.Health] lists the values. Its method Severity orders them, from 0 for JobOK.
type JobHealth = status.Health

// The healths, from best to worst. Something is ok only if it has no [Reason]. See docs/monitoring.md.
const (
	JobOK       JobHealth = status.OK
	JobPaused   JobHealth = status.Paused
	JobRetrying JobHealth = status.Retrying
	JobNoNode   JobHealth = status.NoNode
	JobBlocked  JobHealth = status.Blocked
	JobFailed   JobHealth = status.Failed
	JobOverdue  JobHealth = status.Overdue
	JobStuck    JobHealth = status.Stuck
	JobParked   JobHealth = status.Parked
	JobInvalid  JobHealth = status.Invalid
)

// Reason is one thing that keeps a job or queue from being ok. Its fields are those of [status.Reason].
type Reason = status.Reason

// ReasonKind is a string that says which rule a reason comes from. [status.Kind] lists the values.
type ReasonKind = status.Kind

// The kinds of reason. See docs/monitoring.md.
const (
	ReasonPaused          ReasonKind = status.KindPaused
	ReasonRetrying        ReasonKind = status.KindRetrying
	ReasonRetryingTasks   ReasonKind = status.KindRetryingTasks
	ReasonNoNode          ReasonKind = status.KindNoNode
	ReasonUpstreamFailed  ReasonKind = status.KindUpstreamFailed
	ReasonFollowUpStopped ReasonKind = status.KindFollowUpStopped
	ReasonResizeBlocked   ReasonKind = status.KindResizeBlocked
	ReasonWriteRefused    ReasonKind = status.KindWriteRefused
	ReasonProgressAhead   ReasonKind = status.KindProgressAhead
	ReasonOpenWindows     ReasonKind = status.KindOpenWindows
	ReasonLastRunFailed   ReasonKind = status.KindLastRunFailed
	ReasonFailedTasks     ReasonKind = status.KindFailedTasks
	ReasonOverdueRun      ReasonKind = status.KindOverdueRun
	ReasonOverdueTask     ReasonKind = status.KindOverdueTask
	ReasonStuckRun        ReasonKind = status.KindStuckRun
	ReasonStuckTasks      ReasonKind = status.KindStuckTasks
	ReasonParked          ReasonKind = status.KindParked
	ReasonStoppedTasks    ReasonKind = status.KindStoppedTasks
	ReasonInvalid         ReasonKind = status.KindInvalid
	ReasonCorruptShard    ReasonKind = status.KindCorruptShard
	ReasonCorruptTasks    ReasonKind = status.KindCorruptTasks
)

// ShardStatus is one shard as etcd holds it. Its fields are those of [status.ShardStatus].
type ShardStatus = status.ShardStatus

// ShardState is a string that says what a shard is doing. [status.State] lists the values.
type ShardState = status.State

// The states of a shard. A scheduled run shows as waiting or running only after a second.
// A paused shard shows as paused with or without a node, unless a requested run waits for one.
const (
	ShardIdle     ShardState = status.StateIdle
	ShardWaiting  ShardState = status.StateWaiting
	ShardRunning  ShardState = status.StateRunning
	ShardRetrying ShardState = status.StateRetrying
	ShardStuck    ShardState = status.StateStuck
	ShardParked   ShardState = status.StateParked
	ShardPaused   ShardState = status.StatePaused
	ShardNoNode   ShardState = status.StateNoNode
	ShardInvalid  ShardState = status.StateInvalid
)

// OverdueAfter is how long after its Due a shard or a task shows as overdue: 30 seconds.
const OverdueAfter = status.OverdueAfter

// RunRecord is an entry of history: a run that has finished, or scheduled times that were skipped.
// Its fields and its method Bad are those of [history.RunRecord].
type RunRecord = history.RunRecord

// RunFilter picks runs. The zero value is the newest hundred of all jobs.
type RunFilter struct {
	// Job, if set, saves reading all of history. With Shard, even less is read.
	Job   string
	Shard *int
	// Outcomes, if any, keeps only those.
	Outcomes []job.Outcome
	// From and To bound ScheduledAt, inclusively.
	From, To time.Time
	// Limit keeps the newest. Default 100.
	Limit int
}

// Runs reads history, newest first. History is bounded: see docs/operations.md.
func (c *Client) Runs(ctx context.Context, filter RunFilter) ([]RunRecord, error) {
	runs, err := c.read.Runs(ctx, history.Filter(filter))
	return history.Records(runs), err
}
