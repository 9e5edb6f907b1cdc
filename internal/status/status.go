// Package status describes a job or a queue from its stored state, and decides its health.
//
// It is pure: package inspect reads etcd into a [Job], and [Job.Status] describes and judges that.
// Nothing else decides health, so the client, the doctor, alerts, metrics, the command line and
// the console all agree.
//
// To add a way of being unhealthy, add its input to Job, a [Kind], and a rule in rules.go.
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
