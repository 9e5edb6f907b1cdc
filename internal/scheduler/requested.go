package scheduler

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/rota/rota/job"
)

// RequestedRun is the part of a Pending run that was requested, not scheduled. It holds
// all that the run needs, as a new owner may not have seen the request. It is immutable.
type RequestedRun struct {
	Cause job.Cause `json:"cause"`
	// Cursor becomes the record's Served once the run has closed.
	Cursor Cursor    `json:"place"`
	Since  time.Time `json:"since"`

	Shard      int    `json:"shard"`
	Shards     int    `json:"shards"`
	ShardParam string `json:"shardParam,omitempty"`
	Param      string `json:"param,omitempty"`
	// Of is the generation that those come from, if it is not the present one.
	Of int64 `json:"of,omitempty"`
	// FixesFailure means that a run for this time has failed before. Direct is as in Request.
	FixesFailure bool `json:"mends,omitempty"`
	Direct       bool `json:"direct,omitempty"`
	// Partial marks a trigger of some shards, which no follow-up can follow.
	Partial bool `json:"partial,omitempty"`

	// Deferred is the scheduled run, which waits until this one has closed.
	Deferred Pending `json:"aside,omitzero"`
}

// takeRequested makes the next requested run the pending one, if it is due. It returns when to look again,
// or zero.
//
// When both are due they take turns, so that neither a long backfill nor a job
// that is always behind starves the other.
func (s *Shard) takeRequested(env *Env) (wake time.Time) {
	parsed, r := env.Job, &s.record
	if len(env.Requests) == 0 || r.Pinned() || !env.MayStart {
		return time.Time{}
	}
	q, made := env.Requests.Next(parsed.Generation, s.index, parsed.Spec.Shards, r.Served)
	if q == nil || parsed.Halts(q.Cause) {
		return time.Time{}
	}
	run := q.run(parsed, s.index, made)
	if env.Now.Before(run.At) {
		return run.At
	}
	if s.lastWasRequested && !r.Next.IsZero() && !parsed.Halts(job.Scheduled) && !env.Now.Before(r.Next.Add(parsed.Jitter(s.index))) {
		return time.Time{}
	}

	requestedRun := &RequestedRun{
		Cause: q.Cause, Cursor: Cursor{q.Revision, q.ID, made + 1}, Since: run.Since, Shard: run.Shard, Shards: run.Shards,
		ShardParam: run.ShardParam, Param: *cmp.Or(run.Param, &parsed.Spec.Param), Direct: run.Direct,
		Partial:      q.Cause == job.Triggered && len(q.Only) > 0,
		FixesFailure: q.Cause == job.Rerun && q.Plan != nil || slices.ContainsFunc(q.FailedBefore, run.At.Equal),
		Deferred:     Pending{Next: r.Next, Folded: r.Folded, Qualified: r.Qualified, ExemptFromCatchUp: r.ExemptFromCatchUp || s.queued},
	}
	if run.Generation != parsed.Generation {
		requestedRun.Of = run.Generation
	}
	s.dropRun()
	r.Next, r.Qualified, r.Requested, s.requestedUnstored = run.At, run.Qualified, requestedRun, true
	return time.Time{}
}

// withdrawRequested lets go of a requested run whose first write was refused. The
// change that refused it may have been a cancel or a pause.
func (s *Shard) withdrawRequested() {
	if r := &s.record; s.requestedUnstored {
		deferred := r.Requested.Deferred
		s.dropRun()
		r.Pending, r.State, s.requestedUnstored = deferred, Held, false
	}
}

// endRequested brings back the scheduled run. The shard's windows have not moved.
func (s *Shard) endRequested() {
	r, requestedRun := &s.record, s.record.Requested
	s.dropRun()
	r.Pending, r.Served, s.lastWasRequested = requestedRun.Deferred, requestedRun.Cursor, true
}

// cause says why the pending run is made.
func (r *Record) cause() job.Cause {
	if r.Requested == nil {
		return job.Scheduled
	}
	return r.Requested.Cause
}

// mustRelease reports whether the shard must have no owner. A resize lets it serve
// the requests that it has; no more are stored until the resize has ended.
func (s *Shard) mustRelease(env *Env) bool {
	parsed, r := env.Job, &s.record
	return parsed.Deleting || parsed.ResizeInProgress() && (parsed.Cut.IsZero() || r.atCut(parsed.Cut)) &&
		!env.Requests.Await(parsed.Generation, s.index, parsed.Spec.Shards, r)
}

// Restored tells a broadcast's shard that etcd's revision has gone back, and which requests etcd now has.
// Its record is in memory, so its cursor would otherwise stay ahead of all new requests.
func (s *Shard) Restored(requests Requests) {
	r := &s.record
	r.Served = requests.cursorAfterRestore(r.Served)
	if r.Requested != nil {
		requestedRun := *r.Requested
		requestedRun.Cursor = requests.cursorAfterRestore(requestedRun.Cursor)
		r.Requested = &requestedRun
	}
}

// cursorAfterRestore finds a cursor's request again by its ID, which is a time.
func (qs Requests) cursorAfterRestore(old Cursor) (cursor Cursor) {
	for _, q := range qs {
		switch {
		case q.ID == old.ID:
			return Cursor{q.Revision, q.ID, old.Runs}
		case q.ID < old.ID:
			cursor = Cursor{q.Revision, q.ID, math.MaxInt}
		}
	}
	return cursor
}
