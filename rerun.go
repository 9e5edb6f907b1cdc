package rota

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

// Rerun says which past runs to make again. The zero value is the failed shards of
// the latest fire that has any.
type Rerun struct {
	// Failed picks every open window, oldest first. From and To, if set, bound their
	// ScheduledAt inclusively. Windows that already have a rerun waiting are left out.
	Failed bool      `json:"failed,omitempty"`
	From   time.Time `json:"from,omitzero"`
	To     time.Time `json:"to,omitzero"`
	// At picks one fire. Whole seconds will do for one that failed, or that history holds.
	At time.Time `json:"at,omitzero"`
	// Shards default to those that failed or were lost. With both At and Shards, runs
	// are made again however they ended.
	Shards []int `json:"shards,omitempty"`
	// All stands for a list of all the fire's shards.
	All bool `json:"all,omitempty"`
	// TaskID, with Failed, picks one recurring task of a queue.
	TaskID string `json:"taskID,omitempty"`
}

func (r Rerun) validate() error {
	switch {
	case r.Failed && (!r.At.IsZero() || r.All):
		return errors.New("rota: Rerun.Failed: picks open windows by From, To and Shards, and cannot be used with At or All")
	case !r.Failed && (!r.From.IsZero() || !r.To.IsZero()):
		return errors.New("rota: Rerun.From and To: need Failed; use Backfill to run every fire of a range")
	case !r.Failed && r.TaskID != "":
		return errors.New("rota: Rerun.TaskID: needs Failed")
	default:
		return r.filter().validate()
	}
}

func (r Rerun) filter() WindowFilter {
	return WindowFilter{Shards: r.Shards, TaskID: r.TaskID, From: r.From, To: r.To}
}

// Rerun asks for past runs again, with their ID, window and shard count, and with
// Recovered set. A success closes the window, and releases the follow-ups that waited for it.
// For a queue, it reruns the open windows of its recurring tasks.
func (c *Client) Rerun(ctx context.Context, name string, rerun Rerun) (Request, error) {
	if err := rerun.validate(); err != nil {
		return Request{}, err
	}
	leftOut := 0
	request, err := c.askOfPast(ctx, name, func(ctx context.Context, v *jobView) (q *scheduler.Request, err error) {
		filter := rerun.filter()
		if !rerun.Failed {
			runs, err := c.historyOf(ctx, v, RunFilter{})
			if err != nil {
				return nil, err
			}
			at, err := v.rerunTime(runs, rerun)
			if err != nil {
				return nil, err
			}
			if rerun.All {
				return c.rerunFire(ctx, v, runs, at, nil)
			} else if !rerun.At.IsZero() && len(rerun.Shards) > 0 {
				return c.rerunFire(ctx, v, runs, at, rerun.Shards)
			}
			filter.From, filter.To = at, at
		}
		q, leftOut, err = v.rerunOpen(filter)
		return q, err
	})
	if errors.Is(err, errIsQueue) {
		return c.rerunTasks(ctx, name, rerun)
	}
	request.LeftOut = leftOut
	return request, err
}

// maxPlanBytes keeps a request within what etcd takes in one transaction.
const maxPlanBytes = 800 << 10

// rerunOpen plans a rerun of the open windows that no request is about to run, and counts those that do not fit.
func (v *jobView) rerunOpen(filter WindowFilter) (_ *scheduler.Request, leftOut int, _ error) {
	var planner window.Planner
	var shards []int
	var none error
	requested := v.requestedRuns()
	for _, w := range pickWindows(v.Windows, filter) {
		open := w.Open.Between(filter.From, filter.To)
		if w.Missing != "" && none == nil {
			none = fmt.Errorf("shard %d has failures whose windows are not known: %s; backfill that time, then dismiss them", w.ID.Shard, w.Missing)
		}
		for _, other := range requested[w.ID.Shard] {
			if taken, rest := other.split(&w, open); len(taken) > 0 {
				open, none = rest, other.refusal(w.ID.Shard)
			}
		}
		if planner.Bytes() > maxPlanBytes {
			leftOut += open.Count()
		} else if len(open) > 0 {
			planner.Add(w.ID.Generation, w.ID.Shard, w.Inputs, open)
			shards = append(shards, w.ID.Shard)
		}
	}
	plan := planner.Plan(v.rules.Spec.Shards)
	switch {
	case plan != nil:
		return planned(job.Rerun, plan, shards), leftOut, nil
	case none != nil:
		return nil, 0, none
	case !filter.From.IsZero() && filter.From.Equal(filter.To):
		return nil, 0, fmt.Errorf("a failure at %s: %w; name the shards to run them again all the same", v.stamp(filter.From), ErrNotFound)
	default:
		return nil, 0, fmt.Errorf("an open window: %w", ErrNotFound)
	}
}

// planned returns the request for a plan that has runs for these shards.
func planned(cause job.Cause, plan *window.Plan, shards []int) *scheduler.Request {
	first, last := plan.Span()
	q := &scheduler.Request{Cause: cause, Plan: plan, Since: first, Fires: slices.CompactFunc([]time.Time{first, last}, time.Time.Equal)}
	all := 0
	for _, part := range plan.Parts {
		all = max(all, part.Inputs.Shards)
		if since := part.Ranges[0].Since; since.Before(q.Since) {
			q.Since = since
		}
	}
	q.Only, _ = pick(shards, all) // They are the plan's own.
	return q
}

// rerunFire plans a rerun of one fire on the given shards, or on all, however it ended.
func (c *Client) rerunFire(ctx context.Context, v *jobView, runs []RunRecord, at time.Time, shards []int) (*scheduler.Request, error) {
	q := &scheduler.Request{Cause: job.Rerun, Fires: []time.Time{at}, Since: v.rules.PeriodStart(at)}
	if jobstate.OffSchedule(at) {
		q.Since = at
	}
	generation := int64(0)
	take := func(since time.Time, of int64, param *string, direct bool) {
		generation, q.Param, q.Direct = of, param, q.Direct || direct
		if len(v.rules.Spec.After) > 0 {
			q.Since = since
		}
	}
	for _, r := range runs {
		// Of the skips, only a cancelled follow-up holds a run's window. The oldest run comes last.
		if r.ScheduledAt.Equal(at) && (r.Outcome != job.Missed || r.Cause == job.FollowUp) {
			take(r.Since, r.generation, r.param, r.Cause == job.Triggered)
		}
	}
	for _, w := range v.Windows {
		for _, r := range w.Open.Between(at, at) {
			take(r.Since, w.ID.Generation, w.Param, w.Direct)
		}
	}
	if err := c.fit(ctx, v, q, generation, shards); err != nil {
		return nil, err
	}
	return c.keepWindows(ctx, v, q, runs)
}

// rerunTime returns the fire that the caller means.
func (v *jobView) rerunTime(runs []RunRecord, rerun Rerun) (time.Time, error) {
	if rerun.At.IsZero() {
		var newest time.Time
		for _, w := range pickWindows(v.Windows, rerun.filter()) {
			for _, r := range w.Open {
				if r.Until.After(newest) {
					newest = r.Until
				}
			}
		}
		if newest.IsZero() {
			return newest, fmt.Errorf("a failed run: %w; name a time and the shards to run a fire again all the same", ErrNotFound)
		}
		return newest, nil
	}
	at := rerun.At.UTC()
	before := v.rules.Times().Latest(at).UTC()
	if before.Equal(at) || jobstate.OffSchedule(at) && at.Nanosecond()%1000 == 0 && v.rules.Followed {
		return at, nil // A trigger of one upstream can be joined by the others.
	}
	var near []time.Time
	for _, r := range runs {
		near = append(near, r.ScheduledAt)
	}
	for _, w := range v.Windows {
		for _, r := range w.Open.Between(at, at.Add(time.Second-1)) {
			near = append(near, r.Window(0).At, r.Until)
		}
	}
	near = slices.DeleteFunc(near, func(t time.Time) bool { return !t.Equal(at) && !t.Truncate(time.Second).Equal(at) })
	slices.SortFunc(near, time.Time.Compare)
	near = slices.CompactFunc(near, time.Time.Equal)
	switch {
	case len(near) == 1, len(near) > 1 && near[0].Equal(at):
		return near[0], nil
	case len(near) > 1:
		return at, fmt.Errorf("it ran at both %s and %s; give the time in full", v.stamp(near[0]), v.stamp(near[1]))
	case before.IsZero():
		return at, fmt.Errorf("a fire at %s: %w", v.stamp(at), ErrNotFound)
	default:
		return at, fmt.Errorf("a fire at %s: %w; the one before is %s", v.stamp(at), ErrNotFound, v.stamp(before))
	}
}
