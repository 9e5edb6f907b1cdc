package rota

import (
	"context"
	"fmt"
	"time"

	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
)

// FailedTaskFilter picks failed tasks. The zero value picks them all.
type FailedTaskFilter struct {
	// Prefix is what the IDs start with.
	Prefix string `json:"prefix,omitempty"`
	// Before, if set, keeps only tasks whose At is earlier.
	Before time.Time `json:"before,omitzero"`
}

// picks leaves out recurring tasks, whose schedules and open windows would go with them.
func (f FailedTaskFilter) picks(t *task.Record) bool {
	return t != nil && t.State == task.Failed && t.Schedule == "" && t.Open == 0 && (f.Before.IsZero() || t.At.Before(f.Before))
}

// DeleteFailedTasks removes the tasks that have run out of retries, and returns how many.
// It leaves recurring tasks and those with open windows: see Dismiss and DeleteTask.
//
// It works in batches, each with an audit entry. After an error, more tasks than it has
// counted may be gone, and it is safe to call again.
func (c *Client) DeleteFailedTasks(ctx context.Context, queue string, filter FailedTaskFilter) (deleted int, err error) {
	within := store.TaskRange{Prefix: filter.Prefix}
	for more := true; more && err == nil; {
		// Each batch is a call of its own, so the default deadline does not limit their number.
		err = c.withCurrentQueue(ctx, queue, func(ctx context.Context, q *store.Queue) error {
			ids, left, err := c.store.FailedTaskIDs(ctx, queue, within, taskBatch)
			if err != nil {
				return err
			}
			n, err := c.deleteFailed(ctx, q, ids, filter)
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

// deleteFailed removes those of the tasks that the filter picks. One that is retried or
// replaced meanwhile stays.
func (c *Client) deleteFailed(ctx context.Context, q *store.Queue, ids []string, filter FailedTaskFilter) (deleted int, _ error) {
	writes, err := c.guest.BeginTaskWrites(ctx, q, ids...)
	if err != nil {
		return 0, err
	}
	var picked []string
	var edits []store.Edit
	work := store.Work{Level: quota.Removal, Quota: q.Spec.Quota}
	for _, w := range writes {
		if filter.picks(w.Task) {
			w.Task, w.IfQueue = nil, 0 // The task's own guard fails if the queue has been deleted.
			edit := w.Edit()
			picked, edits = append(picked, w.ID.ID), append(edits, edit)
			bytes := edit.Bytes(c.store)
			work.Bytes, work.Largest = work.Bytes+bytes, max(work.Largest, bytes)
		}
	}
	if len(edits) == 0 {
		return 0, nil
	}
	// Until etcd is compacted a removal takes space too, so many of them could fill it.
	landed, err := c.admission.Admit(ctx, c.store, work)
	if err != nil {
		return 0, err
	}
	defer landed()
	// The audit entry comes first, so that no task is removed unseen.
	detail := fmt.Sprintf("failed tasks from %s to %s: %d", picked[0], picked[len(picked)-1], len(picked))
	if err := c.act(ctx, store.Edit{}, store.DeleteTaskAction, q.Spec.Name, detail); err != nil {
		return 0, err
	}
	revisions, err := c.guest.ApplyEach(ctx, edits)
	for _, revision := range revisions {
		if revision != 0 {
			deleted++
		}
	}
	return deleted, err
}
