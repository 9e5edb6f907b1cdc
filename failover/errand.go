package failover

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/rota/rota/job"
)

// Errand is the part of a Pending run that was requested, not scheduled. It holds
// all that the run needs, as a new owner may not have seen the request. It is immutable.
type Errand struct {
	Cause job.Cause `json:"cause"`
	// Place is where the shard stands once the run has closed.
	Place Place     `json:"place"`
	Since time.Time `json:"since"`

	Shard      int    `json:"shard"`
	Shards     int    `json:"shards"`
	ShardParam string `json:"shardParam,omitempty"`
	Param      string `json:"param,omitempty"`
	// Of is the generation whose layout that is, if not the present one's.
	Of int64 `json:"of,omitempty"`
	// Mends and Direct are as in Request.
	Mends  bool `json:"mends,omitempty"`
	Direct bool `json:"direct,omitempty"`
	// Partial marks a trigger of some shards, which no follow-up can follow.
	Partial bool `json:"partial,omitempty"`

	// Aside is the scheduled run that gave way.
	Aside Pending `json:"aside,omitzero"`
}

// takeErrand names the next requested run in place of the scheduled one, if its
// turn has come. It returns when to look again, or zero.
//
// When both are due they take turns, so that neither a long backfill nor a job
// that is always behind starves the other.
func (s *Shard) takeErrand(env *Env) (wake time.Time) {
	rules, r := env.Rules, &s.record
	if len(env.Requests) == 0 || r.Pinned() || !env.MayStart {
		return time.Time{}
	}
	q, made := env.Requests.Next(rules.Generation, s.index, rules.Spec.Shards, r.Served)
	if q == nil || rules.halts(q.Cause) {
		return time.Time{}
	}
	run := q.run(rules, s.index, made)
	if env.Now.Before(run.At) {
		return run.At
	}
	if s.ranErrand && !r.Next.IsZero() && !rules.halts(job.Scheduled) && !env.Now.Before(r.Next.Add(rules.jitter(s.index))) {
		return time.Time{}
	}

	errand := &Errand{
		Cause: q.Cause, Place: Place{q.Revision, q.ID, made + 1}, Since: run.Since, Shard: run.Shard, Shards: run.Shards,
		ShardParam: run.ShardParam, Param: *cmp.Or(run.Param, &rules.Spec.Param), Direct: run.Direct,
		Partial: q.Cause == job.Triggered && len(q.Only) > 0,
		Mends:   q.Cause == job.Rerun && q.Plan != nil || slices.ContainsFunc(q.Mends, run.At.Equal),
		Aside:   Pending{Next: r.Next, Folded: r.Folded, Qualified: r.Qualified, Owed: r.Owed || s.queued},
	}
	if run.Generation != rules.Generation {
		errand.Of = run.Generation
	}
	s.dropRun()
	r.Next, r.Qualified, r.Errand, s.offered = run.At, run.Qualified, errand, true
	return time.Time{}
}

// withdrawErrand lets go of a requested run whose first write was refused. The
// change that refused it may have been a cancel or a pause.
func (s *Shard) withdrawErrand() {
	if r := &s.record; s.offered {
		aside := r.Errand.Aside
		s.dropRun()
		r.Pending, r.State, s.offered = aside, Held, false
	}
}

// endErrand brings back the scheduled run. The shard's windows have not moved.
func (s *Shard) endErrand() {
	r, errand := &s.record, s.record.Errand
	s.dropRun()
	r.Pending, r.Served, s.ranErrand = errand.Aside, errand.Place, true
}

// cause says why the named run is made.
func (r *Record) cause() job.Cause {
	if r.Errand == nil {
		return job.Scheduled
	}
	return r.Errand.Cause
}

// vacates reports whether the shard must have no owner. A resize lets it serve
// the requests that it has; no more are stored until the resize has ended.
func (s *Shard) vacates(env *Env) bool {
	rules, r := env.Rules, &s.record
	return rules.Deleting || rules.resizeUnderWay() && (rules.Cut.IsZero() || rules.atCut(r)) &&
		!env.Requests.Await(rules.Generation, s.index, rules.Spec.Shards, r)
}

// Restored tells a broadcast's shard that etcd's revision has gone back, and which requests etcd
// now has. Its record is in memory, so its place would otherwise stay ahead of all new requests.
func (s *Shard) Restored(requests Requests) {
	r := &s.record
	r.Served = requests.placeAfterRestore(r.Served)
	if r.Errand != nil {
		errand := *r.Errand
		errand.Place = requests.placeAfterRestore(errand.Place)
		r.Errand = &errand
	}
}

// placeAfterRestore finds a place again by its request's ID, which is a time.
func (qs Requests) placeAfterRestore(old Place) (place Place) {
	for _, q := range qs {
		switch {
		case q.ID == old.ID:
			return Place{q.Revision, q.ID, old.Runs}
		case q.ID < old.ID:
			place = Place{q.Revision, q.ID, math.MaxInt}
		}
	}
	return place
}
