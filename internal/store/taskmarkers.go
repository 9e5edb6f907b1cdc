package store

import (
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/registry"
)

// taskMarkers are keys that exist while a task is in some state, so that such tasks can be
// counted and listed without reading the rest. They are written together with the task.
var taskMarkers = []struct {
	dir     string
	applies func(*task.Record) bool
}{
	{failedDir, task.HasFailure},
	{retryingDir, (*task.Record).Retrying},
	{stoppedDir, func(t *task.Record) bool { return t.Stopped }},
}

func putMarker(key string) registry.Op { return registry.Put(key, []byte("{}")) }

// markerOps brings the markers of the write's task up to date.
func (w *TaskWrite) markerOps() (ops []registry.Op) {
	for _, marker := range taskMarkers {
		switch {
		case w.Task != nil && marker.applies(w.Task):
			ops = append(ops, putMarker(jobDir(marker.dir, w.ID.Queue)+w.ID.ID))
		case w.Was.Err != nil, w.Was.Task != nil && marker.applies(w.Was.Task):
			ops = append(ops, registry.Delete(jobDir(marker.dir, w.ID.Queue)+w.ID.ID))
		}
	}
	return ops
}

// recurringKey marks a recurring task, so that admission can count those without reading any.
func (id TaskID) recurringKey() string { return jobDir(recurringDir, id.Queue) + id.ID }
