// Package queue gives the delayed-task systems one face, for submitting and for working.
package queue

import (
	"context"
	"time"
)

// Name is the one queue that every system uses.
const Name = "bench"

// Task is numbered so that a handler can find its slot on a sheet.
type Task struct {
	N     int
	At    time.Time
	Param string
}

// Submitter stores tasks. Put returns once the task is durable.
type Submitter interface {
	Put(ctx context.Context, task Task) error
	Close()
}

// Batcher is a Submitter that has a call for many tasks at once.
type Batcher interface {
	PutBatch(ctx context.Context, tasks []Task) error
}

// Analyzer is a Submitter whose store should be told after a bulk load.
type Analyzer interface {
	Analyze(ctx context.Context) error
}

// Handler is called with a task's number as the task starts.
type Handler func(n int)

// peerPoll is how often the peers look for due tasks. Their defaults, of 1 to 5
// seconds, would make them far later.
const peerPoll = 20 * time.Millisecond
