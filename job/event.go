package job

import "time"

// EventKind says what an Event reports.
type EventKind string

// The kinds of event.
const (
	Started   EventKind = "started"
	Ended     EventKind = "ended"
	Skipped   EventKind = "skipped"
	Acquired  EventKind = "acquired"
	Released  EventKind = "released"
	LeaseLost EventKind = "lease lost"
)

// Event is something that happened on a node.
type Event struct {
	Kind EventKind
	At   time.Time
	// All of Run is set for Started and Ended. Acquired and Released set its Job, Shard and Token;
	// Skipped also sets ScheduledAt, to the last time that was skipped. LeaseLost concerns the whole
	// node and sets nothing.
	Run Run
	// Outcome, Err and Took describe the attempt that Ended.
	Outcome Outcome
	Err     error
	Took    time.Duration
	// Fires and Reason say how many scheduled times were Skipped, and why.
	Fires  int
	Reason string
}

// Outcome is how an attempt ended, or why there was none.
type Outcome string

// After Retrying and Interrupted the run starts again. Lost is an at-most-once run that was
// interrupted. Missed is for skipped scheduled times, which the next run's window covers.
const (
	Succeeded   Outcome = "succeeded"
	Retrying    Outcome = "retrying"
	Interrupted Outcome = "interrupted"
	Failed      Outcome = "failed"
	Lost        Outcome = "lost"
	Missed      Outcome = "skipped"
)
