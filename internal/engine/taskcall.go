package engine

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/job"
)

// taskCall is a call for a task, and its handler's job.Control.
type taskCall struct {
	call
	flight *flight
	// task is as it was claimed, and began is the wall clock at the start.
	task  *task.Record
	began time.Time
	// lapsed is closed when checkpoints stop waiting.
	lapsed chan struct{}
	lapse  sync.Once

	// mu orders checkpoints and the end. It guards flight.stored until returned is set.
	mu       sync.Mutex
	returned bool
}

// run checks the guard and the clock once more, and puts the task back if they say no.
func (f *flight) run() {
	p, e := f.partition, f.partition.engine
	run := f.stored.Task.Run(f.view.rules, f.id.ID, p.index, p.token)
	now := e.clock.Read()
	c := &taskCall{flight: f, task: f.stored.Task, began: now.Wall, lapsed: make(chan struct{})}
	// Under the lock, so that either this sees a lapse or the sweep sees this.
	e.tasks.mu.Lock()
	due := now.Trusted && !now.Wall.Before(run.ScheduledAt)
	if !due || !p.session.Guard().AllowsStart(time.Now()) || e.stage.Load() != serving {
		defer e.tasks.mu.Unlock()
		f.finish(task.Record.Unclaim)
		return
	}
	c.begin(e, f.view, run, now)
	f.call = c
	e.tasks.mu.Unlock()
	c.invoke(c, c.finish)
}

func (c *taskCall) finish(ending failover.Ending) {
	f, e := c.flight, c.engine
	now := e.clock.Read()
	// A checkpoint that the handler gave up on may hold c.mu for long.
	e.tasks.mu.Lock()
	f.call = nil
	e.tasks.mu.Unlock()
	c.tell(ending, ending.Outcome(f.view.rules.Spec.Retries+1-c.run.Attempt), now)
	c.mu.Lock()
	c.returned = true
	c.mu.Unlock()
	// Before tasks.mu, because it may take Engine.mu.
	if ending.Err == nil && f.isMine() {
		f.result = c.subResult(f.stored.Task, ending.Result, now.Wall)
	}
	e.tasks.mu.Lock()
	defer e.tasks.mu.Unlock()
	f.failure = ending.Text()
	f.finish(func(t task.Record) *task.Record {
		ending.Stored = f.failure
		return t.End(f.view.rules, ending, now.Wall, rand.Float64())
	})
}

// finish frees the flight's worker, and queues its last write.
func (f *flight) finish(end func(task.Record) *task.Record) {
	if f.end = end; f.isMine() {
		f.enter(ending)
	} else {
		f.land(time.Time{})
	}
	f.partition.queue.kick()
}

func (f *flight) isMine() bool {
	return f.stored.Task != nil && f.stored.Task.Owner == f.partition.session.ID()
}

// update changes the claimed task. It reads again after a refusal, since cancelling
// a recurring task edits it even while it runs.
func (f *flight) update(change func(task.Record) *task.Record) error {
	session := f.partition.session
	for f.isMine() {
		next := change(*f.stored.Task)
		writes := []store.TaskWrite{{ID: f.id, Was: f.stored, Task: next, Result: f.result}}
		revisions, err := session.StoreTasks(0, writes...)
		if err != nil {
			return job.ErrLeaseLost
		}
		if writes[0].TooLarge {
			return job.Permanent(store.ErrTooLarge)
		}
		if revisions[0] != 0 {
			f.stored.Task, f.stored.Revision = next, revisions[0]
			return nil
		}
		tasks, err := session.LoadTasks(session.Context(), f.id)
		if err != nil {
			return job.ErrLeaseLost
		}
		f.stored = tasks[0]
	}
	return errors.New("rota: the task is no longer this run's")
}

// SaveCheckpoint implements job.Control.
func (c *taskCall) SaveCheckpoint(value string) error {
	defer c.steer() // So that a handler which gives up on ErrLeaseLost counts as interrupted.
	if !c.flight.partition.session.Guard().Holds(time.Now()) {
		return job.ErrLeaseLost
	}
	saved := make(chan error, 1)
	go func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.returned {
			saved <- errEnded
			return
		}
		var before failover.Bytes
		if task := c.flight.stored.Task; task != nil {
			before = task.Checkpoint
		}
		work := store.Work{Bytes: growth(string(before), value), Level: quota.Progress}
		landed, err := c.engine.admitGrowth(c.flight.partition.session, work)
		if err != nil {
			saved <- fmt.Errorf("rota: saving a checkpoint: %w", err)
			return
		}
		defer landed()
		saved <- c.flight.update(func(t task.Record) *task.Record {
			t.Checkpoint = failover.Bytes(value)
			return &t
		})
	}()
	select {
	case err := <-saved:
		return err
	case <-c.lapsed:
		return job.ErrLeaseLost
	}
}

// steer cancels the handler or asks it to yield, as the node's state calls for.
func (c *taskCall) steer() {
	cause := c.engine.whyCancel(c.flight.partition.session.Guard())
	if cause != nil {
		c.cancel(cause)
	}
	if c.engine.givesUpSaving(cause) {
		c.lapse.Do(func() { close(c.lapsed) })
	}
	if c.engine.stage.Load() >= draining {
		c.askToYield()
	}
}

// calls returns the tasks' calls that have not finished.
func (t *tasks) calls() (calls []*taskCall) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range t.flights {
		if f.call != nil {
			calls = append(calls, f.call)
		}
	}
	return calls
}
