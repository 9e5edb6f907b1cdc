package store

import (
	"bytes"
	"context"
	"strconv"
	"strings"

	"github.com/rota/rota/internal/names"
)

// Edit returns the write as an edit, which can be joined to others.
func (w *TaskWrite) Edit() Edit {
	t, was := w.Task, w.Was.Task
	return Edit{w.Change(), t != nil && was != nil && t.Open >= was.Open && (t.Schedule != "" || was.Schedule == "")}
}

func (id TaskID) windows() WindowsID { return WindowsID{Job: id.Queue, Task: id.ID} }

// BeginTaskWrites reads tasks, and returns a write for each that would change nothing.
func (c *Guest) BeginTaskWrites(ctx context.Context, q *Queue, ids ...string) ([]TaskWrite, error) {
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
func (c *Guest) LoadTaskWindows(ctx context.Context, writes []TaskWrite) error {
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

// joinWindows reads and changes the open windows of the tasks whose runs call for that.
func (s *Session) joinWindows(writes []TaskWrite) error {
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

// RecurringTasksWithErrors calls each for such tasks of all queues, with a write that would
// change nothing in a task that has no open windows yet.
func (s *Store) RecurringTasksWithErrors(ctx context.Context, each func(TaskWrite)) error {
	return s.scan(ctx, tasksDir, func(key string, e Entry) {
		// There may be millions of tasks, so only likely ones are decoded.
		if !bytes.Contains(e.Value, []byte(`"since":`)) || !bytes.Contains(e.Value, []byte(`"error":`)) {
			return
		}
		queue, rest, _ := strings.Cut(strings.TrimPrefix(key, tasksDir), "/")
		digits, task, _ := strings.Cut(rest, "/")
		partition, _ := strconv.Atoi(digits) // A malformed key fails the comparison below.
		id := TaskID{names.Unescape(queue), partition, task}
		if stored := DecodeTask(id.ID, e); stored.Task != nil && id.Key() == key {
			each(TaskWrite{ID: id, Was: stored, Task: stored.Task, Windows: &StoredWindows{ID: id.windows()}})
		}
	})
}
