package rota

import (
	"time"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
)

// ShardState says what a shard is doing.
type ShardState string

// The states of a shard. A scheduled run shows as waiting or running once it has been for a second.
// A paused shard shows as paused with or without a node, unless a requested run waits for one.
const (
	ShardIdle     ShardState = "idle"
	ShardWaiting  ShardState = "waiting"
	ShardRunning  ShardState = "running"
	ShardRetrying ShardState = "retrying"
	ShardStuck    ShardState = "stuck"
	ShardParked   ShardState = "parked"
	ShardPaused   ShardState = "paused"
	ShardNoNode   ShardState = "no node"
	ShardInvalid  ShardState = "invalid"
)

// OverdueAfter is how long after its Due a shard or a task shows as overdue: 30 seconds.
const OverdueAfter = status.OverdueAfter

// ShardStatus is one shard as etcd holds it.
type ShardStatus struct {
	Shard int        `json:"shard"`
	State ShardState `json:"state"`
	// Health is the worst among the job's reasons that name this shard.
	Health JobHealth `json:"health"`
	// OpenWindows counts the job's that have this shard's number, in whichever layout.
	OpenWindows int `json:"openWindows,omitempty"`
	// Paused is set by a pause of the job or of the shard, whatever its State.
	Paused bool `json:"paused,omitempty"`
	// Node is the owner's NodeID and Lease its identity, if it has a live one.
	Node  string `json:"node,omitempty"`
	Lease string `json:"lease,omitempty"`

	// Since and Next are the window of the run in hand, or due next.
	Since time.Time `json:"since,omitzero"`
	Next  time.Time `json:"next,omitzero"`
	Cause job.Cause `json:"cause,omitempty"`
	// Started is when a run that shows as running or stuck began.
	Started time.Time `json:"started,omitzero"`
	// Attempt and Checkpoint are what the run due next gets.
	Attempt    int    `json:"attempt"`
	Checkpoint string `json:"checkpoint,omitempty"`
	// Due is when the shard should next start an attempt, even if it has no node or its
	// last run is still going. It is zero if none is expected.
	Due     time.Time `json:"due,omitzero"`
	Overdue bool      `json:"overdue,omitempty"`

	// These describe the latest attempt. LastLate is known for a scheduled success.
	LastOutcome job.Outcome   `json:"lastOutcome,omitempty"`
	LastStarted time.Time     `json:"lastStarted,omitzero"`
	LastLate    time.Duration `json:"lastLate,omitempty"`
	LastTook    time.Duration `json:"lastTook,omitempty"`
	LastError   string        `json:"lastError,omitempty"`
	// LastSuccess is when the latest success that the record knows of ended.
	LastSuccess time.Time `json:"lastSuccess,omitzero"`
	// Successes and Failures count closed runs. A resize starts them anew.
	Successes int `json:"successes"`
	Failures  int `json:"failures"`
}

// shardSnapshot gathers what the verdict on a shard depends on.
func (v *jobView) shardSnapshot(r *store.StoredShard) status.Shard {
	if r.Err != nil {
		return status.Shard{Index: r.Index, Corrupt: r.Err.Error(), OpenWindows: v.openByShard[r.Index]}
	}
	rules := v.rules.ForShard(r.Index)
	node, alive := v.nodes[r.Owner]
	s := status.Shard{
		Index: r.Index, Stored: r.State, Owned: alive, Node: node.Name, Paused: rules.Paused(),
		Next: r.Next, Requested: r.Requested != nil, Retrying: r.Failed > 0, OpenWindows: v.openByShard[r.Index],
		Due: scheduler.Due(rules, r.Index, &r.Record, v.Requests, alive), Progress: scheduler.Progress(rules, &r.Record, v.now), CrashesCarried: r.Carried,
	}
	if rules.Spec.Broadcast || v.unmigrated {
		s.LastFailed = r.Last.Outcome == job.Failed || r.Last.Outcome == job.Lost
	}
	return s
}

func (v *jobView) shardStatus(r *store.StoredShard) ShardStatus {
	snapshot := v.shardSnapshot(r)
	return v.describeShard(r, &snapshot, snapshot.Verdict(v.now))
}

func (v *jobView) describeShard(r *store.StoredShard, snapshot *status.Shard, verdict status.ShardVerdict) ShardStatus {
	s := ShardStatus{
		Shard: r.Index, State: ShardState(verdict.State), Health: JobHealth(verdict.Health), Overdue: verdict.Overdue,
		OpenWindows: snapshot.OpenWindows, Paused: snapshot.Paused, Node: snapshot.Node, Due: snapshot.Due, LastError: snapshot.Corrupt,
	}
	if r.Err != nil {
		return s
	}
	s.Since, s.Next, s.Started, s.Attempt, s.Checkpoint = r.Since, r.Next, r.Started, r.Failed+1, string(r.Checkpoint)
	s.Successes, s.Failures = r.Successes+r.RequestedSuccesses+r.Fixes, r.Failures
	if r.Requested != nil {
		s.Since, s.Cause = r.Requested.Since, r.Requested.Cause
	}
	if snapshot.Owned {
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
