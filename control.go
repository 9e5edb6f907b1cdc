package rota

import (
	"context"
	"encoding/json"
	"time"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/scheduler"
)

// Pause stops a job, or only the given shards, from starting scheduled runs and
// follow-ups. Runs in progress will finish, and each shard may still start the one run that it
// had recorded. A pause survives deploys. An empty list that is not nil is refused,
// here and wherever no list means all shards.
func (c *Client) Pause(ctx context.Context, name string, shards ...int) error {
	return c.write.Pause(ctx, name, shards)
}

// Resume ends the job's pause, or the given shards' own. Scheduled times within the pause get no
// run; the next run's window covers them. A given shard that is parked tries its run again,
// and a parked broadcast continues.
func (c *Client) Resume(ctx context.Context, name string, shards ...int) error {
	return c.write.Resume(ctx, name, shards, false)
}

// ResumeAndCatchUp is Resume, but the scheduled times within the pause count as missed. The
// job's CatchUp says which of them run.
func (c *Client) ResumeAndCatchUp(ctx context.Context, name string, shards ...int) error {
	return c.write.Resume(ctx, name, shards, true)
}

// Override holds an operator's settings for a job. A zero field is left as it is.
type Override struct {
	Schedule string `json:"schedule,omitempty"`
	TimeZone string `json:"timeZone,omitempty"`
	// Shards and ShardParams are overridden together: the one not given keeps
	// its current value, whatever the code later says. A change starts a resize, which
	// waits while any shard has a pause of its own. A change that would move or remove a
	// paused shard's parameter is refused.
	Shards      int      `json:"shards,omitempty"`
	ShardParams []string `json:"shardParams,omitzero"`
	Param       *string  `json:"param,omitempty"`
}

// Override puts settings in force over those that the code declares, until
// Restore. They survive deploys. A new schedule starts no runs for past times.
func (c *Client) Override(ctx context.Context, name string, override Override) error {
	fields, _ := json.Marshal(override) // Strings and numbers cannot fail.
	return c.write.Override(ctx, name, fields)
}

// Restore drops a job's overrides, so that what the code declares is in force.
func (c *Client) Restore(ctx context.Context, name string) error { return c.write.Restore(ctx, name) }

// DeleteJob removes a job with its records and history, or a queue with its tasks,
// and returns when it is gone. It waits for a job's runs in progress, but not for
// running tasks. If the deadline passes first it returns ErrBusy, and the leader finishes
// the deletion. A job that a node still declares is then created again.
func (c *Client) DeleteJob(ctx context.Context, name string) error {
	return c.write.DeleteJob(ctx, name)
}

// KillRun fails a shard's current run, with no retry. That is one in progress, whose context is
// cancelled with job.ErrKilled, or one that is parked or waiting for a retry.
// The schedule continues. It returns ErrNotFound if no run is due.
// To be sure which run it ends, use KillRunAt.
//
// Like ResetShard, it returns once the command is stored. The shard's owner
// carries it out, and a later command replaces one that is still waiting.
func (c *Client) KillRun(ctx context.Context, name string, shard int) error {
	return c.write.Command(ctx, name, shard, scheduler.Command{Kind: scheduler.Kill})
}

// KillRunAt is KillRun for the run with this ScheduledAt, which ShardStatus shows as Next.
// If that run has ended, it returns ErrNotFound and kills nothing, so it is safe to
// call again.
func (c *Client) KillRunAt(ctx context.Context, name string, shard int, scheduledAt time.Time) error {
	if scheduledAt.IsZero() {
		return errkind.Invalidf("rota: KillRunAt needs the run's ScheduledAt")
	}
	return c.write.Command(ctx, name, shard, scheduler.Command{Kind: scheduler.Kill, Run: scheduledAt})
}

// ResetShard makes a shard start again from the present. It is for a record that
// is corrupt, or that a wrong clock has moved into the future. The run in progress is
// dropped, and runs that were made ahead of their time are made again.
func (c *Client) ResetShard(ctx context.Context, name string, shard int) error {
	return c.write.Command(ctx, name, shard, scheduler.Command{Kind: scheduler.Reset})
}
