package rota

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

// This file holds what reruns and backfills have in common.

// askOfPast is ask with the job's shards, requests and open windows.
func (c *Client) askOfPast(ctx context.Context, name string, build func(context.Context, *jobView) (*scheduler.Request, error)) (Request, error) {
	return c.ask(ctx, name, func(ctx context.Context, v *jobView) (*scheduler.Request, error) {
		if v.rules.Spec.Broadcast {
			return nil, errors.New("a broadcast's fires belong to the nodes of their time; trigger it instead")
		}
		loaded, err := c.loadView(ctx, name, v.Entry)
		if err != nil {
			return nil, err
		}
		v.StoredJob = loaded.StoredJob
		return build(ctx, v)
	})
}

// touchForPast stores the job again. If the request runs ahead of a shard, the job also
// notes that: a catch-up for that time is then a repeat.
func (v *jobView) touchForPast(q *scheduler.Request, timeConfirmed bool) (store.Edit, error) {
	last := q.Fires[len(q.Fires)-1]
	if !v.runsAhead || jobstate.OffSchedule(last) || !last.After(v.rules.Backfilled) || !last.After(v.rules.Created) {
		return store.TouchJob(v.name, v.Entry), nil
	}
	if !timeConfirmed {
		return store.Edit{}, fmt.Errorf("it has not reached %s, and no node is running to confirm that this time has passed; start a node first", v.stamp(last))
	}
	j, err := store.DecodeJob(v.name, v.Entry)
	j.Backfilled = last
	return store.PutJob(v.name, v.Entry, j), err
}

// requestedRuns is runs of one shard that were requested and have not ended.
type requestedRuns struct {
	cause       job.Cause
	first, last time.Time
}

// requestedRuns returns them by the shard number that they get.
func (v *jobView) requestedRuns() map[int][]requestedRuns {
	all := map[int][]requestedRuns{}
	for i := range v.Shards {
		r := &v.Shards[i]
		for _, q := range v.Requests {
			if q.Generation == v.rules.Generation {
				q.Left(i, len(v.Shards), r.Served, func(shard int, first, last time.Time) {
					all[shard] = append(all[shard], requestedRuns{q.Cause, first, last})
				})
			}
		}
		if e := r.Requested; e != nil { // It outlasts a cancel.
			all[e.Shard] = append(all[e.Shard], requestedRuns{e.Cause, r.Next, r.Next})
		}
	}
	return all
}

// includes reports whether any of the runs lies between from and to. A trigger's time and
// a schedule's never stand for each other.
func (r requestedRuns) includes(from, to time.Time) bool {
	return jobstate.OffSchedule(r.last) == jobstate.OffSchedule(to) && !r.first.After(to) && !r.last.Before(from)
}

// split returns those of a record's open windows that the runs are for, and the rest.
func (r requestedRuns) split(w *store.StoredWindows, open window.Ranges) (taken, rest window.Ranges) {
	if w.ID.Task != "" || jobstate.OffSchedule(r.last) != (w.ID.Trigger != 0) {
		return nil, open
	}
	return open.Split(r.first, r.last)
}

func (r requestedRuns) refusal(shard int) error {
	return fmt.Errorf("shard %d already has a %s waiting or in progress for that time", shard, r.cause)
}

// requestedShards returns the layout of a request that has no Plan, and the shards that it is for.
func (v *jobView) requestedShards(q *scheduler.Request) (layout *jobstate.Layout, shards []int) {
	layout = cmp.Or(q.Layout, &jobstate.Layout{Shards: v.rules.Spec.Shards, ShardParams: v.rules.Spec.ShardParams, Generation: v.rules.Generation})
	if len(q.Only) > 0 {
		return layout, q.Only
	}
	for shard := range layout.Shards {
		shards = append(shards, shard)
	}
	return layout, shards
}

// keepWindows returns the request changed so that each of its IDs has the window that it had before.
func (c *Client) keepWindows(ctx context.Context, v *jobView, q *scheduler.Request, runs []RunRecord) (*scheduler.Request, error) {
	first, last := q.Fires[0], q.Fires[len(q.Fires)-1]
	for _, r := range runs {
		if _, asked := slices.BinarySearchFunc(q.Fires, r.ScheduledAt, time.Time.Compare); asked && r.Bad() && !slices.ContainsFunc(q.FailedBefore, r.ScheduledAt.Equal) {
			q.FailedBefore = append(q.FailedBefore, r.ScheduledAt)
		}
	}
	if jobstate.OffSchedule(last) {
		return q, nil
	}
	layout, shards := v.requestedShards(q)
	known, err := c.knownWindows(ctx, v, layout.Generation, runs, first, last)
	if err != nil {
		return nil, err
	}
	var wanted window.Ranges
	since := q.Since
	for _, at := range q.Fires {
		wanted, since = wanted.With(window.Single(window.Window{Since: since, At: at}, v.rules.Timing())), at
	}
	var planner window.Planner
	former, differs := v.rules.FormerWindows(first, last), false
	for _, shard := range shards {
		ranges, changed := window.AsBefore(wanted, append(known[shard], former...), q.Cause == job.Rerun)
		inputs := layout.Inputs(shard)
		inputs.Param, differs = q.Param, differs || changed
		planner.Add(layout.Generation, shard, inputs, ranges)
	}
	switch {
	case !differs:
		return q, nil
	case planner.Bytes() > maxPlanBytes:
		return nil, errors.New("the shards' windows in that time differ too much for one request; ask for fewer shards or a shorter time")
	default:
		return planned(q.Cause, planner.Plan(v.rules.Spec.Shards), shards), nil
	}
}

// knownWindows returns, by shard, what is known of the windows that ended between from and to. Exact ones come first.
func (c *Client) knownWindows(ctx context.Context, v *jobView, generation int64, runs []RunRecord, from, to time.Time) (map[int][]window.Range, error) {
	// Read after the shards' records, which these windows leave only as they arrive here.
	irregular, err := c.store.Irregular(ctx, v.name, generation)
	exact, unknown := map[int][]window.Range{}, map[int][]window.Range{}
	add := func(shard int, ranges window.Ranges) {
		for _, r := range ranges {
			switch {
			case r.Until.Before(from) || r.Since.After(to):
			case r.Qualified:
				unknown[shard] = append(unknown[shard], r)
			default:
				exact[shard] = append(exact[shard], r)
			}
		}
	}
	for _, r := range runs {
		if r.Outcome != job.Missed && r.Attempts > 0 && !r.qualified && (r.Cause == job.Scheduled || r.Cause == job.FollowUp) {
			add(r.Shard, window.Ranges{window.Single(r.window(), v.rules.Timing())})
		}
	}
	for _, w := range v.Windows {
		if w.ID.Trigger == 0 {
			add(w.ID.Shard, w.Open)
		}
	}
	for shard, ranges := range irregular {
		add(shard, ranges)
	}
	for i := range v.Shards {
		add(i, scheduler.UnsavedWindows(v.rules, &v.Shards[i].Record))
	}
	for shard, ranges := range unknown {
		exact[shard] = append(exact[shard], ranges...)
	}
	return exact, err
}

// fit gives a request the layout that its fires had, which is that of the generation
// if known, and refuses one that would run a fire that is still to come.
func (c *Client) fit(ctx context.Context, v *jobView, q *scheduler.Request, generation int64, shards []int) (err error) {
	first, last, all := q.Fires[0], q.Fires[len(q.Fires)-1], v.rules.Spec.Shards
	if last.After(v.now) {
		return fmt.Errorf("%s has yet to come", v.stamp(last))
	}
	if generation != v.rules.Generation && (generation != 0 || !first.After(v.rules.Since)) {
		layouts, err := c.store.Layouts(ctx, v.name)
		i := slices.IndexFunc(layouts, func(l store.FormerLayout) bool {
			return l.Generation == generation || generation == 0 && first.After(l.Since) && !first.After(l.Until)
		})
		switch {
		case err != nil:
			return err
		case i < 0:
			return fmt.Errorf("the job has been resized since %s, and history no longer holds its shards of then", v.stamp(first))
		case generation == 0 && last.After(layouts[i].Until):
			return fmt.Errorf("the job was resized after %s; backfill each side of that by itself", v.stamp(layouts[i].Until))
		}
		q.Layout, all = &layouts[i].Layout, layouts[i].Shards
	}
	if q.Only, err = pick(shards, all); err != nil {
		return err
	}
	requested := v.requestedRuns()
	_, shards = v.requestedShards(q)
	for _, shard := range shards {
		i := shard % len(v.Shards)
		if next := scheduler.NextScheduled(v.rules.ForShard(i), &v.Shards[i].Record); !next.IsZero() && !last.Before(next) && !jobstate.OffSchedule(last) {
			return fmt.Errorf("shard %d has yet to finish its scheduled run for %s", i, v.stamp(next))
		}
		v.runsAhead = v.runsAhead || v.Shards[i].Fresh || v.Shards[i].Since.Before(last)
		for _, other := range requested[shard] {
			if other.includes(first, last) {
				return other.refusal(shard)
			}
		}
	}
	return nil
}
