package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

// Request asks a job's shards for runs outside its schedule. It never changes once
// stored. Each shard keeps its own Cursor among its job's requests, so a request is
// one key however many shards it has, and none of them serves it twice.
type Request struct {
	Cause job.Cause `json:"cause"`
	// Generation is that of the shards that serve it. A resize waits for them.
	Generation int64 `json:"generation"`
	// Fires are the runs' times in order. Each window begins at the scheduled time before; the
	// first at Since, or at the shard's entry in Windows.
	Fires   []time.Time       `json:"fires"`
	Since   time.Time         `json:"since"`
	Windows map[int]time.Time `json:"windows,omitempty"`
	// Only lists shards in order. Empty means all.
	Only []int `json:"only,omitempty"`
	// Plan, if set, lists the runs instead. Fires then holds only the first and the last time.
	Plan *window.Plan `json:"plan,omitempty"`
	// Layout is set if the job had other shards at those times than it has now. Shard i of that layout is
	// run by the present shard i modulo their number.
	Layout *jobstate.Layout `json:"layout,omitempty"`
	// Param, if set, replaces the job's.
	Param *string `json:"param,omitempty"`
	// FailedBefore lists the scheduled times whose runs have failed before. History keeps a success for
	// one of them as long as it keeps the failure.
	FailedBefore []time.Time `json:"mends,omitempty"`
	// Direct marks the rerun of a trigger that did not come from upstream.
	Direct bool `json:"direct,omitempty"`

	// ID is a time in microseconds, and Revision that of the stored request.
	ID       int64 `json:"-"`
	Revision int64 `json:"-"`
}

// Cursor says that a shard has dealt with all requests before this one, and with
// so many runs of it.
type Cursor struct {
	Revision int64 `json:"revision"`
	ID       int64 `json:"id"`
	Runs     int   `json:"runs"`
}

// compare orders a request against a cursor. Requests that one transaction stored have the same revision.
func (q *Request) compare(p Cursor) int {
	return cmp.Or(cmp.Compare(q.Revision, p.Revision), cmp.Compare(q.ID, p.ID))
}

// parts returns the shard numbers in the request's layout that a present shard runs.
func (q *Request) parts(index, shards int) (parts []int) {
	all := shards
	if q.Layout != nil {
		all = q.Layout.Shards
	}
	for part := index; part < all; part += shards {
		if _, listed := slices.BinarySearch(q.Only, part); listed || len(q.Only) == 0 {
			parts = append(parts, part)
		}
	}
	return parts
}

// Progress returns how many runs the request asks of a shard, and how many of them a shard at this cursor
// has made.
func (q *Request) Progress(index, shards int, at Cursor) (made, all int) {
	if q.Plan != nil {
		all = q.Plan.Count(index)
	} else {
		all = len(q.parts(index, shards)) * len(q.Fires)
	}
	switch order := q.compare(at); {
	case order < 0:
		return all, all
	case order == 0:
		return min(at.Runs, all), all
	default:
		return 0, all
	}
}

// run returns the nth of the runs that the request asks of a shard.
func (q *Request) run(parsed *jobstate.Parsed, index, n int) window.Run {
	if q.Plan != nil {
		return q.Plan.Run(index, n)
	}
	parts := q.parts(index, parsed.Spec.Shards)
	fire, part := n/len(parts), parts[n%len(parts)]
	layout := cmp.Or(q.Layout, &jobstate.Layout{Shards: parsed.Spec.Shards, ShardParams: parsed.Spec.ShardParams, Generation: parsed.Generation})
	run := window.Run{
		Window: window.Window{Since: q.Since, At: q.Fires[fire]}, Generation: layout.Generation, Shard: part,
		Inputs: layout.Inputs(part),
	}
	run.Param, run.Direct = q.Param, q.Direct || q.Cause == job.Triggered
	if since, own := q.Windows[part]; fire > 0 {
		run.Since = q.Fires[fire-1]
	} else if own {
		run.Since = since
	}
	return run
}

// Left calls each for the runs that the request still asks of a shard, with the shard
// number that they get and the first and last of their times.
func (q *Request) Left(index, shards int, at Cursor, each func(shard int, first, last time.Time)) {
	made, all := q.Progress(index, shards, at)
	if made == all {
		return
	}
	if q.Plan != nil {
		q.Plan.Left(index, made, func(shard int, r window.Range) { each(shard, r.Window(0).At, r.Until) })
		return
	}
	parts := q.parts(index, shards)
	for i, part := range parts {
		// All parts run for one scheduled time before any runs for the next.
		if fire := (made + len(parts) - 1 - i) / len(parts); fire < len(q.Fires) {
			each(part, q.Fires[fire], q.Fires[len(q.Fires)-1])
		}
	}
}

// Requests are one job's, in the order in which they were stored.
type Requests []*Request

// With returns a copy in which the request with this ID is q, or is gone if q is nil.
func (qs Requests) With(id int64, q *Request) Requests {
	qs = slices.DeleteFunc(slices.Clone(qs), func(other *Request) bool { return other.ID == id })
	if q == nil {
		return qs
	}
	at, _ := slices.BinarySearchFunc(qs, Cursor{Revision: q.Revision, ID: q.ID}, (*Request).compare)
	return slices.Insert(qs, at, q)
}

// Find returns the request with an ID, or nil.
func (qs Requests) Find(id int64) *Request {
	if i := slices.IndexFunc(qs, func(q *Request) bool { return q.ID == id }); i >= 0 {
		return qs[i]
	}
	return nil
}

// Next returns the first request that a shard has yet to make a run of, or nil,
// and how many it has made.
func (qs Requests) Next(generation int64, index, shards int, at Cursor) (_ *Request, made int) {
	first, _ := slices.BinarySearchFunc(qs, at, (*Request).compare)
	for _, q := range qs[first:] {
		if made, all := q.Progress(index, shards, at); made < all && q.Generation == generation {
			return q, made
		}
	}
	return nil, 0
}

// Await reports whether a shard has a requested run in progress or still to make.
func (qs Requests) Await(generation int64, index, shards int, r *Record) bool {
	q, _ := qs.Next(generation, index, shards, r.Served)
	return q != nil || r.Requested != nil
}

// NotInFuture returns a copy of a trigger whose time is in the future, moved to the present. Until that
// time it would block all later requests. It returns nil for any other request. The copy may replace the
// trigger only if no shard has begun it.
func (q *Request) NotInFuture(now time.Time) *Request {
	if q.Cause != job.Triggered || len(q.Fires) != 1 || !jobstate.InFuture(q.Fires[0], now) {
		return nil
	}
	moved := *q
	moved.Since = jobstate.TriggerTime(now)
	moved.Fires = []time.Time{moved.Since}
	return &moved
}
