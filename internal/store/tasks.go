package store

import (
	"context"

	"github.com/rota/rota/registry"
)

// openTaskFailures turns the errors that recurring tasks carry into open windows.
func openTaskFailures(ctx context.Context, m *migration) error {
	// There are records already if the namespace has been in format 2 before.
	records, err := taskWindows(ctx, m.store)
	if err != nil {
		return err
	}
	var edits []registry.Edit
	err = m.store.RecurringTasksWithErrors(ctx, func(w registry.TaskWrite) {
		if record, stored := records[w.Windows.ID]; stored {
			w.Windows = &record
		}
		if task, ok := w.Task.FromFormat1(&w.Windows.Windows); ok {
			w.Task = task.ApplyTo(&w.Windows.Windows)
			edits = append(edits, w.Edit())
		}
	})
	if err != nil {
		return err
	}
	return m.add(ctx, registry.Edit{}, edits...)
}

// recountTaskWindows gives tasks back their count of open windows, which old builds drop when they write one.
func recountTaskWindows(ctx context.Context, m *migration) error {
	records, err := taskWindows(ctx, m.store)
	if err != nil {
		return err
	}
	queues := map[string]*registry.Queue{}
	for id, record := range records {
		if _, read := queues[id.Job]; !read {
			if queues[id.Job], err = m.store.Queue(ctx, id.Job); err != nil {
				return err
			}
		}
		if queues[id.Job] == nil {
			continue
		}
		w := registry.TaskWrite{ID: queues[id.Job].Task(id.Task), Windows: &record}
		if w.Was, err = m.store.Task(ctx, w.ID); err != nil {
			return err
		}
		if task := w.Was.Task; task != nil && task.Open != record.Count() {
			w.Task = task.ApplyTo(&record.Windows)
			if err := m.add(ctx, registry.Edit{}, w.Edit()); err != nil {
				return err
			}
		}
	}
	return nil
}

func taskWindows(ctx context.Context, s *registry.Store) (map[registry.WindowsID]registry.StoredWindows, error) {
	records := map[registry.WindowsID]registry.StoredWindows{}
	return records, s.Windows(ctx, "", func(w registry.StoredWindows) {
		if w.ID.Task != "" {
			records[w.ID] = w
		}
	})
}
