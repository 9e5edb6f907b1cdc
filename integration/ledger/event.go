package ledger

import (
	"time"

	"github.com/rota/rota/job"
)

// Event is one line of the ledger, written by a replica.
type Event struct {
	Kind Kind `json:"kind"`
	// Process names the replica. No two processes share a name.
	Process string `json:"process"`
	// At is by the machine's clock.
	At time.Time `json:"at"`
	// Run is whole for Started. Other events of a handler set its ID, and Saved its Checkpoint.
	Run job.Run `json:"run,omitzero"`

	// Clock is the node's own wall clock, and Build its Config.Build, for Started.
	Clock time.Time `json:"clock,omitzero"`
	Build string    `json:"build,omitempty"`
	// Outcome and Cause are set for Ended.
	Outcome Outcome `json:"outcome,omitempty"`
	Cause   Cause   `json:"cause,omitempty"`
	// Began is when the save or the stall began.
	Began time.Time `json:"began,omitzero"`
	// Step is how far the clock moved, for Stepped.
	Step time.Duration `json:"step,omitempty"`
	// Queue and SubTasks are set for FansOut, and Results for Read.
	Queue    string     `json:"queue,omitempty"`
	SubTasks []job.Task `json:"subTasks,omitempty"`
	Results  []string   `json:"results,omitempty"`
}

// Kind says what an Event reports.
type Kind string

const (
	// Started is written as a handler starts.
	Started Kind = "started"
	// Ended is written as a handler returns.
	Ended Kind = "ended"
	// Saved follows a checkpoint that the node acknowledged.
	Saved Kind = "saved"
	// FansOut precedes a fan-out.
	FansOut Kind = "fans out"
	// Read follows a follow-up's reading of its results.
	Read Kind = "read"
	// Lapsed means that the node reported job.LeaseLost, as it also does when
	// etcd does not take a stop's hand-over.
	Lapsed Kind = "lapsed"
	// Stalled means that the process got no CPU for a while, which is as good as frozen.
	Stalled Kind = "stalled"
	// Stepped precedes a step of the node's wall clock.
	Stepped Kind = "stepped"
)

// Outcome is how a handler left.
type Outcome string

// The outcomes. Failed includes panics and timeouts; Fatal means that the handler
// killed its process.
const (
	Succeeded   Outcome = "succeeded"
	Failed      Outcome = "failed"
	Interrupted Outcome = "interrupted"
	Yielded     Outcome = "yielded"
	Fatal       Outcome = "fatal"
)

// Cause is why a handler's context was cancelled, or "" if it was not.
type Cause string

// The causes that Check knows. Any other holds the error's text.
const (
	LeaseLost Cause = "lease lost"
	Shutdown  Cause = "shutdown"
	Timeout   Cause = "timeout"
)
