package alert

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

// openWindows is a job's open windows at one check.
type openWindows struct {
	// count and failures are totals for the job. A scheduled job's ranges change only when one of them
	// does.
	count, failures int
	ranges          map[windowOwner][]rota.OpenRange
	// unread means that the read failed, so ranges is from an earlier check.
	unread bool
}

// windowOwner is a shard or a recurring task.
type windowOwner struct {
	shard int
	task  string
}

// holds reports whether a shard's run for this time lies within an open range.
func (w openWindows) holds(shard int, at time.Time) bool {
	return slices.ContainsFunc(w.ranges[windowOwner{shard: shard}], func(r rota.OpenRange) bool {
		return !at.Before(r.First) && !at.After(r.Last)
	})
}

// added counts the windows of a range that were not open at this check. If the range has both grown
// and shrunk since, it counts too few, but at least one.
func (w openWindows) added(r rota.OpenRange) int {
	n := r.Count
	for _, old := range w.ranges[windowOwner{r.Shard, r.TaskID}] {
		switch {
		case r.Since.Equal(r.Last) != old.Since.Equal(old.Last): // A trigger is not part of a range around it.
		case !r.First.Before(old.First) && !r.Last.After(old.Last):
			return 0
		case !r.First.After(old.Last) && !r.Last.Before(old.First):
			n -= old.Count
		}
	}
	return max(n, 1)
}

// newWindows returns a job's open windows, and alerts for those that were not open at the previous
// check.
func (o *observer) newWindows(ctx context.Context, j *rota.JobStatus, now time.Time) (openWindows, []Alert) {
	was, alerts := o.windows[j.Spec.Name], newFailureAlerts(j.Spec.Name, now)
	next := openWindows{count: j.OpenWindows, ranges: was.ranges}
	for i := range j.Shards {
		next.failures += j.Shards[i].Failures
	}
	if next.count == was.count && next.failures == was.failures && !was.unread && !j.Queue && len(j.Spec.After) == 0 {
		return was, nil
	}
	ranges, err := o.client.OpenWindows(ctx, j.Spec.Name, rota.WindowFilter{})
	if err != nil {
		// An alert without its error is better than a late one. The next check reads again, and may
		// repeat it.
		next.unread = true
		alerts.add(job.Failed, max(0, next.count-was.count), "")
		return next, alerts.list()
	}

	next.ranges = map[windowOwner][]rota.OpenRange{}
	slices.SortStableFunc(ranges, func(a, b rota.OpenRange) int { return b.Last.Compare(a.Last) })
	for _, r := range ranges {
		owner := windowOwner{r.Shard, r.TaskID}
		next.ranges[owner] = append(next.ranges[owner], r)
		switch n, reason := was.added(r), cmp.Or(r.Error, "its error is no longer stored"); {
		case n == 0:
		case r.Last.IsZero():
			alerts.add(r.Outcome, n, reason, r.Shard)
		case r.TaskID != "":
			alerts.add(r.Outcome, n, runDetail("task "+r.TaskID, r.Last, reason))
		default:
			alerts.add(r.Outcome, n, runDetail(fmt.Sprint("shard ", r.Shard), r.Last, reason), r.Shard)
		}
	}
	return next, alerts.list()
}
