package job

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota/internal/names"
)

const (
	// MaxPartitions is the most partitions that a queue can have.
	MaxPartitions = 128
	// NoRetries, as Queue.Retries, gives each task a single attempt.
	NoRetries = -1
)

// Queue declares a set of delayed tasks that share a handler. Only Name is required.
type Queue struct {
	// Name identifies the queue. Jobs and queues share one set of names.
	Name string
	// Description is shown to operators.
	Description string
	// Partitions are spread over nodes as a job's shards are, so at most this many
	// nodes work on the queue. It is fixed once the queue exists. Default 16.
	Partitions int
	// MaxPerNode limits the tasks that run at once on a node. Default 32.
	MaxPerNode int
	// Timeout cancels an attempt with ErrTimeout. Default no limit.
	Timeout time.Duration
	// Retries is the number of attempts after the first. Default 20; see NoRetries.
	Retries int
	// Backoff sets the wait before each retry.
	Backoff Backoff
	// Selector keeps the queue on nodes that carry all these labels.
	Selector map[string]string
}

// Spec returns the job whose shards are the queue's partitions, with the queue's
// defaults filled in.
func (q Queue) Spec() Spec {
	return Spec{
		Name: q.Name, Description: q.Description, Schedule: "@manual", Selector: q.Selector,
		Shards: cmp.Or(q.Partitions, 16), MaxPerNode: cmp.Or(q.MaxPerNode, 32),
		Timeout: q.Timeout, Retries: max(0, cmp.Or(q.Retries, 20)), Backoff: q.Backoff,
	}
}

// Validate reports the first field that is wrong, and why.
func (q Queue) Validate() error {
	switch {
	case q.Partitions < 0 || q.Partitions > MaxPartitions:
		return fmt.Errorf("queue %q: Partitions: %d is not between 1 and %d", q.Name, q.Partitions, MaxPartitions)
	case q.Retries < NoRetries:
		return fmt.Errorf("queue %q: Retries: %d is negative, and not NoRetries", q.Name, q.Retries)
	}
	return q.Spec().validate("queue")
}

// Task is one piece of delayed work.
type Task struct {
	// ID identifies the task in its queue: up to 256 bytes of Unicode.
	ID string `json:"id"`
	// At is when it is due. Default now, or the next time of Schedule.
	At time.Time `json:"at,omitzero"`
	// Param reaches the handler byte for byte: up to MaxParam bytes.
	Param string `json:"param,omitempty"`
	// Schedule, if set, makes the task recur until it is cancelled. It and TimeZone are as in Spec.
	// One run covers all missed scheduled times.
	Schedule string `json:"schedule,omitempty"`
	TimeZone string `json:"timeZone,omitempty"`
}

// Validate reports the first field that is wrong, and why.
func (t Task) Validate() error {
	if err := names.Check(t.ID); err != nil {
		return fmt.Errorf("task: ID: %w", err)
	}
	var err error
	switch year := t.At.UTC().Year(); {
	case len(t.Param) > MaxParam:
		err = fmt.Errorf("Param: is %d bytes long; the limit is %d", len(t.Param), MaxParam)
	case !t.At.IsZero() && (year < 1970 || year > 9999):
		err = fmt.Errorf("At: the year %d is not between 1970 and 9999", year)
	case t.Schedule != "":
		_, err = Spec{Schedule: t.Schedule, TimeZone: t.TimeZone}.FireTimes()
	case t.TimeZone != "":
		err = errors.New("TimeZone: has no meaning without a Schedule")
	}
	if err != nil {
		return fmt.Errorf("task %q: %w", t.ID, err)
	}
	return nil
}
