// Package rerun plans reruns and backfills: it turns what an operator asks for into the request to store.
//
// A planned run has the ID, window, shard count and parameters that its scheduled time had
// before, also across edits and resizes. No plan runs a time that a shard's schedule has yet
// to run, or that another request is about to run.
//
// The package is pure. Package admin reads the state, and stores the request on condition
// that the job has not changed.
package rerun

import (
	"cmp"
	"slices"
	"time"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/history"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
	"github.com/rota/rota/job/schedule"
)

// maxPlanBytes keeps a request within what etcd takes in one transaction.
const maxPlanBytes = 800 << 10

// Planner plans one request for a job that is neither corrupt, a broadcast nor a queue.
type Planner struct {
	Job *status.Job
	// Runs is the job's history, newest first, at least for the times that are asked for.
	Runs    []history.Run
	Layouts []jobstate.FormerLayout
	// AheadOfSchedule is a result. It means that a shard has not reached the planned time, as in a pause.
	AheadOfSchedule bool
}

// assignShards gives a request its shards, and the layout that its times had. A generation
// of 0 means that the layout must be found by time.
func (p *Planner) assignShards(q *scheduler.Request, generation int64, shards []int) (err error) {
	j := p.Job
	first, last := q.Fires[0], q.Fires[len(q.Fires)-1]
	if last.After(j.Now) {
		return errkind.Invalidf("%s is in the future", j.Time(last))
	}
	if generation != j.Parsed.Generation && (generation != 0 || !first.After(j.Parsed.Since)) {
		i := slices.IndexFunc(p.Layouts, func(l jobstate.FormerLayout) bool {
			return l.Generation == generation || generation == 0 && first.After(l.Since) && !first.After(l.Until)
		})
		switch {
		case i < 0:
			return errkind.Invalidf("the job has been resized since %s, and its shard layout of that time is no longer stored", j.Time(first))
		case generation == 0 && last.After(p.Layouts[i].Until):
			return errkind.Invalidf("the job was resized after %s; backfill the times before and after that separately", j.Time(p.Layouts[i].Until))
		}
		q.Layout = &p.Layouts[i].Layout
	}
	if q.Only, err = names.PickShards(shards, LayoutOf(j, q).Shards); err != nil {
		return err
	}
	requested := requestedRunsOf(j)
	for _, shard := range shardsOf(j, q) {
		r := &j.Shards[shard%len(j.Shards)] // Today's shards share out the runs of a larger layout.
		if next := scheduler.NextScheduled(j.Parsed.ForShard(r.Index), &r.Record); !next.IsZero() && !last.Before(next) && !jobstate.OffSchedule(last) {
			return errkind.Busyf("shard %d has yet to finish its scheduled run for %s", r.Index, j.Time(next))
		}
		p.AheadOfSchedule = p.AheadOfSchedule || r.Fresh || r.Since.Before(last)
		for _, other := range requested[shard] {
			if other.overlaps(first, last) {
				return other.refusal(shard)
			}
		}
	}
	return nil
}

// LayoutOf returns the layout of a request that has no Plan.
func LayoutOf(j *status.Job, q *scheduler.Request) *jobstate.Layout {
	return cmp.Or(q.Layout, &jobstate.Layout{Shards: j.Parsed.Spec.Shards, ShardParams: j.Parsed.Spec.ShardParams, Generation: j.Parsed.Generation})
}

func shardsOf(j *status.Job, q *scheduler.Request) (shards []int) {
	if len(q.Only) > 0 {
		return q.Only
	}
	for shard := range LayoutOf(j, q).Shards {
		shards = append(shards, shard)
	}
	return shards
}

// KeepWindows finishes a request from Backfill or OneTime, so that each of its run IDs has the window
// that it had before. irregular holds, by shard, the stored windows of the request's layout that do
// not follow from the schedule. Read it after the shards' records, as windows move from there to it.
func (p *Planner) KeepWindows(q *scheduler.Request, irregular map[int]window.Ranges) (*scheduler.Request, error) {
	parsed := p.Job.Parsed
	first, last := q.Fires[0], q.Fires[len(q.Fires)-1]
	for _, r := range p.Runs {
		_, asked := slices.BinarySearchFunc(q.Fires, r.ScheduledAt, time.Time.Compare)
		if asked && r.Bad() && !slices.ContainsFunc(q.FailedBefore, r.ScheduledAt.Equal) {
			q.FailedBefore = append(q.FailedBefore, r.ScheduledAt)
		}
	}
	if jobstate.OffSchedule(last) {
		return q, nil
	}
	var wanted window.Ranges
	since := q.Since
	for _, at := range q.Fires {
		wanted = wanted.With(window.Single(window.Window{Since: since, At: at}, parsed.Timing()))
		since = at
	}
	var plan window.Planner
	layout, shards := LayoutOf(p.Job, q), shardsOf(p.Job, q)
	known, former, differs := p.knownWindows(irregular, first, last), parsed.FormerWindows(first, last), false
	for _, shard := range shards {
		ranges, changed := window.AsBefore(wanted, append(known[shard], former...), q.Cause == job.Rerun)
		differs = differs || changed
		inputs := layout.Inputs(shard)
		inputs.Param = q.Param
		plan.Add(layout.Generation, shard, inputs, ranges)
	}
	switch {
	case !differs:
		return q, nil
	case plan.Bytes() > maxPlanBytes:
		return nil, errkind.Invalidf("that time range has too many irregular windows to fit in one request; ask for fewer shards or a shorter range")
	}
	return requestFor(q.Cause, plan.Plan(parsed.Spec.Shards), shards), nil
}

// knownWindows returns, by shard, what is known of the windows that ended between from and to. Exact ones come first.
func (p *Planner) knownWindows(irregular map[int]window.Ranges, from, to time.Time) map[int][]window.Range {
	exact, inexact := map[int][]window.Range{}, map[int][]window.Range{}
	add := func(shard int, ranges window.Ranges) {
		for _, r := range ranges {
			switch {
			case r.Until.Before(from) || r.Since.After(to):
			case r.Qualified:
				inexact[shard] = append(inexact[shard], r)
			default:
				exact[shard] = append(exact[shard], r)
			}
		}
	}
	j := p.Job
	for _, r := range p.Runs {
		if r.Outcome != job.Missed && r.Attempts > 0 && !r.Qualified && (r.Cause == job.Scheduled || r.Cause == job.FollowUp) {
			add(r.Shard, window.Ranges{window.Single(r.Window(), j.Parsed.Timing())})
		}
	}
	for _, w := range j.Windows {
		if w.Trigger == 0 {
			add(w.Shard, w.Open)
		}
	}
	for shard, ranges := range irregular {
		add(shard, ranges)
	}
	for i := range j.Shards {
		add(i, scheduler.UnsavedWindows(j.Parsed, &j.Shards[i].Record))
	}
	for shard, ranges := range inexact {
		exact[shard] = append(exact[shard], ranges...)
	}
	return exact
}

// requestFor returns the request for a plan that has runs for these shards.
func requestFor(cause job.Cause, plan *window.Plan, shards []int) *scheduler.Request {
	first, last := plan.Span()
	q := &scheduler.Request{Cause: cause, Plan: plan, Since: first, Fires: slices.CompactFunc([]time.Time{first, last}, time.Time.Equal)}
	count := 0
	for _, part := range plan.Parts {
		count = max(count, part.Inputs.Shards)
		if since := part.Ranges[0].Since; since.Before(q.Since) {
			q.Since = since
		}
	}
	q.Only, _ = names.PickShards(shards, count) // They come from the plan, so they are in range.
	return q
}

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
