package store

import (
	"bytes"
	"context"
	"strings"

	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/registry"
)

// taskMarkers are keys that exist while a task is in some state, so that such tasks can be
// counted and listed without reading the rest. They are written together with the task.
var taskMarkers = []struct {
	dir     string
	applies func(*task.Record) bool
}{
	{failedDir, failed},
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

// RepairTaskMarkers adds and removes the markers that a build of format 1 has not.
// An edit is refused only if a write has put that marker right meanwhile.
func (t *Term) RepairTaskMarkers(ctx context.Context) error {
	if err := t.repairMarkers(ctx, retryingDir, `"failed":`, (*task.Record).Retrying); err != nil {
		return err
	}
	return t.repairMarkers(ctx, recurringDir, `"since":`, recurs)
}

// repairMarkers repairs one directory. Every task that it applies to has the field.
func (t *Term) repairMarkers(ctx context.Context, dir, field string, applies func(*task.Record) bool) error {
	store := t.session.store
	stale := map[string]Edit{}
	if err := store.scan(ctx, dir, func(key string, e Entry) { stale[key] = removal(key, e) }); err != nil {
		return err
	}
	var edits []Edit
	err := store.scan(ctx, tasksDir, func(key string, e Entry) {
		// There may be millions of tasks, so only likely ones are decoded.
		if !bytes.Contains(e.Value, []byte(field)) {
			return
		}
		parts := strings.SplitN(key[len(tasksDir):], "/", 3) // The queue, the partition and the ID.
		if task, err := decode[task.Record](key, e); err == nil && applies(&task) && len(parts) == 3 {
			marker := dir + parts[0] + "/" + parts[2]
			delete(stale, marker)
			mark := edit(putMarker(marker))
			// A recurring task's runs do not write its marker, and a spare one only reserves room.
			if dir != recurringDir {
				mark = mark.ifAt(key, e.Revision)
			}
			edits = append(edits, mark)
		}
	})
	if err != nil {
		return err
	}
	for _, edit := range stale {
		edits = append(edits, edit)
	}
	_, err = t.Apply(ctx, edits)
	return err
}

// recurringKey marks a recurring task, so that admission can count those without reading any.
func (id TaskID) recurringKey() string { return jobDir(recurringDir, id.Queue) + id.ID }
