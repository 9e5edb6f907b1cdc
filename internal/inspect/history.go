package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/connection"
	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/history"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/job"
)

func (r Reader) Runs(ctx context.Context, filter history.Filter) ([]history.Run, error) {
	filter.Limit = cmp.Or(filter.Limit, 100)
	if err := filter.Validate(); err != nil {
		return nil, connection.Wrap(err)
	}
	if filter.Job != "" {
		return r.fromLoaded(ctx, filter.Job, func(ctx context.Context, j *Job) ([]history.Run, error) { return r.LoadRuns(ctx, j, filter) })
	}
	return r.Get(ctx, func(ctx context.Context) ([]history.Run, error) {
		jobs, err := r.Store.Snapshot(ctx)
		if err != nil {
			return nil, err
		}
		return r.history(ctx, jobs, filter)
	})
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
		j := &stored.Job // A corrupt job still has a history.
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

// Progress is rota.Progress.
type Progress struct {
	Runs, Made int
	Done       bool
	Held       string
	Failures   []history.RunRecord
	Cancelled  bool
}

func (r Reader) Progress(ctx context.Context, name string, id int64) (Progress, error) {
	return r.fromLoaded(ctx, name, func(ctx context.Context, j *Job) (Progress, error) {
		if j.Corrupt != nil {
			return Progress{}, j.Corrupt
		}
		if queue, ok := store.DecodeQueue(j.Stored.Entry); ok {
			return r.queueProgress(ctx, j, &queue, id)
		}
		return r.jobProgress(ctx, j, id)
	})
}

func (r Reader) jobProgress(ctx context.Context, j *Job, id int64) (p Progress, _ error) {
	q := j.Requests.Find(id)
	if q != nil {
		request := j.Request(q)
		p.Runs, p.Made = request.Runs, request.Made
		if p.Made != p.Runs {
			p.Held = j.Obstacle(q)
			return p, nil
		}
	}
	// A run in progress goes on after its request is cancelled.
	if slices.ContainsFunc(j.Shards, func(s status.Record) bool { return s.Serves(id) }) {
		return p, nil
	}
	var failures []history.Run
	known := q != nil
	err := r.Store.History(ctx, j.Name, nil, func(_ string, e scheduler.HistoryEntry) {
		if e.Request != id {
			return
		}
		known, p.Cancelled = true, p.Cancelled || e.Outcome == job.Missed
		if run := history.RunOf(j.Name, &e); run.Bad() {
			failures = append(failures, run)
		}
	})
	if err == nil && !known {
		return p, errkind.NotFoundf("there is no request %d", id)
	}
	p.Done, p.Failures = err == nil, history.Records(history.Sort(failures))
	return p, err
}

// queueProgress counts in Runs only the reruns that are left. A task's part of the request
// includes what other requests have added to that task.
func (r Reader) queueProgress(ctx context.Context, j *Job, q *store.Queue, id int64) (p Progress, _ error) {
	// A request's ID is the time at which it was made.
	if made := time.UnixMicro(id); !jobstate.OffSchedule(made) || q.Created.Sub(made) > status.OverdueAfter {
		return p, errkind.NotFoundf("there is no request %d", id)
	}
	err := r.LoadEachTask(ctx, q, j.Windows, func(t *task.Record, _ *status.Windows) {
		if t.Includes(id) {
			p.Runs += t.RerunsLeft()
		}
	})
	if err != nil || p.Runs > 0 {
		if j.Parsed.Paused() {
			p.Held = "the queue is paused"
		}
		return p, err
	}
	// These are read after the tasks, because one write ends a rerun and records its end.
	ends, err := r.Store.UnsuccessfulReruns(ctx, j.Name, id)
	for _, end := range ends {
		if end.Outcome == job.Missed {
			p.Cancelled = true
			continue
		}
		p.Failures = append(p.Failures, history.RunRecord{
			Job: j.Name, Shard: end.Partition, Shards: q.Spec.Shards, Cause: job.Rerun, Outcome: end.Outcome,
			Since: end.Window.Since, ScheduledAt: end.Window.At, Error: fmt.Sprintf("task %q: %s", end.Task, end.Error),
		})
	}
	p.Done = err == nil
	return p, err
}
