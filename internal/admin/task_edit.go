package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota/internal/connection"
	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/inspect"
	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

// CancelTask removes a task that has not started.
func (w Writer) CancelTask(ctx context.Context, queue, id string) error {
	return w.editTask(ctx, store.CancelTaskAction, queue, id, func(t *task.Record, _ *window.Windows) (*task.Record, error) { return t.Cancel() })
}

// RescheduleTask moves a task to another time.
func (w Writer) RescheduleTask(ctx context.Context, queue, id string, at time.Time) error {
	return w.editTask(ctx, store.RescheduleTaskAction, queue, id, func(t *task.Record, _ *window.Windows) (*task.Record, error) {
		if err := (job.Task{ID: id, At: at}).Validate(); err != nil {
			return nil, errors.Unwrap(err) // editTask names the task.
		}
		return t.Move(at.UTC())
	})
}

// RetryTask runs a failed task again.
func (w Writer) RetryTask(ctx context.Context, queue, id string) error {
	return w.editTask(ctx, store.RetryTaskAction, queue, id, (*task.Record).Retry)
}

// DeleteTask removes a task that is not running, with its open windows.
func (w Writer) DeleteTask(ctx context.Context, queue, id string) error {
	return w.editTask(ctx, store.DeleteTaskAction, queue, id, func(t *task.Record, open *window.Windows) (*task.Record, error) {
		if t != nil && t.State == task.Running {
			return nil, task.ErrTooLate
		}
		*open = window.Windows{}
		return nil, nil
	})
}

// editTask changes a task that must exist. edit returns what the task becomes, or nil to remove it, and may
// change its open windows. Only a delete accepts a corrupt task, which edit gets as nil.
func (w Writer) editTask(ctx context.Context, action, queue, id string, edit func(*task.Record, *window.Windows) (*task.Record, error)) error {
	return w.WithQueue(ctx, queue, func(ctx context.Context, q *store.Queue) error {
		if err := (job.Task{ID: id}).Validate(); err != nil {
			return errkind.Invalid(err)
		}
		writes, err := w.Session.BeginTaskWrites(ctx, q, id)
		if err != nil {
			return err
		}
		write, windows := &writes[0], new(window.Windows)
		if write.Was.Err != nil || write.Task != nil && write.Task.Open > 0 {
			if err := w.Session.LoadTaskWindows(ctx, writes); err != nil {
				return err
			}
			windows = &write.Windows.Windows
		}
		detail := id
		if open := windows.Count(); open > 0 {
			detail += fmt.Sprintf("; open windows: %d", open)
		}
		switch {
		case write.Was.Revision == 0:
			// The queue may have been created again, with the task in another partition.
			_, err = w.ReloadQueue(ctx, q)
			err = cmp.Or(err, errkind.ErrNotFound)
		case write.Was.Err != nil && action != store.DeleteTaskAction:
			err = write.Was.Err
		default:
			write.Task, err = edit(write.Was.Task, windows)
			err = w.checkTaskEdit(ctx, write.Task, err)
		}
		if err != nil {
			return fmt.Errorf("task %q: %w", id, err)
		}
		// These two are a service's daily work, and would crowd operators' actions out of the audit trail.
		if (action == store.CancelTaskAction || action == store.RescheduleTaskAction) && !hasActor(ctx) {
			return connection.CheckApplied(w.Session.Apply(ctx, write.Edit()))
		}
		return w.applyAudited(ctx, write.Edit(), action, queue, detail)
	})
}

// checkTaskEdit takes the result of a task's transition. It gives a refusal its kind, and refuses
// a task with a field that old nodes would drop.
func (w Writer) checkTaskEdit(ctx context.Context, next *task.Record, refusal error) error {
	switch {
	case errors.Is(refusal, task.ErrTooLate):
		return refusal
	case refusal != nil:
		return errkind.Invalid(refusal)
	case next != nil && !next.NextAt.IsZero():
		return w.RequireMigrated(ctx, "setting a recurring task's next time while it runs")
	}
	return nil
}

// DeleteFailedTasks removes the tasks that have used up their retries, whose IDs start with prefix
// and, unless before is zero, whose At is earlier. It returns how many it removed.
func (w Writer) DeleteFailedTasks(ctx context.Context, queue, prefix string, before time.Time) (deleted int, err error) {
	within := store.TaskRange{Prefix: prefix}
	for more := true; more && err == nil; {
		// Each batch is a call of its own, so the default deadline does not limit their number.
		err = w.WithCurrentQueue(ctx, queue, func(ctx context.Context, q *store.Queue) error {
			ids, left, err := w.Store.FailedTaskIDs(ctx, queue, within, inspect.TaskBatch)
			if err != nil {
				return err
			}
			n, err := w.deleteFailed(ctx, q, ids, before)
			deleted += n
			more = left
			if err == nil && more {
				within.After = ids[len(ids)-1]
			}
			return err
		})
	}
	return deleted, err
}

// deletable leaves out recurring tasks, whose schedules and open windows would go with them.
func deletable(t *task.Record, before time.Time) bool {
	return t != nil && t.State == task.Failed && t.Schedule == "" && t.Open == 0 && (before.IsZero() || t.At.Before(before))
}

// deleteFailed removes one batch. A task that is retried or replaced meanwhile stays.
func (w Writer) deleteFailed(ctx context.Context, q *store.Queue, ids []string, before time.Time) (deleted int, _ error) {
	writes, err := w.Session.BeginTaskWrites(ctx, q, ids...)
	if err != nil {
		return 0, err
	}
	var picked []string
	var edits []store.Edit
	work := store.Work{Level: quota.Removal, Quota: q.Spec.Quota}
	for _, write := range writes {
		if deletable(write.Task, before) {
			write.Task, write.IfQueue = nil, 0 // If the queue has been deleted, the condition on the task fails.
			edit := write.Edit()
			picked, edits = append(picked, write.ID.ID), append(edits, edit)
			bytes := edit.Bytes(w.Store)
			work.Bytes, work.Largest = work.Bytes+bytes, max(work.Largest, bytes)
		}
	}
	if len(edits) == 0 {
		return 0, nil
	}
	// Until etcd is compacted a removal takes space too, so many of them could fill it.
	done, err := w.Store.Admit(ctx, work)
	if err != nil {
		return 0, err
	}
	defer done()
	detail := fmt.Sprintf("failed tasks from %s to %s: %d", picked[0], picked[len(picked)-1], len(picked))
	if err := w.applyAudited(ctx, store.Edit{}, store.DeleteTaskAction, q.Spec.Name, detail); err != nil {
		return 0, err
	}
	revisions, err := w.Session.ApplyEach(ctx, edits)
	for _, revision := range revisions {
		if revision != 0 {
			deleted++
		}
	}
	return deleted, err
}
