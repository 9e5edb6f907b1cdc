package queue

import (
	"errors"
	"fmt"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/job"
)

var errNotMine = errors.New("rota: this node no longer holds the task's claim")

// progress is what a running task has yet to store. One goroutine at a time stores it,
// which keeps the task's writes in order with no lock held across them.
type progress struct {
	checkpoint *string
	// overlapChanged means that another suspect waits to start beside the task.
	overlapChanged bool
	// storing means that this goroutine exists. The task's end waits for it.
	storing bool
}

// storeProgress is called under queue.mu, while the handler runs.
func (t *activeTask) storeProgress() {
	if t.progress.storing {
		return
	}
	t.progress.storing = true
	q, c := t.partition.queue, t.call
	q.host.Go(func() {
		for {
			next, ok := t.takeProgress(c)
			if !ok {
				return
			}
			if next.overlapChanged {
				t.storeOverlap()
			}
			if next.checkpoint != nil {
				err := t.storeCheckpoint(*next.checkpoint)
				c.CheckPermit()
				c.WriteEnded(err)
			}
		}
	})
}

// takeProgress reports false if there is nothing more to store, or the handler has returned.
func (t *activeTask) takeProgress(c *call) (next progress, ok bool) {
	t.partition.queue.mu.Lock()
	defer t.partition.queue.mu.Unlock()
	next = t.progress
	ok = t.end == nil && (next.checkpoint != nil || next.overlapChanged)
	t.progress = progress{storing: ok}
	if t.end != nil {
		t.finish()
	} else if next.checkpoint != nil {
		c.WriteSent()
	}
	return next, ok
}

func (t *activeTask) storeCheckpoint(value string) error {
	if !t.isMine() {
		return errNotMine
	}
	work := store.Work{Bytes: growth(string(t.stored.Task.Checkpoint), value), Level: quota.Progress}
	landed, err := t.partition.queue.admit(t.partition.session, work)
	if err != nil {
		return fmt.Errorf("rota: saving a checkpoint: %w", err)
	}
	defer landed()
	return t.update(func(record task.Record) *task.Record {
		record.Checkpoint = failover.Bytes(value)
		return &record
	}, nil)
}

// storeOverlap records that the task no longer runs alone, and then lets the other suspect start.
func (t *activeTask) storeOverlap() {
	suspects := &t.partition.queue.host.Suspects
	if t.isMine() && t.stored.Task.Newest {
		overlap, _ := suspects.Ask(t, t.stored.Task.Suspicion)
		// It fails only if the task is no longer this node's to write.
		_ = t.update(func(record task.Record) *task.Record { return record.Beside(overlap) }, nil)
	}
	suspects.Unmarked(t)
}

// update changes a claimed task. It reads again after a refusal, since cancelling
// a recurring task edits it even while it runs.
func (t *activeTask) update(change func(task.Record) *task.Record, result *store.SubResult) error {
	session := t.partition.session
	for t.isMine() {
		writes := []store.TaskWrite{{ID: t.id, Was: t.stored, Task: change(*t.stored.Task), Result: result}}
		revisions, err := session.StoreTasks(0, writes...)
		switch {
		case err != nil:
			return job.ErrLeaseLost
		case writes[0].TooLarge:
			return job.Permanent(store.ErrTooLarge)
		case revisions[0] != 0:
			t.stored.Task, t.stored.Revision = writes[0].Task, revisions[0]
			return nil
		}
		tasks, err := session.LoadTasks(session.Context(), t.id)
		if err != nil {
			return job.ErrLeaseLost
		}
		t.stored = tasks[0]
	}
	return errNotMine
}
