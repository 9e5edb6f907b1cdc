package inspect

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/history"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/job"
)

// Progress is rota.Progress.
type Progress struct {
	Runs, Made int
	Done       bool
	Held       string
	Failures   []history.RunRecord
	Cancelled  bool
}

// Progress reads how far a request is.
func (r Reader) Progress(ctx context.Context, name string, id int64) (p Progress, err error) {
	err = r.WithJob(ctx, name, func(ctx context.Context, entry store.Entry) error {
		j, err := r.LoadJob(ctx, name, entry)
		if err != nil {
			return err
		}
		if queue, ok := store.DecodeQueue(entry); ok {
			p, err = r.queueProgress(ctx, j, &queue, id)
		} else {
			p, err = r.jobProgress(ctx, j, id)
		}
		return err
	})
	return p, err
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
