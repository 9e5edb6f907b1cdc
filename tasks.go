package rota

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

// PutTask creates a task, or edits the one with its ID, and returns once that is
// durable. It returns ErrTooLate if that task has started and not yet finished,
// ErrNotFound if there is no such queue, and ErrFull if etcd is too full. A recurring
// task can be edited at any time: a run that has started keeps its ID and window.
//
// A finished task leaves no trace, so its ID can be submitted anew. With the same
// At it then has the same Run.ID, so set At if you may call again after a timeout.
func (c *Client) PutTask(ctx context.Context, queue string, task job.Task) error {
	return c.PutTasks(ctx, queue, []job.Task{task})
}

// PutTasks is PutTask for many. If any is invalid or they do not all fit, none is
// stored. Otherwise each is stored by itself, and the error names those that were not.
// A large batch can end partway with ErrFull, if other clients fill etcd meanwhile.
func (c *Client) PutTasks(ctx context.Context, queue string, tasks []job.Task) error {
	return c.withQueue(ctx, queue, func(ctx context.Context, q *store.Queue) error {
		at, err := c.timeFor(ctx, tasks)
		if err != nil {
			return err
		}
		puts := make([]taskPut, len(tasks))
		seen := make(map[string]bool, len(tasks))
		for i, t := range tasks {
			if err := t.Validate(); err != nil {
				return err
			}
			if seen[t.ID] {
				return fmt.Errorf("task %q: ID: is in the batch twice", t.ID)
			}
			fresh, err := task.Submit(nil, t, at)
			if err != nil {
				return fmt.Errorf("task %q: %w", t.ID, err)
			}
			seen[t.ID] = true
			puts[i] = taskPut{q.Task(t.ID), &tasks[i], fresh}
		}
		work, landed, err := c.admitTasks(ctx, q, puts)
		if err != nil {
			return err
		}
		defer landed()
		// Each transaction then wakes one partition's owner, not all.
		slices.SortStableFunc(puts, func(a, b taskPut) int { return cmp.Compare(a.id.Partition, b.id.Partition) })
		accepted, err := c.storeTasks(ctx, q, work, puts, at)
		if action := operators(ctx, store.PutTaskAction); action != "" && len(accepted) > 0 {
			c.noteTask(ctx, action, queue, slices.Min(accepted), len(accepted)-1)
		}
		return err
	})
}

// timeFor returns the nodes' time if any of the tasks depends on it, and else zero.
func (c *Client) timeFor(ctx context.Context, tasks []job.Task) (time.Time, error) {
	if !slices.ContainsFunc(tasks, func(t job.Task) bool { return t.At.IsZero() || t.Schedule != "" }) {
		return time.Time{}, nil
	}
	now, err := c.clock.Recent(ctx)
	return now.Time, err
}

// taskPut is one task of a batch.
type taskPut struct {
	id        store.TaskID
	submitted *job.Task
	// fresh is what to store if the task is new.
	fresh *task.Record
}

// storeTasks makes each put by compare-and-swap, and returns the IDs of those accepted.
func (c *Client) storeTasks(ctx context.Context, q *store.Queue, work store.Work, puts []taskPut, now time.Time) (accepted []string, _ error) {
	var refusals []error
	accepted = make([]string, 0, len(puts))
	// Most tasks are new, so the first try assumes that, and saves a read.
	for read := false; len(puts) > 0; read = true {
		stored, err := c.readTasks(ctx, puts, read)
		if err != nil {
			return accepted, err
		}
		writes, sent := make([]store.TaskWrite, 0, len(puts)), puts[:0]
		for i, put := range puts {
			next := put.fresh
			if was := stored[i].Task; was != nil {
				next, err = task.Submit(was, *put.submitted, now)
				if err == nil {
					err = c.checkTaskFormat(ctx, next)
				}
				if err != nil {
					refusals = append(refusals, fmt.Errorf("task %q: %w", put.id.ID, err))
					continue
				}
				// A write would make the task's owner read it again, and lose its place among suspects.
				if reflect.DeepEqual(next, was) {
					accepted = append(accepted, put.id.ID)
					continue
				}
			}
			writes = append(writes, store.TaskWrite{ID: put.id, Was: stored[i], Task: next, IfQueue: q.Revision})
			sent = append(sent, put)
		}
		revisions, err := c.admission.StoreAdmitted(ctx, c.store, c.guest, work, writes)
		if err != nil {
			return accepted, err
		}
		puts = sent[:0]
		for i, put := range sent {
			if revisions[i] == 0 {
				puts = append(puts, put)
			} else {
				accepted = append(accepted, put.id.ID)
			}
		}
		// A write that was refused although the task had been read may have met a changed queue.
		if read && len(puts) > 0 {
			if q, err = c.reloadQueue(ctx, q); err != nil {
				return accepted, err
			}
		}
	}
	return accepted, errors.Join(refusals...)
}

func (c *Client) readTasks(ctx context.Context, puts []taskPut, read bool) ([]store.StoredTask, error) {
	if !read {
		return make([]store.StoredTask, len(puts)), nil
	}
	ids := make([]store.TaskID, len(puts))
	for i, put := range puts {
		ids[i] = put.id
	}
	return c.guest.LoadTasks(ctx, ids)
}

// CancelTask removes a task. Success means that its handler has not started and
// never will. Otherwise it returns ErrTooLate, or ErrNotFound for a task that has
// finished or never was.
//
// A recurring task can be cancelled at any time. A run that has started goes on to
// its end, retries included, and there are no later ones. Its open windows stay open.
func (c *Client) CancelTask(ctx context.Context, queue, id string) error {
	return c.editTask(ctx, operators(ctx, store.CancelTaskAction), queue, id, whenValid(task.Record.Cancel))
}

// RescheduleTask moves a task to another time and changes nothing else. Unlike PutTask,
// it cannot bring back one that has been cancelled or has finished: it returns
// ErrNotFound for those, and ErrTooLate for one that has started. For a recurring task
// it moves the first run that has not started.
func (c *Client) RescheduleTask(ctx context.Context, queue, id string, at time.Time) error {
	if at.IsZero() {
		var err error
		if at, err = c.ClusterTime(ctx); err != nil {
			return err
		}
	}
	return c.editTask(ctx, operators(ctx, store.RescheduleTaskAction), queue, id, whenValid(func(t task.Record) (*task.Record, error) {
		if err := (job.Task{ID: id, At: at}).Validate(); err != nil {
			return nil, errors.Unwrap(err)
		}
		return t.Move(at.UTC())
	}))
}

// operators returns the action if an operator takes it, and else "".
func operators(ctx context.Context, action string) string {
	if ctx.Value(actorKey{}) == nil {
		return ""
	}
	return action
}

// DeleteTask removes a task that has failed, waits for a retry or is corrupt, as
// well as one that could be cancelled. It returns ErrTooLate for one that is running.
// The open windows of a recurring task go with it.
func (c *Client) DeleteTask(ctx context.Context, queue, id string) error {
	return c.editTask(ctx, store.DeleteTaskAction, queue, id, func(stored store.StoredTask, open *window.Windows) (*task.Record, error) {
		if stored.Err == nil && stored.Task.State == task.Running {
			return nil, ErrTooLate
		}
		*open = window.Windows{}
		return nil, nil
	})
}

// RetryTask runs a failed task again now, with the same Run.ID, Recovered set and
// a fresh set of retries. For a recurring task it reruns every open window, oldest
// first, and resumes the schedule if that was stopped.
func (c *Client) RetryTask(ctx context.Context, queue, id string) error {
	return c.editTask(ctx, store.RetryTaskAction, queue, id, func(stored store.StoredTask, open *window.Windows) (*task.Record, error) {
		if stored.Err != nil {
			return nil, stored.Err
		}
		return stored.Task.Retry(open)
	})
}

// decision returns what a stored task becomes, or nil to remove it. It may change the task's open windows.
type decision func(store.StoredTask, *window.Windows) (*task.Record, error)

// whenValid refuses a task that is corrupt.
func whenValid(change func(task.Record) (*task.Record, error)) decision {
	return func(stored store.StoredTask, _ *window.Windows) (*task.Record, error) {
		if stored.Err != nil {
			return nil, stored.Err
		}
		return change(*stored.Task)
	}
}

// editTask changes a task that must exist. If the action has a name, the same write audits it.
func (c *Client) editTask(ctx context.Context, action, queue, id string, decide decision) error {
	return c.withQueue(ctx, queue, func(ctx context.Context, q *store.Queue) error {
		if err := (job.Task{ID: id}).Validate(); err != nil {
			return err
		}
		writes, err := c.guest.BeginTaskWrites(ctx, q, id)
		if err != nil {
			return err
		}
		write, windows := &writes[0], new(window.Windows)
		if write.Was.Err != nil || write.Task != nil && write.Task.Open > 0 {
			if err := c.guest.LoadTaskWindows(ctx, writes); err != nil {
				return err
			}
			windows = &write.Windows.Windows
		}
		detail := id
		if open := windows.Count(); open > 0 {
			detail += fmt.Sprintf("; open windows: %d", open)
		}
		if write.Was.Revision == 0 {
			// The queue may have been made anew, with the task in another partition.
			_, err = c.reloadQueue(ctx, q)
			err = cmp.Or(err, ErrNotFound)
		} else {
			write.Task, err = decide(write.Was, windows)
		}
		if err == nil {
			err = c.checkTaskFormat(ctx, write.Task)
		}
		switch {
		case err != nil:
			return fmt.Errorf("task %q: %w", id, err)
		case action == "":
			return landed(c.guest.Apply(ctx, write.Edit()))
		default:
			return c.act(ctx, write.Edit(), action, queue, detail)
		}
	})
}
