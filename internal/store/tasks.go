package store

import (
	"context"
	"encoding/json"
	"hash/crc32"
	"strconv"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/job"
)

// Queue is a stored queue. It is also how a job is told from a queue.
type Queue struct {
	Spec jobstate.Spec `json:"spec"`
	jobstate.Timeline
	Revision int64 `json:"-"`
}

// DecodeQueue reads a job's entry, and reports whether it is that of a queue.
func DecodeQueue(e Entry) (q Queue, ok bool) {
	err := json.Unmarshal(e.Value, &q)
	q.Revision = e.Revision
	return q, err == nil && q.Spec.Queue && q.Spec.Shards > 0 && q.Spec.Shards <= job.MaxPartitions
}

// Queue reads a queue that takes tasks. It returns nil if there is none by that name.
func (s *Store) Queue(ctx context.Context, name string) (*Queue, error) {
	entry, err := s.Job(ctx, name)
	if q, ok := DecodeQueue(entry); err == nil && ok && !q.Deleting {
		return &q, nil
	}
	return nil, err
}

// TaskID names a task.
type TaskID struct {
	Queue     string
	Partition int
	ID        string
}

// Task returns the full name of a task. Stored keys depend on the hash.
func (q *Queue) Task(id string) TaskID {
	return TaskID{q.Spec.Name, int(crc32.ChecksumIEEE([]byte(id)) % uint32(q.Spec.Shards)), id}
}

func partitionDir(queue string, partition int) string {
	return jobDir(tasksDir, queue) + strconv.Itoa(partition) + "/"
}

// A task's ID ends its keys, so it needs no escaping and keeps its order.
func (id TaskID) key() string { return partitionDir(id.Queue, id.Partition) + id.ID }

// StoredTask is a task as read.
type StoredTask struct {
	ID string
	// Task is nil if there is none, or if Err says that it is corrupt.
	Task     *task.Record
	Revision int64
	Err      error
}

func storedTask(id TaskID, e Entry) StoredTask {
	stored := StoredTask{ID: id.ID, Revision: e.Revision}
	if e.Exists() {
		task, err := decode[task.Record]("task "+id.ID, e)
		if stored.Err = err; err == nil {
			stored.Task = &task
		}
	}
	return stored
}

// Task reads one task.
func (s *Store) Task(ctx context.Context, id TaskID) (StoredTask, error) {
	entries, err := s.get(ctx, id.key())
	return storedTask(id, entries[0]), err
}

// LoadTasks reads tasks, in batches shared with other callers.
func (s *Session) LoadTasks(ctx context.Context, ids ...TaskID) ([]StoredTask, error) {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = id.key()
	}
	entries, err := s.load(ctx, keys)
	if err != nil {
		return nil, err
	}
	tasks := make([]StoredTask, len(ids))
	for i, id := range ids {
		tasks[i] = storedTask(id, entries[i])
	}
	return tasks, nil
}

// TaskWrite replaces a task, if it is still as read.
type TaskWrite struct {
	ID  TaskID
	Was StoredTask
	// Task is nil to remove it.
	Task *task.Record
	// IfQueue, if set, is the revision that the queue must still have.
	IfQueue int64
	// IfGone, if set, is a node that must not be registered.
	IfGone string
	// Result, if set, is what a sub-task leaves, stored as it is removed.
	Result *SubResult
	// Windows, if set, is the task's record of open windows, which is stored with it.
	Windows *StoredWindows
	// TooLarge is set by Session.StoreTasks if it is no use trying again.
	TooLarge bool
}

func (w *TaskWrite) change() change {
	key := w.ID.key()
	c := change{guards: append(make([]guard, 0, 2), guard{key, w.Was.Revision}), ops: []op{{kind: remove, key: key}}}
	if w.Task != nil {
		c.ops[0] = op{put, key, encode(w.Task)}
	}
	if was := w.Was.Task; was != nil {
		c.former = former{key, taskBytes(was)}
	}
	if recurs(w.Task) && !recurs(w.Was.Task) {
		c.ops = append(c.ops, op{put, w.ID.recurringKey(), []byte("{}")})
	} else if !recurs(w.Task) && (recurs(w.Was.Task) || w.Was.Err != nil) {
		c.ops = append(c.ops, op{kind: remove, key: w.ID.recurringKey()})
	}
	if w.IfQueue != 0 {
		c.guards = append(c.guards, guard{jobKey(w.ID.Queue), w.IfQueue})
	}
	if w.IfGone != "" {
		c.guards = append(c.guards, guard{key: nodesDir + w.IfGone})
	}
	if w.Result != nil && w.Task == nil {
		c.ops = append(c.ops, w.Result.op(w.ID))
	}
	if w.Windows != nil {
		c = Edit{c}.And(w.Windows.Edit()).change
	}
	if t, was := w.Task, w.Was.Task; t != nil && was != nil {
		c.renews = t.Open >= was.Open && (t.Schedule != "" || was.Schedule == "")
	}
	c.ops = append(append(c.ops, w.markerOps()...), w.rerunOps()...)
	return c
}

func failed(t *task.Record) bool { return t != nil && (t.State == task.Failed || t.Open > 0) }

// StoreTasks applies writes, each by itself, and returns the revision of each, or 0
// where it was refused. They may wait so long to share a transaction. It waits for
// the answers for as long as the session lasts. A write that changes its task's open
// windows is completed in place.
func (s *Session) StoreTasks(patience time.Duration, writes ...TaskWrite) ([]int64, error) {
	if err := s.joinWindows(writes); err != nil {
		return nil, err
	}
	p := s.submit(patience, len(writes), func(i int) change { return writes[i].change() })
	if err := s.wait(s.ctx, p.done); err != nil {
		return nil, err
	}
	for i := range writes {
		writes[i].TooLarge = p.tooLarge[i]
	}
	return p.revisions, nil
}
