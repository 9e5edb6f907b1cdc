package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/job"
)

// taskPut is one task of a batch.
type taskPut struct {
	id        store.TaskID
	submitted *job.Task
	// fresh is what to store if the task is new.
	fresh *task.Record
}

// PutTasks creates or edits tasks. It is the one action whose audit entry comes last, because only then
// is it known which tasks were accepted.
func (w Writer) PutTasks(ctx context.Context, queue string, tasks []job.Task) error {
	return w.WithQueue(ctx, queue, func(ctx context.Context, q *store.Queue) error {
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
		accepted, err := w.storeTasks(ctx, q, work, puts, now)
		if hasActor(ctx) && len(accepted) > 0 {
			detail := slices.Min(accepted)
			if len(accepted) > 1 {
				detail += fmt.Sprintf(" and %d more", len(accepted)-1)
			}
			// The tasks are stored, so a failure here must not look as if they were not.
			_ = w.applyAudited(ctx, store.Edit{}, store.PutTaskAction, queue, detail)
		}
		return err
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

// storeTasks makes each put by compare-and-swap, and returns the IDs of those accepted.
func (w Writer) storeTasks(ctx context.Context, q *store.Queue, work store.Work, puts []taskPut, now time.Time) (accepted []string, _ error) {
	var refusals []error
	accepted = make([]string, 0, len(puts))
	// Most tasks are new, so the first try assumes that, and saves a read.
	for read := false; len(puts) > 0; read = true {
		stored, err := w.storedTasks(ctx, puts, read)
		if err != nil {
			return accepted, err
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
					accepted = append(accepted, put.id.ID)
					continue
				}
			}
			writes = append(writes, store.TaskWrite{ID: put.id, Was: stored[i], Task: next, IfQueue: q.Revision})
			sent = append(sent, put)
		}
		revisions, err := w.Session.StoreAdmitted(ctx, work, writes)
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
		// If a write was refused although its task had been read, the queue may have changed.
		if read && len(puts) > 0 {
			if q, err = w.ReloadQueue(ctx, q); err != nil {
				return accepted, err
			}
		}
	}
	return accepted, errors.Join(refusals...)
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
