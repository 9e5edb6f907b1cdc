package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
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

// taskPut is one task of a batch.
type taskPut struct {
	id        store.TaskID
	submitted *job.Task
	// fresh is what to store if the task is new.
	fresh *task.Record
}

// PutTasks creates or edits tasks.
func (w Writer) PutTasks(ctx context.Context, queue string, tasks []job.Task) error {
	return w.WithCachedQueue(ctx, queue, func(ctx context.Context, q *store.Queue) error {
		now, err := w.timeFor(ctx, tasks)
		if err != nil {
			return err
		}
		puts, err := newPuts(q, tasks, now)
		if err != nil {
			return errkind.Invalid(err)
		}
		work, done, err := w.admitTasks(ctx, q, puts)
		if err != nil {
			return err
		}
		defer done()
		return w.storeTasks(ctx, q, work, puts, now)
	})
}

// timeFor returns the nodes' time if any of the tasks depends on it, and otherwise zero.
func (w Writer) timeFor(ctx context.Context, tasks []job.Task) (time.Time, error) {
	if !slices.ContainsFunc(tasks, func(t job.Task) bool { return t.At.IsZero() || t.Schedule != "" }) {
		return time.Time{}, nil
	}
	now, err := w.Clock.Recent(ctx)
	return now.Time, err
}

// newPuts validates tasks, and sorts them by partition so that each transaction wakes one owner and not all.
func newPuts(q *store.Queue, tasks []job.Task, now time.Time) ([]taskPut, error) {
	puts := make([]taskPut, len(tasks))
	seen := make(map[string]bool, len(tasks))
	for i, t := range tasks {
		if err := t.Validate(); err != nil {
			return nil, err
		}
		if seen[t.ID] {
			return nil, fmt.Errorf("task %q: ID: is in the batch twice", t.ID)
		}
		fresh, err := task.Submit(nil, t, now)
		if err != nil {
			return nil, fmt.Errorf("task %q: %w", t.ID, err)
		}
		seen[t.ID] = true
		puts[i] = taskPut{q.Task(t.ID), &tasks[i], fresh}
	}
	slices.SortStableFunc(puts, func(a, b taskPut) int { return cmp.Compare(a.id.Partition, b.id.Partition) })
	return puts, nil
}

// admitTasks first assumes that all the tasks are new. If there is no room for that, it reads them
// and asks only for what they add, so that a service can always put its tasks again.
func (w Writer) admitTasks(ctx context.Context, q *store.Queue, puts []taskPut) (asked store.Work, done func(), err error) {
	for _, read := range []bool{false, true} {
		stored, readErr := w.storedTasks(ctx, puts, read)
		if readErr != nil {
			return asked, nil, readErr
		}
		work := store.Work{Level: quota.Tasks, Queue: q.Spec.Name, Quota: q.Spec.Quota}
		for i, put := range puts {
			work.AddTask(w.Store, put.id, put.fresh, stored[i].Task)
		}
		if work == asked {
			break
		}
		if work.Bytes+work.Reserve == 0 {
			work.Level = quota.Small // An edit still adds to etcd's history.
		}
		asked = work
		done, err = w.Store.Admit(ctx, work)
		if !errors.Is(err, store.ErrFull) {
			break
		}
	}
	return asked, done, err
}

// storeTasks makes each put by compare-and-swap. That may take many transactions, so an actor's
// audit entry is stored before the first of them, and no task is stored without it.
func (w Writer) storeTasks(ctx context.Context, q *store.Queue, work store.Work, puts []taskPut, now time.Time) error {
	var refusals []error
	unaudited := hasActor(ctx)
	// Most tasks are new, so the first try assumes that and saves a read, unless the audit must leave out the refused ones.
	for read := unaudited; len(puts) > 0; read = true {
		stored, err := w.storedTasks(ctx, puts, read)
		if err != nil {
			return err
		}
		writes, sent := make([]store.TaskWrite, 0, len(puts)), puts[:0]
		for i, put := range puts {
			next := put.fresh
			if was := stored[i].Task; was != nil {
				next, err = task.Submit(was, *put.submitted, now)
				if err := w.checkTaskEdit(ctx, next, err); err != nil {
					refusals = append(refusals, fmt.Errorf("task %q: %w", put.id.ID, err))
					continue
				}
				// A write would make the task's owner read it again, and the task would lose its place among suspects.
				if reflect.DeepEqual(next, was) {
					continue
				}
			}
			writes = append(writes, store.TaskWrite{ID: put.id, Was: stored[i], Task: next, IfQueue: q.Revision})
			sent = append(sent, put)
		}
		if unaudited && len(writes) > 0 {
			if err := w.auditPut(ctx, writes); err != nil {
				return err
			}
			unaudited = false
		}
		revisions, err := w.Session.StoreAdmitted(ctx, work, writes)
		if err != nil {
			return err
		}
		puts = sent[:0]
		for i, put := range sent {
			if revisions[i] == 0 {
				puts = append(puts, put)
			}
		}
		// If a write was refused although its task had been read, the queue may have changed.
		if read && len(puts) > 0 {
			if q, err = w.ReloadQueue(ctx, q); err != nil {
				return err
			}
		}
	}
	return errors.Join(refusals...)
}

func (w Writer) auditPut(ctx context.Context, writes []store.TaskWrite) error {
	first := slices.MinFunc(writes, func(a, b store.TaskWrite) int { return cmp.Compare(a.ID.ID, b.ID.ID) }).ID
	detail := first.ID
	if len(writes) > 1 {
		detail += fmt.Sprintf(" and %d more", len(writes)-1)
	}
	return w.applyAudited(ctx, store.Edit{}, store.PutTaskAction, first.Queue, detail)
}

// storedTasks reads the tasks or, without read, assumes that none exists.
func (w Writer) storedTasks(ctx context.Context, puts []taskPut, read bool) ([]store.StoredTask, error) {
	if !read {
		return make([]store.StoredTask, len(puts)), nil
	}
	ids := make([]store.TaskID, len(puts))
	for i, put := range puts {
		ids[i] = put.id
	}
	return w.Session.LoadTasks(ctx, ids)
}

func (w Writer) CancelTask(ctx context.Context, queue, id string) error {
	return w.editTask(ctx, store.CancelTaskAction, queue, id, func(t *task.Record, _ *window.Windows) (*task.Record, error) { return t.Cancel() })
}

func (w Writer) RescheduleTask(ctx context.Context, queue, id string, at time.Time) error {
	return w.editTask(ctx, store.RescheduleTaskAction, queue, id, func(t *task.Record, _ *window.Windows) (*task.Record, error) {
		if err := (job.Task{ID: id, At: at}).Validate(); err != nil {
			return nil, errors.Unwrap(err) // editTask names the task.
		}
		return t.Move(at.UTC())
	})
}

func (w Writer) RetryTask(ctx context.Context, queue, id string) error {
	return w.editTask(ctx, store.RetryTaskAction, queue, id, (*task.Record).Retry)
}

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
	return w.WithCachedQueue(ctx, queue, func(ctx context.Context, q *store.Queue) error {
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
		more, err = w.FromQueue(ctx, queue, func(ctx context.Context, q *store.Queue) (bool, error) {
			ids, more, err := w.Store.FailedTaskIDs(ctx, queue, within, inspect.TaskBatch)
			if err != nil {
				return false, err
			}
			n, err := w.deleteFailed(ctx, q, ids, before)
			deleted += n
			if err == nil && more {
				within.After = ids[len(ids)-1]
			}
			return more, err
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
