package flow

import "fmt"

// Stall says why a follow-up has stopped running. The leader stores it in the
// follow-up's State, and only when it changes, so a healthy round costs no write.
type Stall struct {
	// Span is the oldest window that is held up.
	Span
	Reason Reason `json:"reason"`
	// Job is the upstream or the queue that the window waits for, if any.
	Job string `json:"job,omitempty"`
}

// Reason is what holds a follow-up's window up.
type Reason string

// The reasons for a Stall.
const (
	FailedUpstream Reason = "failed upstream"
	MissingRuns    Reason = "missing runs"
	FailedSubTask  Reason = "failed sub-task"
	LateSubTasks   Reason = "late sub-tasks"
	NoRoom         Reason = "no room"
	NoZone         Reason = "no time zone"
)

// Why words the reason for an operator, to follow the window's name.
func (s Stall) Why() string {
	switch s.Reason {
	case FailedUpstream:
		return fmt.Sprintf("waits for a failed run of %q to be rerun", s.Job)
	case MissingRuns:
		return fmt.Sprintf("waits for %q, which has not run on every shard", s.Job)
	case FailedSubTask:
		return fmt.Sprintf("waits for a failed sub-task on %q to be retried", s.Job)
	case LateSubTasks:
		return fmt.Sprintf("waits for sub-tasks on %q, which is paused or far behind", s.Job)
	case NoRoom:
		return "waits for the follow-up's own earlier runs, which are far behind"
	case NoZone:
		return "waits for a TimeZone, because those of the upstreams differ"
	default:
		return "waits: " + string(s.Reason)
	}
}
