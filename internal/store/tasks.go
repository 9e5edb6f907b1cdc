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
	"github.com/rota/rota/registry"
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

// Key returns the task's key. Its ID ends that, so it needs no escaping and keeps its order.
func (id TaskID) Key() string { return partitionDir(id.Queue, id.Partition) + id.ID }

// StoredTask is a task as read.
type StoredTask struct {
	ID string
	// Task is nil if there is none, or if Err says that it is corrupt.
	Task     *task.Record
	Revision int64
	Err      error
}

// DecodeTask reads a task's entry.
func DecodeTask(id string, e Entry) StoredTask {
	if !e.Exists() {
		return StoredTask{ID: id}
	}
	record, err := decode[task.Record]("task "+id, e)
	if err != nil {
		return StoredTask{ID: id, Revision: e.Revision, Err: err}
	}
	return StoredTask{ID: id, Task: &record, Revision: e.Revision}
}

// Task reads one task.
func (s *Store) Task(ctx context.Context, id TaskID) (StoredTask, error) {
	entry, err := s.conn.Get(ctx, id.Key())
	return DecodeTask(id.ID, entry), err
}

// LoadTasks reads tasks, in batches shared with other callers.
func (s *Session) LoadTasks(ctx context.Context, ids ...TaskID) ([]StoredTask, error) {
	return loadTasks(ctx, s, ids)
}

// LoadTasks reads tasks, once the writes of earlier calls have landed or never will.
func (c *Guest) LoadTasks(ctx context.Context, ids []TaskID) ([]StoredTask, error) {
	return loadTasks(ctx, c.session, ids)
}

// loader is a node's or a client's session.
type loader interface {
	Load(ctx context.Context, keys []string) ([]Entry, error)
}

func loadTasks(ctx context.Context, from loader, ids []TaskID) ([]StoredTask, error) {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = id.Key()
	}
	entries, err := from.Load(ctx, keys)
	if err != nil {
		return nil, err
	}
	tasks := make([]StoredTask, len(ids))
	for i, id := range ids {
		tasks[i] = DecodeTask(id.ID, entries[i])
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

// Change returns the write as keys and bytes.
func (w *TaskWrite) Change() registry.Change {
	key := w.ID.Key()
	c := registry.Change{
		If:   append(make([]registry.Condition, 0, 2), registry.At(key, w.Was.Revision)),
		Then: []registry.Op{putOrDelete(key, w.Task, w.Task != nil)},
	}
	if was := w.Was.Task; was != nil {
		c.ReplacedKey, c.ReplacedBytes = key, taskBytes(was)
	}
	if recurs(w.Task) && !recurs(w.Was.Task) {
		c.Then = append(c.Then, putMarker(w.ID.recurringKey()))
	} else if !recurs(w.Task) && (recurs(w.Was.Task) || w.Was.Err != nil) {
		c.Then = append(c.Then, registry.Delete(w.ID.recurringKey()))
	}
	if w.IfQueue != 0 {
		c.If = append(c.If, registry.At(JobKey(w.ID.Queue), w.IfQueue))
	}
	if w.IfGone != "" {
		c.If = append(c.If, registry.Absent(NodeKey(w.IfGone)))
	}
	if w.Result != nil && w.Task == nil {
		c.Then = append(c.Then, w.Result.op(w.ID))
	}
	if w.Windows != nil {
		c = Edit{change: c}.And(w.Windows.Edit()).change
	}
	c.Then = append(append(c.Then, w.markerOps()...), w.rerunOps()...)
	return c
}

func failed(t *task.Record) bool { return t != nil && (t.State == task.Failed || t.Open > 0) }

// StoreTasks applies writes, each by itself, and returns the revision of each, or 0
// where it was refused. They may wait maxWait to share a transaction. It waits for
// the answers for as long as the session lasts. A write that changes its task's open
// windows is completed in place.
func (s *Session) StoreTasks(maxWait time.Duration, writes ...TaskWrite) ([]int64, error) {
	if err := s.joinWindows(writes); err != nil {
		return nil, err
	}
	results, err := s.ApplyEach(s.Context(), maxWait, len(writes), func(i int) registry.Change { return writes[i].Change() })
	if err != nil {
		return nil, err
	}
	for i := range writes {
		writes[i].TooLarge = results.TooLarge[i]
	}
	return results.Revisions, nil
}
