package rerun

import (
	"slices"
	"time"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

// Rerun is rota.Rerun.
type Rerun struct {
	Failed       bool
	From, To, At time.Time
	Shards       []int
	All          bool
	TaskID       string
}

// Validate refuses fields that do not go together.
func (r Rerun) Validate() error {
	switch {
	case r.Failed && (!r.At.IsZero() || r.All):
		return errkind.Invalidf("Rerun.Failed: picks open windows by From, To and Shards, and cannot be used with At or All")
	case !r.Failed && r.Filter().Bounded():
		return errkind.Invalidf("Rerun.From and To: need Failed; use Backfill to run every scheduled time of a range")
	case !r.Failed && r.TaskID != "":
		return errkind.Invalidf("Rerun.TaskID: needs Failed")
	}
	return r.Filter().Validate(false)
}

// Filter picks the open windows that the rerun is limited to, without regard to At.
func (r Rerun) Filter() status.WindowFilter {
	return status.WindowFilter{Shards: r.Shards, TaskID: r.TaskID, From: r.From, To: r.To}
}

// ShardsRegardless reports whether the rerun is of one time however its runs ended, and on which shards. Nil means all.
func (r Rerun) ShardsRegardless() (shards []int, ok bool) {
	if r.All {
		return nil, true
	}
	return r.Shards, !r.At.IsZero() && len(r.Shards) > 0
}

// TaskFilter picks the open windows of a queue's recurring tasks that the rerun means.
func (r Rerun) TaskFilter(queue *status.Job) status.WindowFilter {
	if r.Failed {
		return r.Filter()
	}
	at := r.At
	if at.IsZero() {
		at = status.Summarize(queue.OpenRanges(status.WindowFilter{})).Last
	}
	filter := status.WindowFilter{From: at, To: at}
	if !r.At.IsZero() && at.Nanosecond() == 0 && len(queue.OpenRanges(filter)) == 0 {
		filter.To = at.Add(time.Second - 1)
	}
	return filter
}

// Open plans a rerun of the open windows that no request is about to run. It also returns how many did not fit.
func (p *Planner) Open(filter status.WindowFilter) (_ *scheduler.Request, leftOut int, _ error) {
	var planner window.Planner
	var shards []int
	var refusal error // It is returned only if nothing can be rerun.
	requested := requestedRunsOf(p.Job)
	for _, w := range p.Job.PickWindows(filter) {
		open := w.Open.Between(filter.From, filter.To)
		if w.Missing != "" && refusal == nil {
			refusal = errkind.Invalidf("shard %d has failures whose windows are not known: %s; backfill that time, then dismiss them", w.Shard, w.Missing)
		}
		for _, other := range requested[w.Shard] {
			if taken, rest := other.split(&w, open); len(taken) > 0 {
				open, refusal = rest, other.refusal(w.Shard)
			}
		}
		if planner.Bytes() > maxPlanBytes {
			leftOut += open.Count()
		} else if len(open) > 0 {
			planner.Add(w.Generation, w.Shard, w.Inputs, open)
			shards = append(shards, w.Shard)
		}
	}
	switch plan := planner.Plan(p.Job.Parsed.Spec.Shards); {
	case plan != nil:
		return requestFor(job.Rerun, plan, shards), leftOut, nil
	case refusal != nil:
		return nil, 0, refusal
	case !filter.From.IsZero() && filter.From.Equal(filter.To):
		return nil, 0, errkind.NotFoundf("no window is open at %s; name the shards to run them again anyway", p.Job.Time(filter.From))
	}
	return nil, 0, errkind.NotFoundf("there is no open window to rerun")
}

// OneTime plans a rerun of one time on the given shards, or on all, however their runs ended.
// Pass the result to KeepWindows.
func (p *Planner) OneTime(at time.Time, shards []int) (*scheduler.Request, error) {
	parsed := p.Job.Parsed
	q := &scheduler.Request{Cause: job.Rerun, Fires: []time.Time{at}, Since: parsed.PeriodStart(at)}
	if jobstate.OffSchedule(at) {
		q.Since = at
	}
	var generation int64
	copyInputs := func(since time.Time, of int64, param *string, direct bool) {
		generation, q.Param, q.Direct = of, param, q.Direct || direct
		if len(parsed.Spec.After) > 0 {
			q.Since = since
		}
	}
	// The oldest run comes last, so its inputs are kept.
	for _, r := range p.Runs {
		// A skip holds a run's window only if it is a cancelled follow-up.
		if r.ScheduledAt.Equal(at) && (r.Outcome != job.Missed || r.Cause == job.FollowUp) {
			copyInputs(r.Since, r.Generation, r.Param, r.Cause == job.Triggered)
		}
	}
	for _, w := range p.Job.Windows {
		for _, r := range w.Open.Between(at, at) {
			copyInputs(r.Since, w.Generation, w.Param, w.Direct)
		}
	}
	return q, p.assignShards(q, generation, shards)
}

// FindTime returns the exact ScheduledAt that a rerun without Failed means.
func (p *Planner) FindTime(r Rerun) (time.Time, error) {
	j := p.Job
	if r.At.IsZero() {
		newest := status.Summarize(j.OpenRanges(r.Filter())).Last
		if newest.IsZero() {
			return newest, errkind.NotFoundf("there is no failed run; to run again anyway, name a time and the shards")
		}
		return newest, nil
	}
	at := r.At.UTC()
	previous := j.Parsed.Times().Latest(at).UTC()
	// An upstream job may run for the time of another upstream's trigger, so that their follow-up can run.
	if previous.Equal(at) || jobstate.OffSchedule(at) && at.Nanosecond()%1000 == 0 && j.Parsed.Followed {
		return at, nil
	}
	switch near := p.timesInSecond(at); {
	case len(near) == 1, len(near) > 1 && near[0].Equal(at):
		return near[0], nil
	case len(near) > 1:
		return at, errkind.Invalidf("it ran at both %s and %s; give the time in full", j.Time(near[0]), j.Time(near[1]))
	case previous.IsZero():
		return at, errkind.NotFoundf("no run was scheduled for %s", j.Time(at))
	}
	return at, errkind.NotFoundf("no run was scheduled for %s; the one before is %s", j.Time(at), j.Time(previous))
}

// timesInSecond returns, in order, the times of known runs that equal at or are cut to it without their fraction.
func (p *Planner) timesInSecond(at time.Time) (times []time.Time) {
	for _, r := range p.Runs {
		times = append(times, r.ScheduledAt)
	}
	for _, w := range p.Job.Windows {
		for _, r := range w.Open.Between(at, at.Add(time.Second-1)) {
			times = append(times, r.Window(0).At, r.Until)
		}
	}
	times = slices.DeleteFunc(times, func(t time.Time) bool { return !t.Equal(at) && !t.Truncate(time.Second).Equal(at) })
	slices.SortFunc(times, time.Time.Compare)
	return slices.CompactFunc(times, time.Time.Equal)
}
