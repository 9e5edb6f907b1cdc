package store

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/registry"
)

// SaveRecords returns the edits that keep what only the records of a generation hold, as
// its end removes them: their latest successes and their irregular windows. The records
// must have no owner. The edits are safe to make again.
func (s *Store) SaveRecords(ctx context.Context, name string, of Entry, records []StoredShard) (edits []Edit, _ error) {
	parsed, err := jobstate.Parse(s.namespace, of.Value, of.Revision)
	if err != nil {
		return nil, err
	}
	history, err := s.list(ctx, jobDir(historyDir, name))
	if err != nil {
		return nil, err
	}
	for i := range records {
		r := &records[i]
		edit := IfJob(name, of)
		if irregular := scheduler.UnsavedWindows(parsed, &r.Record); len(irregular) > 0 {
			subject := window.Subject{Generation: parsed.Generation, Shard: r.Index}
			remember, err := s.ApplyChanges(ctx, name, window.Change{Subject: subject, Irregular: irregular})
			if err != nil {
				return nil, err
			}
			edit = edit.And(remember)
		}
		if r.Recent != "" {
			note := scheduler.RecentEntry(parsed, r.Index, &r.Record)
			if key, value := historyKey(ShardID{name, r.Index}, &note), encode(note); !bytes.Equal(history[key].Value, value) {
				edit.change.Then = append(edit.change.Then, registry.Put(key, value))
			}
		}
		if len(edit.change.Then) > 0 {
			edits = append(edits, edit)
		}
	}
	return edits, nil
}

// TrimHistory returns the edits that leave each of a job's rings with as much as one
// generation can fill, the newest. Each generation has slots of its own, so without this
// history would grow with every resize.
func (s *Store) TrimHistory(ctx context.Context, name string) (edits []Edit, _ error) {
	type stored struct {
		removal Edit
		// revision orders the notes. One takes up so many runs of the ring's capacity.
		revision       int64
		runs, capacity int
	}
	rings := map[string][]stored{}
	err := s.scan(ctx, jobDir(historyDir, name), func(key string, e Entry) {
		note, err := decode[scheduler.HistoryEntry](key, e)
		if err != nil || strings.HasPrefix(key, layoutDir(name)) {
			return
		}
		_, size := ringOf(&note)
		entry := stored{removal(key, e), e.Revision, 1, size}
		if note.Recent != "" {
			entry.runs, entry.capacity = max(1, len(note.Recent.Runs(note, scheduler.MaxRecent))), size*scheduler.MaxRecent
		}
		ring := strings.TrimRight(key, "0123456789")
		rings[ring] = append(rings[ring], entry)
	})
	for _, ring := range rings {
		slices.SortFunc(ring, func(a, b stored) int { return cmp.Compare(b.revision, a.revision) })
		newer := 0
		for _, note := range ring {
			if newer >= note.capacity {
				edits = append(edits, note.removal)
			}
			newer += note.runs
		}
	}
	return edits, err
}
