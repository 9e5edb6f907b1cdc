package store

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strconv"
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
		save := IfJob(name, of)
		if irregular := scheduler.UnsavedWindows(parsed, &r.Record); len(irregular) > 0 {
			subject := window.Subject{Generation: parsed.Generation, Shard: r.Index}
			keepIrregular, err := s.ApplyChanges(ctx, name, window.Change{Subject: subject, Irregular: irregular})
			if err != nil {
				return nil, err
			}
			save = save.And(keepIrregular)
		}
		if r.Recent != "" {
			entry := scheduler.RecentEntry(parsed, r.Index, &r.Record)
			if key, value := historyKey(ShardID{name, r.Index}, &entry), encode(entry); !bytes.Equal(history[key].Value, value) {
				save.change.Then = append(save.change.Then, registry.Put(key, value))
			}
		}
		if len(save.change.Then) > 0 {
			edits = append(edits, save)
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
		// revision orders the entries. Each holds some runs, and its ring has a capacity in runs.
		revision       int64
		runs, capacity int
	}
	rings := map[string][]stored{}
	err := s.scan(ctx, jobDir(historyDir, name), func(key string, e Entry) {
		entry, err := decode[scheduler.HistoryEntry](key, e)
		if err != nil || strings.HasPrefix(key, layoutDir(name)) {
			return
		}
		_, size := ringOf(&entry)
		slot := stored{removal(key, e), e.Revision, 1, size}
		if entry.Recent != "" {
			slot.runs, slot.capacity = max(1, len(entry.Recent.Runs(entry, scheduler.MaxRecent))), size*scheduler.MaxRecent
		}
		ring := strings.TrimRight(key, "0123456789")
		rings[ring] = append(rings[ring], slot)
	})
	for _, ring := range rings {
		slices.SortFunc(ring, func(a, b stored) int { return cmp.Compare(b.revision, a.revision) })
		newer := 0
		for _, entry := range ring {
			if newer >= entry.capacity {
				edits = append(edits, entry.removal)
			}
			newer += entry.runs
		}
	}
	return edits, err
}

// layoutsKept is how many former layouts a job's history holds.
const layoutsKept = 8

// KeepLayout adds a layout to a job's history.
func KeepLayout(name string, l jobstate.FormerLayout) Edit {
	key := layoutDir(name) + strconv.FormatInt(l.Generation%layoutsKept, 10)
	return edit(put(key, l))
}

func layoutDir(name string) string { return jobDir(historyDir, name) + "layout/" }

// Layouts reads a job's former layouts, in no order. Corrupt ones are left out.
func (s *Store) Layouts(ctx context.Context, name string) (layouts []jobstate.FormerLayout, _ error) {
	entries, err := s.list(ctx, layoutDir(name))
	for key, e := range entries {
		if l, err := decode[jobstate.FormerLayout](key, e); err == nil {
			layouts = append(layouts, l)
		}
	}
	return layouts, err
}
