package store

import (
	"context"

	"github.com/rota/rota/registry"
)

// openTaskFailures turns the errors that recurring tasks carry into open windows.
func openTaskFailures(ctx context.Context, m *migration) error {
	var edits []registry.Edit
	err := m.store.RecurringTasksWithErrors(ctx, func(w registry.TaskWrite) {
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
