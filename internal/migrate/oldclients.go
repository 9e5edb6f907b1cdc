package migrate

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
)

// oldClientGrace is how long after a migration an old client may go on writing.
//
// An old client reads the format whenever it opens a session, and keeps a session for as long
// as it is busy. The last old node's own process is such a client, and may still be finishing
// requests that submit tasks.
const oldClientGrace = time.Minute

// EndOldClients is the leader's part of a migration. When the grace has passed, it ends the
// sessions of old clients, which are refused from then on, and repairs what they may have
// left. It returns when nothing is left to do, or ctx ends.
func EndOldClients(ctx context.Context, s *store.Store, term *store.Term, now func() time.Time) {
	format, err := s.ReadFormat(ctx)
	if err != nil || format.Migrated.IsZero() {
		return
	}
	last := []step{
		{"end old sessions", func(ctx context.Context, _ *migration) error { return s.RevokeOldSessions(ctx) }},
		{"remove the windows of deleted jobs", removeWindowsOfDeletedJobs},
		{"count the open windows of tasks", recountTaskWindows},
		{"mark the tasks that retry or recur", func(ctx context.Context, _ *migration) error { return term.RepairTaskMarkers(ctx) }},
		{"open cancelled follow-ups", func(ctx context.Context, m *migration) error {
			// The margin is for the old client's clock.
			return openCancelled(ctx, m, format.Migrated.Add(-oldClientGrace))
		}},
		{"finish", func(ctx context.Context, m *migration) error {
			return m.add(ctx, store.Edit{}, store.ForgetMigration())
		}},
	}
	for {
		// The clock may have been wrong then, or be wrong now.
		due := now().Sub(format.Migrated).Abs() >= oldClientGrace
		// A node's store fails only when ctx has ended.
		if due && !errors.Is((&migration{store: s, term: term}).run(ctx, last...), errRefused) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
	}
}

// openCancelled opens the windows of follow-ups that were cancelled after a time, as an old client does not.
func openCancelled(ctx context.Context, m *migration, after time.Time) error {
	return eachJob(ctx, m.store, "", func(name string, stored *store.StoredJob, j *format1Job) error {
		j.receipts, j.history = nil, slices.DeleteFunc(j.history, func(n scheduler.HistoryEntry) bool {
			cancelled := n.ForAll() && n.Outcome == job.Missed && n.Written.After(after)
			return !cancelled && n.Outcome != job.Succeeded
		})
		found := subjects{}
		j.openRuns(found, j.closedRuns())
		var edits []store.Edit
		for _, w := range changedWindows(name, stored.Windows, found) {
			edits = append(edits, w.Edit())
		}
		return m.add(ctx, store.IfJob(name, stored.Entry), edits...)
	})
}

// removeWindowsOfDeletedJobs removes the windows of jobs that an old build has deleted, as it knows
// nothing of those keys.
func removeWindowsOfDeletedJobs(ctx context.Context, m *migration) error {
	// The windows are read first, so that none can be newer than the reading of its job.
	var records []store.StoredWindows
	if err := m.store.Windows(ctx, "", func(w store.StoredWindows) { records = append(records, w) }); err != nil {
		return err
	}
	irregular, err := m.store.AllIrregular(ctx)
	if err != nil {
		return err
	}
	created := map[string]int64{}
	if err := m.store.Jobs(ctx, func(name string, e store.Entry) { created[name] = e.Created }); err != nil {
		return err
	}
	orphan := func(name string, revision int64) bool { return created[name] == 0 || revision < created[name] }
	var edits []store.Edit
	for _, w := range records {
		if orphan(w.ID.Job, w.Revision) {
			edits = append(edits, (&store.StoredWindows{ID: w.ID, Revision: w.Revision}).Edit())
		}
	}
	for id, stored := range irregular {
		if orphan(id.Job, stored.Revision) {
			edits = append(edits, store.StoredIrregular{Revision: stored.Revision}.Edit(id))
		}
	}
	return m.add(ctx, store.Edit{}, edits...)
}
