package rota

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/job"
)

// withQueue calls operation with the queue as last seen.
func (c *Client) withQueue(ctx context.Context, name string, operation func(context.Context, *store.Queue) error) error {
	return c.call(ctx, func(ctx context.Context) (err error) {
		c.mu.Lock()
		q := c.queues[name]
		c.mu.Unlock()
		for {
			if q == nil {
				q, err = c.loadQueue(ctx, name)
			}
			if err == nil {
				err = operation(ctx, q)
			}
			if err == nil {
				return nil
			} else if !errors.Is(err, errConflict) {
				return fmt.Errorf("queue %q: %w", name, err)
			}
			q, err = nil, nil
		}
	})
}

// withCurrentQueue is withQueue for reads, which have no write to catch a stale queue.
func (c *Client) withCurrentQueue(ctx context.Context, name string, operation func(context.Context, *store.Queue) error) error {
	return c.withQueue(ctx, name, func(ctx context.Context, q *store.Queue) error {
		q, err := c.reloadQueue(ctx, q)
		if err != nil {
			return err
		}
		return operation(ctx, q)
	})
}

func (c *Client) loadQueue(ctx context.Context, name string) (*store.Queue, error) {
	q, err := c.store.Queue(ctx, name)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if q == nil {
		delete(c.queues, name)
		return nil, fmt.Errorf("%w; a queue exists once a node that registers it has joined", ErrNotFound)
	}
	c.queues[name] = q
	return q, nil
}

// reloadQueue returns errConflict if the queue was deleted and made anew.
func (c *Client) reloadQueue(ctx context.Context, was *store.Queue) (*store.Queue, error) {
	q, err := c.loadQueue(ctx, was.Spec.Name)
	if err == nil && !q.Created.Equal(was.Created) {
		return nil, errConflict
	}
	return q, err
}

// TaskState says where a task stands.
type TaskState string

// The states of a task. One that waits for a retry is pending.
const (
	TaskPending = TaskState(task.Pending)
	TaskRunning = TaskState(task.Running)
	TaskFailed  = TaskState(task.Failed)
	// TaskInvalid is a corrupt task, which can only be replaced or deleted.
	TaskInvalid TaskState = "invalid"
)

// TaskStatus is a task as etcd holds it. For a recurring task, At is the scheduled run
// that is in progress or comes next, or zero if there is none.
type TaskStatus struct {
	job.Task
	State TaskState `json:"state"`
	// Due is At, or the end of a back-off.
	Due time.Time `json:"due,omitzero"`
	// Failures counts the attempts that have failed, and Error is the latest one's.
	Failures int    `json:"failures"`
	Error    string `json:"error,omitempty"`
	// Crashes counts the nodes that died while the present run was in progress.
	Crashes int `json:"crashes,omitempty"`
	// OpenWindows counts the runs of a recurring task that have failed for good, and have
	// been neither rerun nor dismissed. While there are any, the task is counted and listed
	// as failed whatever its State, and Error falls back on the newest one's.
	OpenWindows int `json:"openWindows,omitempty"`
	// Reruns counts those that are being rerun, or wait to be.
	Reruns int `json:"reruns,omitempty"`
}

func (s *TaskStatus) is(state TaskState) bool {
	return state == "" || s.State == state || state == TaskFailed && s.OpenWindows > 0
}

func taskStatus(stored store.StoredTask) TaskStatus {
	t := stored.Task
	if stored.Err != nil {
		return TaskStatus{Task: job.Task{ID: stored.ID}, State: TaskInvalid, Error: stored.Err.Error()}
	}
	return TaskStatus{
		Task:  job.Task{ID: stored.ID, At: t.At, Param: string(t.Param), Schedule: t.Schedule, TimeZone: t.TimeZone},
		State: TaskState(t.State), Due: t.Due(), Failures: t.Failed, Error: cmp.Or(t.Error, t.OpenError),
		Crashes: t.Seen(), OpenWindows: t.Open, Reruns: t.RerunsLeft(),
	}
}

// GetTask reads a task. It returns ErrNotFound for one that has finished.
func (c *Client) GetTask(ctx context.Context, queue, id string) (status TaskStatus, err error) {
	err = c.withCurrentQueue(ctx, queue, func(ctx context.Context, q *store.Queue) error {
		stored, err := c.store.Task(ctx, q.Task(id))
		if err == nil && stored.Revision == 0 {
			return fmt.Errorf("task %q: %w", id, ErrNotFound)
		} else if err == nil {
			status = taskStatus(stored)
		}
		return err
	})
	return status, err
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
	const maxLimit = 1000
	limit, list := cmp.Or(filter.Limit, 100), c.store.Tasks
	if limit < 1 || limit > maxLimit {
		return page, fmt.Errorf("rota: TaskFilter.Limit: %d is not between 1 and %d", limit, maxLimit)
	}
	switch filter.State {
	case TaskFailed:
		list = c.store.FailedTasks
	case "", TaskPending, TaskRunning, TaskInvalid:
	default:
		return page, fmt.Errorf("rota: TaskFilter.State: %q is not a task's state", filter.State)
	}
	err = c.withCurrentQueue(ctx, queue, func(ctx context.Context, q *store.Queue) error {
		within := store.TaskRange{Prefix: filter.Prefix, After: filter.After}
		for step, more := limit, true; more; {
			var tasks []store.StoredTask
			var err error
			if tasks, more, err = list(ctx, q, within, step); err != nil {
				return err
			}
			step = nextStep(step, tasks)
			for i, stored := range tasks {
				if within.After = stored.ID; stored.Revision == 0 {
					continue
				}
				if status := taskStatus(stored); status.is(filter.State) {
					page.Tasks = append(page.Tasks, status)
				}
				if len(page.Tasks) == limit {
					if more || i < len(tasks)-1 {
						page.Next = stored.ID
					}
					return nil
				}
			}
		}
		return nil
	})
	return page, err
}

// nextStep returns how many tasks to read after these. Each read walks the rest of
// etcd's index, so a long search takes larger steps, up to a few megabytes.
func nextStep(step int, tasks []store.StoredTask) int {
	bytes := 1
	for _, stored := range tasks {
		if bytes += 256; stored.Task != nil {
			bytes += len(stored.Task.Param)
		}
	}
	return max(1, min(4*step, len(tasks)*(4<<20)/bytes))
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
	err = c.withCurrentQueue(ctx, queue, func(ctx context.Context, _ *store.Queue) error {
		all, failed, running, err := c.store.CountTasks(ctx, queue)
		counts = TaskCounts{Pending: all - failed - running, Running: running, Failed: failed}
		return err
	})
	return counts, err
}
