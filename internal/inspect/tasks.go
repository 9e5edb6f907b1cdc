package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/connection"
	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/job"
)

// TaskState says where a task stands.
type TaskState string

// The states of a task. Package rota says what each means.
const (
	TaskPending           = TaskState(task.Pending)
	TaskRunning           = TaskState(task.Running)
	TaskFailed            = TaskState(task.Failed)
	TaskInvalid TaskState = "invalid"
)

// TaskStatus is a task as etcd holds it. For a recurring task, At is the scheduled time of the run
// that is in progress or comes next, or zero if there is none.
type TaskStatus struct {
	job.Task
	State TaskState `json:"state"`
	// Due is At, or the end of a back-off.
	Due time.Time `json:"due,omitzero"`
	// Failures counts the attempts that have failed, and Error is the latest one's.
	Failures int    `json:"failures"`
	Error    string `json:"error,omitempty"`
	// Crashes counts the nodes that died while the current run was in progress.
	Crashes int `json:"crashes,omitempty"`
	// OpenWindows counts the runs of a recurring task that have used up their retries, and have
	// been neither rerun nor dismissed. While there are any, the task is counted and listed
	// as failed whatever its State. If no later attempt has failed, Error is the newest one's.
	OpenWindows int `json:"openWindows,omitempty"`
	// Reruns counts the open windows that are being rerun, or wait to be.
	Reruns int `json:"reruns,omitempty"`
}

func (s *TaskStatus) is(state TaskState) bool {
	return state == "" || s.State == state || state == TaskFailed && s.OpenWindows > 0
}

func describeTask(stored store.StoredTask) TaskStatus {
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

func (r Reader) Task(ctx context.Context, queue, id string) (TaskStatus, error) {
	return r.FromQueue(ctx, queue, func(ctx context.Context, q *store.Queue) (TaskStatus, error) {
		stored, err := r.Store.Task(ctx, q.Task(id))
		if err != nil {
			return TaskStatus{}, err
		}
		if stored.Revision == 0 {
			return TaskStatus{}, fmt.Errorf("task %q: %w", id, errkind.ErrNotFound)
		}
		return describeTask(stored), nil
	})
}

// Tasks reads up to limit tasks of a range that are in a state, or in any if that is "". If there may be
// more, next is the last ID.
func (r Reader) Tasks(ctx context.Context, queue string, within store.TaskRange, state TaskState, limit int) (page []TaskStatus, next string, err error) {
	const maxLimit = 1000
	if limit < 1 || limit > maxLimit {
		return nil, "", connection.Wrap(errkind.Invalidf("TaskFilter.Limit: %d is not between 1 and %d", limit, maxLimit))
	}
	list := r.Store.Tasks
	switch state {
	case TaskFailed:
		list = r.Store.FailedTasks
	case "", TaskPending, TaskRunning, TaskInvalid:
	default:
		return nil, "", connection.Wrap(errkind.Invalidf("TaskFilter.State: %q is not a task's state", state))
	}
	next, err = r.FromQueue(ctx, queue, func(ctx context.Context, q *store.Queue) (string, error) {
		for size := limit; ; {
			tasks, more, err := list(ctx, q, within, size)
			if err != nil {
				return "", err
			}
			for i, stored := range tasks {
				within.After = stored.ID
				if stored.Revision == 0 {
					continue
				}
				if t := describeTask(stored); t.is(state) {
					page = append(page, t)
				}
				if len(page) == limit && (more || i < len(tasks)-1) {
					return stored.ID, nil
				}
			}
			if !more {
				return "", nil
			}
			size = nextReadSize(size, tasks)
		}
	})
	return page, next, err
}

// nextReadSize returns how many tasks to read after these. Each read walks the rest of
// etcd's index, so a long search makes larger reads, up to a few megabytes.
func nextReadSize(size int, tasks []store.StoredTask) int {
	bytes := 1 + 256*len(tasks)
	for _, stored := range tasks {
		if stored.Task != nil {
			bytes += len(stored.Task.Param)
		}
	}
	return max(1, min(4*size, len(tasks)*(4<<20)/bytes))
}

// TaskBatch bounds how many tasks an operation on many holds in memory at once.
const TaskBatch = 1000

// LoadTasks reads the task of each record of open windows, and that record again, ready to be changed.
func (r Reader) LoadTasks(ctx context.Context, q *store.Queue, records []status.Windows) ([]store.TaskWrite, error) {
	ids := make([]string, len(records))
	for i := range records {
		ids[i] = records[i].Task
	}
	writes, err := r.Session.BeginTaskWrites(ctx, q, ids...)
	if err != nil {
		return nil, err
	}
	return writes, r.Session.LoadTaskWindows(ctx, writes)
}

// LoadEachTask calls each with every record whose task exists and can be read.
func (r Reader) LoadEachTask(ctx context.Context, q *store.Queue, records []status.Windows, each func(*task.Record, *status.Windows)) error {
	for batch := range slices.Chunk(records, TaskBatch) {
		writes, err := r.LoadTasks(ctx, q, batch)
		if err != nil {
			return err
		}
		for i := range writes {
			if t := writes[i].Task; t != nil {
				each(t, &batch[i])
			}
		}
	}
	return nil
}
