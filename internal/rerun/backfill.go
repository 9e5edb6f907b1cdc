package rerun

import (
	"time"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
	"github.com/rota/rota/job/schedule"
)

// MaxBackfill is the most scheduled times that one backfill can hold.
const MaxBackfill = 10_000

// Backfill plans a run for each past scheduled time from one time to another. Pass the result to KeepWindows.
func (p *Planner) Backfill(from, to time.Time, shards []int) (*scheduler.Request, error) {
	j := p.Job
	times, end := j.Parsed.Times(), to
	switch kind := times.Kind(); {
	case len(j.Parsed.Spec.After) > 0:
		return nil, errkind.Invalidf("a follow-up has no schedule of its own; backfill %q instead", j.Parsed.Spec.After[0])
	case kind == schedule.Manual, kind == schedule.Delay:
		return nil, errkind.Invalidf("%q has no fixed times to backfill", j.Parsed.Spec.Schedule)
	case from.IsZero() || to.Before(from):
		return nil, errkind.Invalidf("the range needs a From, and a To that is no earlier")
	case to.After(j.Now):
		end = j.Now
	}
	q := &scheduler.Request{Cause: job.Backfill}
	for at := times.Next(from.Add(-1)); !at.IsZero() && !at.After(end); at = times.Next(at) {
		if len(q.Fires) == MaxBackfill {
			return nil, errkind.Invalidf("the range holds %d scheduled times; the limit is %d", times.Count(from.Add(-1), end), MaxBackfill)
		}
		q.Fires = append(q.Fires, at.UTC())
	}
	if len(q.Fires) == 0 {
		return nil, errkind.NotFoundf("the job has no past scheduled time from %s to %s", j.Time(from), j.Time(to))
	}
	q.Since = j.Parsed.PeriodStart(q.Fires[0])
	return q, p.assignShards(q, 0, shards)
}
