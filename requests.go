package rota

import (
	"context"
	"time"

	"github.com/rota/rota/internal/admin"
	"github.com/rota/rota/internal/rerun"
	"github.com/rota/rota/internal/status"
)

const (
	// MaxRequests is how many requests a job can have waiting: 1,000.
	MaxRequests = admin.MaxRequests
	// MaxBackfill is the most scheduled times that one backfill can hold: 10,000.
	MaxBackfill = rerun.MaxBackfill
)

// Request is a stored trigger, rerun, backfill or follow-up. Its fields are those of [status.Request].
//
// Each shard makes the request's runs once and in order. They take turns with its schedule, never
// overlap another run, and follow the job's timeout and retries. A pause holds back only follow-ups.
//
// If a call that makes a request times out, look in JobStatus.Requests and Runs before you
// call again. A trigger with an IdempotencyKey is always safe to repeat.
type Request = status.Request

// Trigger says what to run now. The zero value is every shard, with the job's Param.
type Trigger struct {
	Shards []int   `json:"shards,omitempty"`
	Param  *string `json:"param,omitempty"`
	// IdempotencyKey, if set, makes the call safe to repeat: a later one with the same key
	// starts nothing, and returns the first one's Request. A job remembers a key for
	// 7 days, while it is among its newest 10,000.
	IdempotencyKey string `json:"idempotencyKey,omitempty"`
}

// Trigger asks for one run of each shard, and returns once that is durable. The
// runs have an empty window, and do not affect the schedule. A trigger of all shards
// also runs the job's follow-ups.
func (c *Client) Trigger(ctx context.Context, name string, trigger Trigger) (Request, error) {
	return c.write.Trigger(ctx, name, admin.Trigger(trigger))
}

// Rerun says which past runs to make again. The zero value is the failed shards of
// the latest scheduled time that has any.
type Rerun struct {
	// Failed picks every open window, oldest first. From and To, if set, bound their
	// ScheduledAt inclusively. Windows that already have a rerun waiting are left out.
	Failed bool      `json:"failed,omitempty"`
	From   time.Time `json:"from,omitzero"`
	To     time.Time `json:"to,omitzero"`
	// At picks one scheduled time. Whole seconds are enough for a run that failed, or that history holds.
	At time.Time `json:"at,omitzero"`
	// Shards default to those that failed or were lost. With both At and Shards, runs
	// are made again however they ended.
	Shards []int `json:"shards,omitempty"`
	// All stands for a list of all the shards that the job had at that time.
	All bool `json:"all,omitempty"`
	// TaskID, with Failed, picks one recurring task of a queue.
	TaskID string `json:"taskID,omitempty"`
}

// Rerun asks for past runs again, with their ID, window and shard count, and with
// Recovered set. A success closes the window, and releases the follow-ups that waited for it.
// For a queue, it reruns the open windows of its recurring tasks.
func (c *Client) Rerun(ctx context.Context, name string, which Rerun) (Request, error) {
	return c.write.Rerun(ctx, name, rerun.Rerun(which))
}

// Backfill says which past scheduled times to run.
type Backfill struct {
	// From and To bound the times, inclusively.
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Shards default to all.
	Shards []int `json:"shards,omitempty"`
}

// Backfill asks for a run of each past time of the current schedule in a range,
// oldest first, whether or not it ran before. Each run has that time's ID and window, and
// Recovered set. If a catch-up gave that time a wider window, the run has it again.
// Follow-ups then run for the times that they have not had.
func (c *Client) Backfill(ctx context.Context, name string, backfill Backfill) (Request, error) {
	return c.write.Backfill(ctx, name, backfill.From, backfill.To, backfill.Shards)
}

// Progress is how far a request is.
type Progress struct {
	// Runs and Made are as in Request, but zero once the leader has removed the finished request.
	Runs int  `json:"runs"`
	Made int  `json:"made"`
	Done bool `json:"done"`
	// Held, if set, says what keeps some shard from making its runs.
	Held string `json:"held,omitempty"`
	// Failures and Cancelled are set once it is Done. It has succeeded if neither is.
	// History holds only each shard's last 20 failures.
	Failures  []RunRecord `json:"failures,omitempty"`
	Cancelled bool        `json:"cancelled,omitempty"`
}

// Progress reads how far a request is. It returns ErrNotFound for one that is neither
// waiting nor in history.
func (c *Client) Progress(ctx context.Context, name string, id int64) (Progress, error) {
	progress, err := c.read.Progress(ctx, name, id)
	return Progress(progress), err
}

// CancelRequest withdraws what is left of a request. A run that a shard has already
// taken up continues; KillRun ends that. The windows of a cancelled follow-up become open.
func (c *Client) CancelRequest(ctx context.Context, name string, id int64) error {
	return c.write.CancelRequest(ctx, name, id)
}
