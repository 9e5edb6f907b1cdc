package migrate

import (
	"context"

	"github.com/rota/rota/internal/store"
)

// openTaskFailures turns the errors that recurring tasks carry into open windows.
func openTaskFailures(ctx context.Context, m *migration) error {
	// There are records already if the namespace has been in format 2 before.
	records, err := taskWindows(ctx, m.store)
	if err != nil {
		return err
	}
	var edits []store.Edit
	err = m.store.RecurringTasksWithErrors(ctx, func(w store.TaskWrite) {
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
	return m.add(ctx, store.Edit{}, edits...)
}

// recountTaskWindows gives tasks back their count of open windows, which old builds drop when they write one.
func recountTaskWindows(ctx context.Context, m *migration) error {
	records, err := taskWindows(ctx, m.store)
	if err != nil {
		return err
	}
	queues := map[string]*store.Queue{}
	for id, record := range records {
		if _, read := queues[id.Job]; !read {
			queues[id.Job], err = m.store.Queue(ctx, id.Job)
			if err != nil {
				return err
			}
		}
		if queues[id.Job] == nil {
			continue
		}
		w := store.TaskWrite{ID: queues[id.Job].Task(id.Task), Windows: &record}
		w.Was, err = m.store.Task(ctx, w.ID)
		if err != nil {
			return err
		}
		if task := w.Was.Task; task != nil && task.Open != record.Count() {
			w.Task = task.ApplyTo(&record.Windows)
			if err := m.add(ctx, store.Edit{}, w.Edit()); err != nil {
				return err
			}
		}
	}
	return nil
}

func taskWindows(ctx context.Context, s *store.Store) (map[store.WindowsID]store.StoredWindows, error) {
	records := map[store.WindowsID]store.StoredWindows{}
	return records, s.Windows(ctx, "", func(w store.StoredWindows) {
		if w.ID.Task != "" {
			records[w.ID] = w
		}
	})
}
