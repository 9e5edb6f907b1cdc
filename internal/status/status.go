// Package status describes a job or a queue from its stored state, and decides its health.
//
// It is pure: package inspect reads etcd into a [Job]. [Job.Status] reduces that to a [Snapshot],
// and [Decide] turns the snapshot into a [Verdict]. Nothing else decides health, so the client,
// the doctor, alerts, metrics, the command line and the console all agree.
//
// To add a way of being unhealthy, add its input to the snapshot, and a [Kind] with a rule.
// Give the kind a name in package rota, and advice in package explain.
package status

import (
	"slices"
	"time"
)

// OverdueAfter is how late a run or a task may start, and how far ahead of the
// observer's clock a stored time may lie. It is well above the skew that nodes tolerate.
const OverdueAfter = 30 * time.Second

// Health is a verdict in one word.
type Health string

// The healths, from best to worst.
const (
	OK       Health = "ok"
	Paused   Health = "paused"
	Retrying Health = "retrying"
	NoNode   Health = "no node"
	Blocked  Health = "blocked"
	Failed   Health = "failed"
	Overdue  Health = "overdue"
	Stuck    Health = "stuck"
	Parked   Health = "parked"
	Invalid  Health = "invalid"
)

// Healths lists them from best to worst.
var Healths = []Health{OK, Paused, Retrying, NoNode, Blocked, Failed, Overdue, Stuck, Parked, Invalid}

// Severity orders healths, from 0 for OK.
func (h Health) Severity() int { return max(0, slices.Index(Healths, h)) }

// Kind names the rule behind a reason.
type Kind string

// The kinds of reason.
const (
	KindPaused          Kind = "paused"
	KindRetrying        Kind = "retrying"
	KindRetryingTasks   Kind = "retrying tasks"
	KindNoNode          Kind = "no node"
	KindUpstreamFailed  Kind = "upstream failed"
	KindFollowUpStopped Kind = "follow-up stopped"
	KindResizeBlocked   Kind = "resize blocked"
	KindWriteRefused    Kind = "write refused"
	KindProgressAhead   Kind = "progress ahead"
	KindOpenWindows     Kind = "open windows"
	KindLastRunFailed   Kind = "last run failed"
	KindFailedTasks     Kind = "failed tasks"
	KindOverdueRun      Kind = "overdue run"
	KindOverdueTask     Kind = "overdue task"
	KindStuckRun        Kind = "stuck run"
	KindStuckTasks      Kind = "stuck tasks"
	KindParked          Kind = "parked"
	KindStoppedTasks    Kind = "stopped tasks"
	KindInvalid         Kind = "invalid"
	KindCorruptShard    Kind = "corrupt shard"
	KindCorruptTasks    Kind = "corrupt tasks"
)

// Reason is one thing that keeps a job from being OK.
type Reason struct {
	Kind   Kind   `json:"kind"`
	Health Health `json:"health"`
	// Shards are those that it concerns, or none for the job as a whole.
	Shards []int `json:"shards,omitempty"`
	// Count is how many windows or tasks it concerns, if it is about those.
	Count int `json:"count,omitempty"`
	// Text describes it. If it concerns several shards, Text describes the first.
	Text string `json:"text"`
	// Alert means that somebody should be told, if it lasts. It is not set for a pause or a retry.
	Alert bool `json:"alert,omitempty"`
}

// Verdict is the health of one job or queue.
type Verdict struct {
	// Health is the worst among Reasons, which come worst first. It is OK only if there are none.
	Health  Health
	Reasons []Reason
	// Shards is in the order of the snapshot's.
	Shards []ShardVerdict
}

// Snapshot is what is known of one job or queue at one time.
type Snapshot struct {
	Now time.Time
	// Invalid, if set, says why the job cannot be read or can never run.
	Invalid string
	// Refusal, if set, says why a write for the job cannot be made.
	Refusal           string
	Paused, Broadcast bool
	// Shards of a broadcast are its nodes, and those of a queue are its partitions.
	Shards []Shard
	// OpenWindows counts all of the job's, also those of earlier layouts and of recurring tasks.
	OpenWindows int

	// Resize, FollowUp and Queue are zero where they do not apply.
	Resize   Resize
	FollowUp FollowUp
	Queue    Queue
}

// Decide returns the verdict on a job or queue.
func Decide(s *Snapshot) Verdict {
	v := Verdict{Health: OK, Shards: make([]ShardVerdict, len(s.Shards))}
	for _, rule := range jobRules {
		if reason, applies := rule(s); applies {
			v.Reasons = append(v.Reasons, reason)
		}
	}
	for i := range s.Shards {
		v.Shards[i] = s.Shards[i].decide(s.Now, func(rule *shardRule) { v.addShard(s, &s.Shards[i], rule) })
	}
	slices.SortStableFunc(v.Reasons, func(a, b Reason) int { return b.Health.Severity() - a.Health.Severity() })
	if len(v.Reasons) > 0 {
		v.Health = v.Reasons[0].Health
	}
	return v
}

// addShard adds a shard to the reason of the rule's kind, and makes that reason if it is the first.
func (v *Verdict) addShard(s *Snapshot, shard *Shard, rule *shardRule) {
	i := slices.IndexFunc(v.Reasons, func(r Reason) bool { return r.Kind == rule.kind })
	if i < 0 {
		i = len(v.Reasons)
		v.Reasons = append(v.Reasons, Reason{Kind: rule.kind, Health: rule.health, Text: rule.text(shard), Alert: rule.alert})
	}
	v.Reasons[i].Shards = append(v.Reasons[i].Shards, shard.Index)
	if rule.kind == KindNoNode && (s.Queue.Unfinished > 0 || s.Queue.Partial) {
		// A job's shard with no node alerts once it is overdue. A task that was not read never would.
		v.Reasons[i].Text, v.Reasons[i].Alert = s.Queue.describeSize(), true
	}
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
