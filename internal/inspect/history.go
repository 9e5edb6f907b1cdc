package inspect

import (
	"cmp"
	"context"

	"github.com/rota/rota/internal/connection"
	"github.com/rota/rota/internal/history"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
)

// Runs reads history, newest first.
func (r Reader) Runs(ctx context.Context, filter history.Filter) (_ []history.RunRecord, err error) {
	filter.Limit = cmp.Or(filter.Limit, 100)
	if err := filter.Validate(); err != nil {
		return nil, connection.Wrap(err)
	}
	var runs []history.Run
	if filter.Job == "" {
		err = r.Call(ctx, func(ctx context.Context) error {
			jobs, err := r.Store.Snapshot(ctx)
			if err == nil {
				runs, err = r.history(ctx, jobs, filter)
			}
			return err
		})
	} else {
		err = r.WithJob(ctx, filter.Job, func(ctx context.Context, entry store.Entry) error {
			j, err := r.load(ctx, filter.Job, entry)
			if err == nil {
				runs, err = r.LoadRuns(ctx, j, filter)
			}
			return err
		})
	}
	return history.Records(runs), err
}

// LoadRuns reads one job's history.
func (r Reader) LoadRuns(ctx context.Context, j *Job, filter history.Filter) ([]history.Run, error) {
	filter.Job = j.Name
	return r.history(ctx, map[string]*store.StoredJob{j.Name: j.Stored}, filter)
}

// history reads the history of jobs whose shards' records have been read. In that order, recent
// successes that move from a record into history meanwhile are seen twice rather than missed.
func (r Reader) history(ctx context.Context, jobs map[string]*store.StoredJob, filter history.Filter) ([]history.Run, error) {
	merger, shard := history.NewMerger(filter), filter.Shard
	for name, stored := range jobs {
		j, _ := jobstate.Decode(stored.Value, stored.Revision) // A corrupt job still has a history.
		if j.Spec.Broadcast {
			merger.SetBroadcast(name)
		}
		if j.Generation > 1 {
			shard = nil // Another shard may have rerun this one's runs from before a resize.
		}
		for _, s := range stored.Shards {
			if s.Recent != "" {
				merger.Add(name, scheduler.HistoryEntry{Shard: s.Index, Shards: j.Spec.Shards, Generation: j.Generation, ScheduledAt: s.RecentEnd(), Recent: s.Recent})
			}
		}
	}
	err := r.Store.History(ctx, filter.Job, shard, merger.Add)
	if err == nil && merger.HasFailures() {
		err = r.Store.Windows(ctx, filter.Job, func(w store.StoredWindows) { merger.AddOpen(w.ID.Job, w.ID.Subject, w.Open) })
	}
	if err != nil {
		return nil, err
	}
	return merger.Runs(), nil
}
