package job

import (
	"cmp"
	"time"

	"github.com/rota/rota/job/schedule"
)

// Spec declares a job. Only Name, and Schedule or After, are required.
type Spec struct {
	// Name identifies the job in its namespace: up to 256 bytes of Unicode.
	Name string `json:"name"`
	// Description is shown to operators.
	Description string `json:"description,omitempty"`

	// Schedule is a cron expression, "@every 5s", "@delay 5s",
	// "@at <RFC 3339>" or "@manual". See package schedule.
	Schedule string `json:"schedule,omitempty"`
	// After names upstream jobs, in place of a Schedule. The job runs for a scheduled time once every
	// shard of each of them has succeeded for that time.
	After []string `json:"after,omitempty"`
	// TimeZone is an IANA name or "GMT+08:00". Default UTC, never the host's.
	// A follow-up's default is that of its upstreams; if theirs differ, it must be set.
	TimeZone string `json:"timeZone,omitempty"`
	// Start and End bound the scheduled times, inclusively. Default unbounded.
	Start time.Time `json:"start,omitzero"`
	End   time.Time `json:"end,omitzero"`
	// Exclude lists dates with no runs, as "2027-12-25" in the job's zone.
	Exclude []string `json:"exclude,omitempty"`
	// Jitter delays each shard by a fixed amount of its own, up to this duration, to spread load.
	// ScheduledAt does not change.
	Jitter time.Duration `json:"jitter,omitempty"`
	// Paused makes a new job start paused. It has no effect on an existing one.
	Paused bool `json:"paused,omitempty"`

	// Shards is the number of parts. Default len(ShardParams), or 1.
	Shards int `json:"shards"`
	// ShardParams holds Run.ShardParam by shard. Shards past its end get "".
	ShardParams []string `json:"shardParams,omitempty"`
	// Broadcast runs the job once on every live node instead, with or without etcd.
	Broadcast bool `json:"broadcast,omitempty"`
	// Param is passed to every shard as Run.Param.
	Param string `json:"param,omitempty"`

	// CatchUp says what to do about missed scheduled times. Default CatchUpOnce.
	CatchUp CatchUp `json:"catchUp,omitempty"`
	// MaxLateness skips runs that cannot start within this duration. Default no limit.
	MaxLateness time.Duration `json:"maxLateness,omitempty"`
	// CancelOverrun cancels a run, with ErrOverrun, when the next one is due.
	CancelOverrun bool `json:"cancelOverrun,omitempty"`

	// Timeout cancels an attempt with ErrTimeout. Default no limit.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Retries is the number of attempts after the first. Default none.
	Retries int `json:"retries,omitempty"`
	// Backoff sets the wait before each retry.
	Backoff Backoff `json:"backoff,omitzero"`
	// AtMostOnce records an interrupted run as lost instead of repeating it.
	// Each run then waits for one etcd write before it starts.
	AtMostOnce bool `json:"atMostOnce,omitempty"`
	// Supersede lets a shard's success close all its earlier failures, for work such as
	// refreshing a cache. By default a failed window stays open until it is rerun.
	Supersede bool `json:"supersede,omitempty"`

	// MaxPerNode limits the shards that run at once on a node. Default no limit.
	MaxPerNode int `json:"maxPerNode,omitempty"`
	// Strategy names how shards are placed. Default sticky. See package sharding.
	Strategy string `json:"strategy,omitempty"`
	// Selector keeps the job on nodes that carry all these labels.
	Selector map[string]string `json:"selector,omitempty"`
}

// CatchUp says what happens to scheduled times that passed during an outage or while the shard's
// previous run was still going. Under every policy the next run's window reaches back to the
// previous run, so no time goes uncovered.
type CatchUp string

const (
	// CatchUpOnce makes one run, for the latest missed time.
	CatchUpOnce CatchUp = "once"
	// CatchUpAll makes a run for each missed time, oldest first.
	CatchUpAll CatchUp = "all"
	// CatchUpNone skips missed times and waits for the next.
	CatchUpNone CatchUp = "none"
)

// WithDefaults returns s with its defaults filled in, so that two specs which
// mean the same are stored the same.
func (s Spec) WithDefaults() Spec {
	s.Shards = cmp.Or(s.Shards, len(s.ShardParams), 1)
	s.CatchUp = cmp.Or(s.CatchUp, CatchUpOnce)
	s.Start, s.End = s.Start.UTC(), s.End.UTC()
	return s
}

// FireTimes returns the job's schedule, in its zone and within its bounds. A
// follow-up has no times of its own.
func (s Spec) FireTimes() (*schedule.Schedule, error) {
	if len(s.After) > 0 {
		s.Schedule = "@manual"
	}
	times, err := schedules.get(s.Schedule, s.TimeZone)
	if err != nil {
		return nil, err
	}
	if s.Start.IsZero() && s.End.IsZero() && len(s.Exclude) == 0 {
		return times, nil
	}
	times, err = times.Within(schedule.Bounds{Start: s.Start, End: s.End, Exclude: s.Exclude})
	return times, fieldError("Start, End or Exclude", err)
}
