package status

import (
	"time"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

// State says what a shard is doing.
type State string

// The states of a shard.
const (
	StateIdle     State = "idle"
	StateWaiting  State = "waiting"
	StateRunning  State = "running"
	StateRetrying State = "retrying"
	StateStuck    State = "stuck"
	StateParked   State = "parked"
	StatePaused   State = "paused"
	StateNoNode   State = "no node"
	StateInvalid  State = "invalid"
)

// ShardStatus is one shard as etcd holds it.
type ShardStatus struct {
	Shard int   `json:"shard"`
	State State `json:"state"`
	// Health is the worst among the job's reasons that name this shard.
	Health Health `json:"health"`
	// OpenWindows counts the job's open windows that have this shard's number, also from before a resize.
	OpenWindows int `json:"openWindows,omitempty"`
	// Paused is set by a pause of the job or of the shard, whatever its State.
	Paused bool `json:"paused,omitempty"`
	// Node is the owner's NodeID and Lease its identity, if the shard has a live owner.
	Node  string `json:"node,omitempty"`
	Lease string `json:"lease,omitempty"`

	// Since and Next are the window of the run that is in progress or due next.
	Since time.Time `json:"since,omitzero"`
	Next  time.Time `json:"next,omitzero"`
	Cause job.Cause `json:"cause,omitempty"`
	// Started is when a run that shows as running or stuck began.
	Started time.Time `json:"started,omitzero"`
	// Attempt and Checkpoint are what the run due next gets.
	Attempt    int    `json:"attempt"`
	Checkpoint string `json:"checkpoint,omitempty"`
	// Due is when the shard should next start an attempt, even if it has no node or its
	// last run is still in progress. It is zero if no attempt is expected.
	Due     time.Time `json:"due,omitzero"`
	Overdue bool      `json:"overdue,omitempty"`

	// These describe the latest attempt. LastLate is known only for a scheduled run that succeeded.
	LastOutcome job.Outcome   `json:"lastOutcome,omitempty"`
	LastStarted time.Time     `json:"lastStarted,omitzero"`
	LastLate    time.Duration `json:"lastLate,omitempty"`
	LastTook    time.Duration `json:"lastTook,omitempty"`
	LastError   string        `json:"lastError,omitempty"`
	// LastSuccess is when the latest success in the shard's record ended.
	LastSuccess time.Time `json:"lastSuccess,omitzero"`
	// Successes and Failures count finished runs. A resize sets them to zero.
	Successes int `json:"successes"`
	Failures  int `json:"failures"`
}

// ShardStatus describes one shard, except for its Health and its OpenWindows.
func (j *Job) ShardStatus(r *Record) ShardStatus {
	if r.Err != nil {
		return ShardStatus{Shard: r.Index, State: StateInvalid, LastError: r.Err.Error()}
	}
	parsed := j.Parsed.ForShard(r.Index)
	node, owned := j.Nodes[r.Owner]
	s := ShardStatus{
		Shard: r.Index, Paused: parsed.Paused(), Node: node, Since: r.Since, Next: r.Next, Started: r.Started,
		Attempt: r.Failed + 1, Checkpoint: string(r.Checkpoint), Due: scheduler.Due(parsed, r.Index, &r.Record, j.Requests, owned),
		Successes: r.Successes + r.RequestedSuccesses + r.Fixes, Failures: r.Failures,
	}
	s.State, s.Overdue = stateOf(r, &s, owned), j.late(s.Due)
	if r.Requested != nil {
		s.Since, s.Cause = r.Requested.Since, r.Requested.Cause
	}
	if owned {
		s.Lease = r.Owner
	}

	last := r.Last
	for _, run := range r.Recent.Runs(scheduler.HistoryEntry{ScheduledAt: r.RecentEnd()}, 1) {
		s.LastSuccess = run.Started.Add(run.Took)
		if last.Outcome == "" {
			last, s.LastLate = run.Attempt, run.Started.Sub(run.ScheduledAt)
		}
	}
	if last.Outcome == job.Succeeded {
		s.LastSuccess = last.Started.Add(last.Took)
	}
	s.LastOutcome, s.LastStarted, s.LastTook, s.LastError = last.Outcome, last.Started, last.Took, last.Error
	return s
}

func stateOf(r *Record, s *ShardStatus, owned bool) State {
	switch {
	case !owned && s.Paused && s.Due.IsZero():
		return StatePaused // It needs no node until it is resumed, or a run is requested.
	case !owned:
		return StateNoNode
	case r.State != scheduler.Held && r.State != scheduler.Ready:
		return State(r.State)
	case s.Paused && r.Requested == nil:
		return StatePaused
	case r.Failed > 0:
		return StateRetrying
	}
	return StateIdle
}
