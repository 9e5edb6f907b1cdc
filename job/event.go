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
	// Run is whole for Started and Ended. Acquired and Released set its Job,
	// Shard and Token; Skipped also sets ScheduledAt, to the last fire skipped.
	// LeaseLost concerns the whole node and sets nothing.
	Run Run
	// Err and Took describe the attempt that Ended.
	Err  error
	Took time.Duration
	// Fires and Reason say how many fires were Skipped, and why.
	Fires  int
	Reason string
}
