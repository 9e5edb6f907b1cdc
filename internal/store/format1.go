package store

import (
	"context"

	"github.com/rota/rota/internal/scheduler"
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
			ranges, _ := decode[window.Ranges](key, e) // A corrupt one is written anew.
			all[id] = StoredIrregular{ranges, e.Revision}
		}
	})
}

// RevokeOldSessions ends the sessions of format 1, whose writes then cannot land.
func (s *Store) RevokeOldSessions(ctx context.Context) error { return s.conn.RevokeOldSessions(ctx) }

// WindowsReader stands in for Store.Windows.
type WindowsReader func(ctx context.Context, job string, each func(StoredWindows)) error

// WithWindows returns a store of the same namespace that reads all open windows through another
// function. A client uses that until the migration, as format 1 has no records of them.
func (s *Store) WithWindows(read WindowsReader) *Store {
	other := newStore(s.conn, s.namespace)
	other.windows = read
	return other
}
