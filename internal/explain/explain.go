// Package explain puts a job's state into plain words, with advice on what to do.
//
// [Why] explains one scheduled time of a job, or the health of a queue. [Doctor] checks etcd, the
// nodes and all jobs. Both are pure: package inspect reads a snapshot, and they return the answer.
// Neither decides health. They report the verdict of package status, so that all views agree.
package explain

import (
	"time"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/history"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/status"
)

// Explanation says in plain words what happened at one scheduled time.
type Explanation struct {
	Job string `json:"job"`
	// Health and Reasons are those of the job now, as in JobStatus, whichever time was asked about.
	Health  status.Health   `json:"health"`
	Reasons []status.Reason `json:"reasons,omitempty"`
	// At is the scheduled time, in the job's zone, or zero if there has been none.
	At time.Time `json:"at,omitzero"`
	// Findings come worst first. Shards to which the same thing happened share one.
	Findings []Finding `json:"findings"`
	// Notes concern other times, or the job as a whole.
	Notes []Finding `json:"notes,omitempty"`
	// Upstreams say how far a follow-up's upstream jobs are with that time. Followers run after this job.
	Upstreams []Upstream `json:"upstreams,omitempty"`
	Followers []string   `json:"followers,omitempty"`
}

// Finding is what happened to some shards or, if it lists none, to the whole job.
type Finding struct {
	Shards  []int   `json:"shards,omitempty"`
	Verdict Verdict `json:"verdict"`
	Text    string  `json:"text"`
	// Advice says what to do, if anything, and Command is that as a shell command.
	Advice  string `json:"advice,omitempty"`
	Command string `json:"command,omitempty"`
	// RerunAt is set if the run to repeat is a later one, whose window holds the time that was asked about.
	RerunAt time.Time `json:"rerunAt,omitzero"`
}

// Upstream is how far one upstream job is with a follow-up's scheduled time.
type Upstream struct {
	Job string `json:"job"`
	// Verdict is succeeded, failed or pending.
	Verdict Verdict `json:"verdict"`
	// Failed and Missing are the shards that have failed, and those that have not run
	// yet. Both are empty until some shard has run.
	Failed  []int `json:"failed,omitempty"`
	Missing []int `json:"missing,omitempty"`
}

// Verdict is a finding in one word.
type Verdict string

// The verdicts. Package rota says what each means.
const (
	Failed    Verdict = "failed"
	Blocked   Verdict = "blocked"
	Skipped   Verdict = "skipped"
	Pending   Verdict = "pending"
	Unknown   Verdict = "unknown"
	Closed    Verdict = "closed"
	Succeeded Verdict = "succeeded"
)

var worstFirst = []Verdict{Failed, Blocked, Skipped, Pending, Unknown, Closed, Succeeded}

// Question is rota.Question.
type Question struct {
	At    time.Time
	Shard *int
}

// Snapshot is all that Why needs.
type Snapshot struct {
	Namespace string
	Question  Question
	Job       *status.Job
	Status    status.JobStatus
	// Runs is the history of the shard that was asked about, or of all, newest first.
	Runs []history.Run
	// Declarations are needed only if the job is disputed or lacks a node.
	Declarations Declarations
	// FailedTask is one of a queue's failed tasks, if it has any.
	FailedTask FailedTask

	// The rest is for a follow-up. Root is the scheduled job at the top of its chain, or nil.
	Upstreams []flow.Upstream
	Flow      flow.State
	Root      *jobstate.Parsed
	// SubTasks are those of the round that AwaitedRound returns.
	SubTasks SubTasks
}

// Declarations holds, for each distinct spec of one job as JSON, the leases of the nodes that declare it.
type Declarations map[string][]string

// FailedTask is a task that has used up its retries.
type FailedTask struct{ ID, Error string }

// SubTasks is the state of the tasks that upstream runs have submitted.
type SubTasks struct {
	Progress flow.Progress
	// Queue and Prefix find those that have not succeeded.
	Queue, Prefix string
	Failed        FailedTask
}
