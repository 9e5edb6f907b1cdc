package status

import (
	"time"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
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

// ShardStatus describes one shard without regard to its open windows.
func (j *Job) ShardStatus(r *Record) ShardStatus {
	snapshot := j.shardSnapshot(r)
	return describeShard(r, &snapshot, snapshot.Verdict(j.Now))
}

func (j *Job) shardSnapshot(r *Record) Shard {
	if r.Err != nil {
		return Shard{Index: r.Index, Corrupt: r.Err.Error()}
	}
	parsed := j.Parsed.ForShard(r.Index)
	node, alive := j.Nodes[r.Owner]
	s := Shard{
		Index: r.Index, Stored: r.State, Owned: alive, Node: node, Paused: parsed.Paused(),
		Next: r.Next, Requested: r.Requested != nil, Retrying: r.Failed > 0, CrashesCarried: r.Carried,
		Due: scheduler.Due(parsed, r.Index, &r.Record, j.Requests, alive), Progress: scheduler.Progress(parsed, &r.Record, j.Now),
	}
	if parsed.Spec.Broadcast || j.Unmigrated {
		s.LastFailed = r.Last.Outcome == job.Failed || r.Last.Outcome == job.Lost
	}
	return s
}

func describeShard(r *Record, snapshot *Shard, verdict ShardVerdict) ShardStatus {
	s := ShardStatus{
		Shard: r.Index, State: verdict.State, Health: verdict.Health, Overdue: verdict.Overdue,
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
