package store

import (
	"bytes"
	"context"
	"strconv"
	"strings"

	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/internal/window"
)

// This file holds the reads and writes that only the migration from format 1 needs.

// FlowFailures reads a job's receipts of failed runs, and on how many occasions format 1
// gave up its follow-up runs.
func (s *Store) FlowFailures(ctx context.Context, name string) (failed []scheduler.Receipt, givenUp int, _ error) {
	err := s.scan(ctx, jobDir(flowDir, name), func(key string, e Entry) {
		if key == stateKey(name) {
			state, _ := decode[struct {
				Lost int `json:"lost"`
			}](key, e)
			givenUp = state.Lost
		} else if id, _, ok := splitRun(key[len(flowDir):]); ok && validShard(id.Shard) {
			if r, err := decode[scheduler.Receipt](key, e); err == nil && r.Failed {
				r.Fire, r.Shard = id.Fire, id.Shard
				failed = append(failed, r)
			}
		}
	})
	return failed, givenUp, err
}

// StoredIrregular is a shard's irregular windows as read.
type StoredIrregular struct {
	Ranges window.Ranges
	// Revision is 0 if there is no record.
	Revision int64
}

// Edit stores the windows as they now are, if nobody has changed them since they were read.
func (w StoredIrregular) Edit(id WindowsID) Edit {
	return edit(putOrDelete(id.irregularKey(), w.Ranges, len(w.Ranges) > 0)).ifAt(id.irregularKey(), w.Revision)
}

// AllIrregular reads the irregular windows of all jobs.
func (s *Store) AllIrregular(ctx context.Context) (map[WindowsID]StoredIrregular, error) {
	all := map[WindowsID]StoredIrregular{}
	return all, s.scan(ctx, irregularDir, func(key string, e Entry) {
		if id, ok := parseWindowsID(key); ok {
			ranges, _ := decode[window.Ranges](key, e) // A corrupt one is replaced.
			all[id] = StoredIrregular{ranges, e.Revision}
		}
	})
}

// RevokeOldSessions ends the sessions of format 1, whose writes then cannot land.
func (s *Store) RevokeOldSessions(ctx context.Context) error { return s.conn.RevokeOldSessions(ctx) }

// WindowsReader replaces Store.Windows.
type WindowsReader func(ctx context.Context, job string, each func(StoredWindows)) error

// WithWindows returns a store of the same namespace that reads all open windows through another
// function. A client uses that until the migration, as format 1 has no records of them.
func (s *Store) WithWindows(read WindowsReader) *Store {
	other := newStore(s.conn, s.namespace)
	other.windows = read
	return other
}

// RecurringTasksWithErrors calls each for the recurring tasks that carry an error, in all queues.
// It passes a write that changes nothing, and assumes that the task has no open windows yet.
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

// RepairTaskMarkers adds and removes the markers that a build of format 1 did not.
// An edit is refused only if a write has corrected that marker meanwhile.
func (t *Term) RepairTaskMarkers(ctx context.Context) error {
	if err := t.repairMarkers(ctx, retryingDir, `"failed":`, (*task.Record).Retrying); err != nil {
		return err
	}
	return t.repairMarkers(ctx, recurringDir, `"since":`, task.Recurs)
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
