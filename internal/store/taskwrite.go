package store

import (
	"context"
	"time"

	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/registry"
)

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
	if task.Recurs(w.Task) && !task.Recurs(w.Was.Task) {
		c.Then = append(c.Then, putMarker(w.ID.recurringKey()))
	} else if !task.Recurs(w.Task) && (task.Recurs(w.Was.Task) || w.Was.Err != nil) {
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

// Edit returns the write as an edit, which can be joined to others.
func (w *TaskWrite) Edit() Edit { return Edit{w.Change(), task.KeepsWork(w.Was.Task, w.Task)} }

func (id TaskID) windows() WindowsID { return WindowsID{Job: id.Queue, Task: id.ID} }

// BeginTaskWrites reads tasks, and returns a write for each that would change nothing.
func (c *ClientSession) BeginTaskWrites(ctx context.Context, q *Queue, ids ...string) ([]TaskWrite, error) {
	tasks := make([]TaskID, len(ids))
	for i, id := range ids {
		tasks[i] = q.Task(id)
	}
	stored, err := c.LoadTasks(ctx, tasks)
	writes := make([]TaskWrite, len(stored))
	for i, was := range stored {
		writes[i] = TaskWrite{ID: tasks[i], Was: was, Task: was.Task, IfQueue: q.Revision}
	}
	return writes, err
}

// LoadTaskWindows reads the Windows of each write.
func (c *ClientSession) LoadTaskWindows(ctx context.Context, writes []TaskWrite) error {
	return loadWindows(ctx, c.session, writes, func(*TaskWrite) bool { return true })
}

func loadWindows(ctx context.Context, from loader, writes []TaskWrite, wanted func(*TaskWrite) bool) error {
	var picked []*TaskWrite
	var keys []string
	for i := range writes {
		if w := &writes[i]; wanted(w) {
			picked, keys = append(picked, w), append(keys, w.ID.windows().key())
		}
	}
	if len(keys) == 0 {
		return nil
	}
	entries, err := from.Load(ctx, keys)
	if err != nil {
		return err
	}
	for i, w := range picked {
		w.Windows = new(storedWindows(w.ID.windows(), entries[i]))
	}
	return nil
}

// changeWindows reads and changes the open windows of the tasks whose writes open or close one.
func (s *Session) changeWindows(writes []TaskWrite) error {
	changes := func(w *TaskWrite) bool { return w.Task != nil && w.Task.ChangesWindows() }
	if err := loadWindows(s.Context(), s, writes, changes); err != nil {
		return err
	}
	for i := range writes {
		if w := &writes[i]; changes(w) {
			w.Task = w.Task.ApplyTo(&w.Windows.Windows)
		}
	}
	return nil
}

// StoreTasks applies writes, each by itself, and returns the revision of each, or 0
// where it was refused. They may wait maxWait to share a transaction. It waits for
// the answers for as long as the session lasts. A write that changes its task's open
// windows is completed in place.
func (s *Session) StoreTasks(maxWait time.Duration, writes ...TaskWrite) ([]int64, error) {
	if err := s.changeWindows(writes); err != nil {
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

// StoreTasks applies writes, each by itself, and returns the revision of each, or
// 0 where it was refused. After an error, any of them may have landed.
func (c *ClientSession) StoreTasks(ctx context.Context, writes []TaskWrite) ([]int64, error) {
	return c.applyInParts(ctx, len(writes), func(i int) rewrite { return writes[i].rewrite(c.store) },
		func(i int) registry.Change { return writes[i].Change() })
}
