package rota

import (
	"cmp"
	"context"
	"time"

	"github.com/rota/rota/internal/inspect"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
)

// PutTask creates a task, or edits the one with its ID, and returns once that is
// durable. It returns ErrTooLate if that task has started and not yet finished,
// ErrNotFound if there is no such queue, and ErrFull if etcd is too full. A recurring
// task can be edited at any time: a run that has started keeps its ID and window.
//
// A finished task is not remembered, so its ID can be submitted again. With the same
// At it then has the same Run.ID, so set At if you may call again after a timeout.
func (c *Client) PutTask(ctx context.Context, queue string, task job.Task) error {
	return c.PutTasks(ctx, queue, []job.Task{task})
}

// PutTasks is PutTask for many. If any is invalid or they do not all fit, none is
// stored. Otherwise each is stored by itself, and the error names those that were not.
// A large batch can end partway with ErrFull, if other clients fill etcd meanwhile.
func (c *Client) PutTasks(ctx context.Context, queue string, tasks []job.Task) error {
	return c.write.PutTasks(ctx, queue, tasks)
}

// CancelTask removes a task. Success means that its handler has not started and
// never will. Otherwise it returns ErrTooLate, or ErrNotFound for a task that has
// finished or never existed.
//
// A recurring task can be cancelled at any time. A run that has started will
// finish, retries included, and there are no later ones. Its open windows stay open.
func (c *Client) CancelTask(ctx context.Context, queue, id string) error {
	return c.write.CancelTask(ctx, queue, id)
}

// RescheduleTask moves a task to another time, or to now if that is zero, and changes nothing else.
// Unlike PutTask, it cannot bring back one that has been cancelled or has finished: it returns
// ErrNotFound for those, and ErrTooLate for one that has started. For a recurring task
// it moves the first run that has not started.
func (c *Client) RescheduleTask(ctx context.Context, queue, id string, at time.Time) (err error) {
	if at.IsZero() {
		if at, err = c.ClusterTime(ctx); err != nil {
			return err
		}
	}
	return c.write.RescheduleTask(ctx, queue, id, at)
}

// RetryTask runs a failed task again now, with the same Run.ID, Recovered set and
// a fresh set of retries. For a recurring task it reruns every open window, oldest
// first, and resumes the schedule if that was stopped.
func (c *Client) RetryTask(ctx context.Context, queue, id string) error {
	return c.write.RetryTask(ctx, queue, id)
}

// DeleteTask removes a task that has failed, waits for a retry or is corrupt, as
// well as one that could be cancelled. It returns ErrTooLate for one that is running.
// The open windows of a recurring task are removed with it.
func (c *Client) DeleteTask(ctx context.Context, queue, id string) error {
	return c.write.DeleteTask(ctx, queue, id)
}

// FailedTaskFilter picks failed tasks. The zero value picks them all.
type FailedTaskFilter struct {
	// Prefix is what the IDs start with.
	Prefix string `json:"prefix,omitempty"`
	// Before, if set, keeps only tasks whose At is earlier.
	Before time.Time `json:"before,omitzero"`
}

// DeleteFailedTasks removes the tasks that have run out of retries, and returns how many.
// It leaves recurring tasks and those with open windows: see Dismiss and DeleteTask.
//
// It works in batches, each with an audit entry. After an error, more tasks than it has
// counted may be gone, and it is safe to call again.
func (c *Client) DeleteFailedTasks(ctx context.Context, queue string, filter FailedTaskFilter) (deleted int, err error) {
	return c.write.DeleteFailedTasks(ctx, queue, filter.Prefix, filter.Before)
}

// TaskState is a string that says where a task stands. [inspect.TaskState] lists the values.
type TaskState = inspect.TaskState

// The states of a task. One that waits for a retry is pending.
const (
	TaskPending TaskState = inspect.TaskPending
	TaskRunning TaskState = inspect.TaskRunning
	TaskFailed  TaskState = inspect.TaskFailed
	// TaskInvalid is a corrupt task, which can only be replaced or deleted.
	TaskInvalid TaskState = inspect.TaskInvalid
)

// TaskStatus is a task as etcd holds it. Its fields are those of [inspect.TaskStatus].
type TaskStatus = inspect.TaskStatus

// GetTask reads a task. It returns ErrNotFound for one that has finished.
func (c *Client) GetTask(ctx context.Context, queue, id string) (TaskStatus, error) {
	return c.read.Task(ctx, queue, id)
}

// TaskFilter picks a page of tasks. The zero value is the first page of them all.
type TaskFilter struct {
	// Prefix is what the IDs start with.
	Prefix string
	// State, if set, keeps only such tasks. Failed ones are indexed; the other
	// states are found by reading through the queue.
	State TaskState
	// After is the Next of the page before.
	After string
	// Limit is the size of the page, up to 1,000. Default 100.
	Limit int
}

// TaskPage is tasks in the order of their IDs.
type TaskPage struct {
	Tasks []TaskStatus `json:"tasks"`
	// Next is the After of the next page, or "" if this is the last.
	Next string `json:"next,omitempty"`
}

// ListTasks reads one page of a queue's tasks.
func (c *Client) ListTasks(ctx context.Context, queue string, filter TaskFilter) (page TaskPage, err error) {
	within := store.TaskRange{Prefix: filter.Prefix, After: filter.After}
	page.Tasks, page.Next, err = c.read.Tasks(ctx, queue, within, filter.State, cmp.Or(filter.Limit, 100))
	return page, err
}

// TaskCounts counts a queue's tasks by state. The sum and Failed are exact; nodes
// report how many are running once a second. A recurring task with open windows counts as failed.
type TaskCounts struct {
	Pending int `json:"pending"`
	Running int `json:"running"`
	Failed  int `json:"failed"`
}

// CountTasks counts a queue's tasks without reading them.
func (c *Client) CountTasks(ctx context.Context, queue string) (counts TaskCounts, err error) {
	return c.conn.FromQueue(ctx, queue, func(ctx context.Context, _ *store.Queue) (TaskCounts, error) {
		all, failed, running, err := c.conn.Store.CountTasks(ctx, queue)
		return TaskCounts{Pending: all - failed - running, Running: running, Failed: failed}, err
	})
}
