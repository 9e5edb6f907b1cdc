package rerun

import (
	"fmt"
	"time"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

// requestedRuns is the unfinished runs that one request has on one shard.
type requestedRuns struct {
	cause       job.Cause
	first, last time.Time
}

// requestedRunsOf returns a job's unfinished requested runs, by the shard number that the handler will see.
func requestedRunsOf(j *status.Job) map[int][]requestedRuns {
	all := map[int][]requestedRuns{}
	for i := range j.Shards {
		r := &j.Shards[i]
		for _, q := range j.Requests {
			if q.Generation == j.Parsed.Generation {
				q.Left(i, len(j.Shards), r.Served, func(shard int, first, last time.Time) {
					all[shard] = append(all[shard], requestedRuns{q.Cause, first, last})
				})
			}
		}
		if run := r.Requested; run != nil { // It goes on even if its request has been cancelled.
			all[run.Shard] = append(all[run.Shard], requestedRuns{run.Cause, r.Next, r.Next})
		}
	}
	return all
}

// overlaps reports whether any of the runs lies between from and to. A trigger's time never
// overlaps scheduled times.
func (r requestedRuns) overlaps(from, to time.Time) bool {
	return jobstate.OffSchedule(r.last) == jobstate.OffSchedule(to) && !r.first.After(to) && !r.last.Before(from)
}

// split divides some of a record's open windows into those that the runs are for, and the rest.
func (r requestedRuns) split(w *status.Windows, open window.Ranges) (taken, rest window.Ranges) {
	if w.Task != "" || jobstate.OffSchedule(r.last) != (w.Trigger != 0) {
		return nil, open
	}
	return open.Split(r.first, r.last)
}

func (r requestedRuns) refusal(shard int) error {
	return errkind.Busyf("shard %d already has a %s waiting or in progress for that time", shard, r.cause)
}

// CheckDismissal refuses to dismiss a shard's window that a request is about to run.
func CheckDismissal(j *status.Job, filter status.WindowFilter) error {
	requested := requestedRunsOf(j)
	for _, w := range j.PickWindows(filter) {
		for _, other := range requested[w.Shard] {
			if taken, _ := other.split(&w, w.Open.Between(filter.From, filter.To)); len(taken) > 0 {
				return fmt.Errorf("%w; cancel that request first", other.refusal(w.Shard))
			}
		}
	}
	return nil
}
