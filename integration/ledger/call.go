package ledger

import (
	"fmt"
	"time"

	"github.com/rota/rota/job"
)

// Call is one call of a client about one task, and its answer.
type Call struct {
	Kind  CallKind
	Queue string
	// Task is whole for Put. The others set its ID.
	Task     job.Task
	Answer   Answer
	From, To time.Time
}

// CallKind names the client's method.
type CallKind string

// The calls that Check knows. A Put of an ID that was put before is an edit.
const (
	Put    CallKind = "put"
	Cancel CallKind = "cancel"
	Retry  CallKind = "retry"
)

// Answer is what a Call returned.
type Answer string

// The answers. A call that TimedOut may or may not have taken effect.
const (
	Done     Answer = "done"
	TooLate  Answer = "too late"
	NotFound Answer = "not found"
	TimedOut Answer = "timed out"
)

func (c Call) mayHaveLanded() bool { return c.Answer == Done || c.Answer == TimedOut }

func (c Call) String() string {
	if c.Kind == Put {
		return fmt.Sprintf("put %q for %s: %s at %s", c.Task.Param, stamp(c.Task.At), c.Answer, stamp(c.To))
	}
	return fmt.Sprintf("%s: %s at %s", c.Kind, c.Answer, stamp(c.To))
}
