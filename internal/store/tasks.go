package store

import (
	"context"
	"hash/crc32"
	"strconv"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/job"
)

// Queue is a stored queue.
type Queue struct {
	Spec jobstate.Spec
	jobstate.Timeline
	Revision int64
}

// DecodeQueue reads a job's entry, and reports whether it is that of a queue which this build can use.
func DecodeQueue(e Entry) (_ Queue, ok bool) {
	j, err := jobstate.Decode(e.Value, e.Revision)
	q := Queue{j.FullSpec(), j.Timeline, e.Revision}
	return q, err == nil && j.SpecError == nil && q.Spec.Queue && j.Spec.Shards > 0 && j.Spec.Shards <= job.MaxPartitions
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
func (c *ClientSession) LoadTasks(ctx context.Context, ids []TaskID) ([]StoredTask, error) {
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
