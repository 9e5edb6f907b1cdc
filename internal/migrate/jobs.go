package migrate

import (
	"context"
	"reflect"
	"slices"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/window"
)

// openFailures is the step that turns jobs' failures into open windows.
func openFailures(ctx context.Context, m *migration) error {
	remembered, err := m.store.AllIrregular(ctx)
	if err != nil {
		return err
	}
	return eachJob(ctx, m.store, "", func(name string, stored *store.StoredJob, j *format1Job) error {
		var edits []store.Edit
		for _, w := range changedWindows(name, stored.Windows, j.openWindows()) {
			edits = append(edits, w.Edit())
		}
		for subject, ranges := range j.irregular() {
			id := store.WindowsID{Job: name, Subject: subject}
			irregular := remembered[id]
			(&window.Change{Irregular: ranges}).Apply(nil, &irregular.Ranges)
			edits = append(edits, irregular.Edit(id))
		}
		return m.add(ctx, store.IfJob(name, stored.Entry), edits...)
	})
}

// eachJob reads what format 1 holds of one job, or of all if the name is empty. It keeps
// only one job's history in memory.
func eachJob(ctx context.Context, s *store.Store, only string, each func(string, *store.StoredJob, *format1Job) error) error {
	jobs, err := snapshot(ctx, s, only)
	if err != nil {
		return err
	}
	var current string
	var history []scheduler.HistoryEntry
	flush := func() {
		if stored := jobs[current]; stored != nil && err == nil {
			var j *format1Job
			j, err = readJob(ctx, s, current, stored, history)
			if err == nil && j != nil {
				err = each(current, stored, j)
			}
		}
		delete(jobs, current)
		history = nil
	}
	// History comes in the order of its keys, and so job by job.
	if err := s.History(ctx, only, nil, func(name string, entry scheduler.HistoryEntry) {
		if name != current {
			flush()
			current = name
		}
		history = append(history, entry)
	}); err != nil {
		return err
	}
	flush()
	for current = range jobs {
		flush()
	}
	return err
}

func snapshot(ctx context.Context, s *store.Store, only string) (map[string]*store.StoredJob, error) {
	if only == "" {
		return s.Snapshot(ctx)
	}
	entry, err := s.Job(ctx, only)
	if err != nil || !entry.Exists() {
		return nil, err
	}
	stored, err := s.SnapshotJob(ctx, only, entry)
	return map[string]*store.StoredJob{only: stored}, err
}

// readJob returns nil for a job that can have no open windows.
func readJob(ctx context.Context, s *store.Store, name string, stored *store.StoredJob, history []scheduler.HistoryEntry) (_ *format1Job, err error) {
	j := &format1Job{history: history, shards: slices.DeleteFunc(slices.Clone(stored.Shards), func(r store.StoredShard) bool { return r.Err != nil })}
	decoded, _ := jobstate.Decode(stored.Value, stored.Revision) // A corrupt job has no generation.
	j.parsed, err = decoded.Parse("")
	if err != nil {
		// It may only be this machine that lacks the time zone.
		j.parsed, j.invalid = &jobstate.Parsed{Job: decoded}, true
	}
	if j.parsed.Generation < 1 || j.parsed.Deleting || j.parsed.Spec.Broadcast {
		return nil, nil
	}
	if j.parsed.Generation > 1 {
		j.layouts, err = s.Layouts(ctx, name)
		if err != nil {
			return nil, err
		}
	}
	if !decoded.MayFlow() {
		return j, nil
	}
	j.receipts, j.givenUp, err = s.FlowFailures(ctx, name)
	if err != nil {
		return nil, err
	}
	j.upstream, err = followedTiming(ctx, s, j.parsed)
	return j, err
}

// followedTiming returns the schedule at the top of a follow-up's first upstreams.
func followedTiming(ctx context.Context, s *store.Store, parsed *jobstate.Parsed) (window.Timing, error) {
	seen := map[string]bool{}
	for len(parsed.Spec.After) > 0 && !seen[parsed.Spec.After[0]] {
		seen[parsed.Spec.After[0]] = true
		entry, err := s.Job(ctx, parsed.Spec.After[0])
		if err != nil {
			return window.Timing{}, err
		}
		upstream, _ := jobstate.Decode(entry.Value, entry.Revision) // A job that is gone or corrupt has no schedule.
		parsed = &jobstate.Parsed{Job: upstream}
	}
	return parsed.Timing(), nil
}

// changedWindows returns the records to store so that all that was found is open. There are
// records already after a crash, or if the namespace has been in format 2 before.
func changedWindows(name string, stored []store.StoredWindows, found subjects) (changed []store.StoredWindows) {
	bySubject := map[window.Subject]store.StoredWindows{}
	for _, w := range stored {
		if w.ID.Task == "" {
			bySubject[w.ID.Subject] = w
		}
	}
	for subject, windows := range found {
		w := bySubject[subject]
		w.ID = store.WindowsID{Job: name, Subject: subject}
		if addWindows(&w, *windows) {
			changed = append(changed, w)
		}
	}
	return changed
}

// addWindows reports whether it changed the record.
func addWindows(w *store.StoredWindows, found window.Windows) bool {
	if w.Revision == 0 {
		w.Windows = found
		return !found.Empty()
	}
	before := w.Windows
	for _, known := range slices.Concat(w.Open, w.Dismissed) {
		found.Succeed(window.Window{Since: known.Since, At: known.Until})
	}
	for _, r := range found.Open {
		w.Open = w.Open.With(r)
	}
	if w.Missing == "" {
		w.Missing = found.Missing
	}
	return !reflect.DeepEqual(before, w.Windows)
}

// PreviewWindows is Store.Windows for a namespace that has not been migrated yet: it gives
// the records as a migration would leave them now. Those of recurring tasks are left out,
// since finding them means reading every task.
func PreviewWindows(ctx context.Context, s *store.Store, only string, each func(store.StoredWindows)) error {
	return eachJob(ctx, s, only, func(name string, stored *store.StoredJob, j *format1Job) error {
		changed := changedWindows(name, stored.Windows, j.openWindows())
		for _, w := range stored.Windows {
			if !slices.ContainsFunc(changed, func(c store.StoredWindows) bool { return c.ID == w.ID }) {
				each(w)
			}
		}
		for _, w := range changed {
			each(w)
		}
		return nil
	})
}
