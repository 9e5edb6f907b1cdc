package failover

import (
	"time"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

// Reasons for a skip.
const (
	reasonOverrun = "the previous run was still going"
	reasonMissed  = "missed, and the catch-up policy is none"
	reasonStale   = "later than the maximum lateness"
)

// name makes the record name the run that the rules call for next.
func (s *Shard) name(rules *Rules) {
	r := &s.record
	if r.Pinned() {
		return
	}
	next := rules.FireAfter(r.cursor())
	// A fire that fell due before an edit was owed under the old schedule.
	if _, paused := rules.PauseAt(r.Next); !paused && !r.Next.IsZero() && !r.Next.After(rules.LastEdit()) {
		next = r.Next
	}
	if next = earliest(next, rules.Cut); r.Fresh && !next.IsZero() && (r.Since.IsZero() || !next.After(r.Since)) {
		r.Since = rules.Beginning(next)
	}
	if rules.atCut(r) {
		next = time.Time{}
	}
	s.setNext(rules, next)
}

func (s *Shard) setNext(rules *Rules, next time.Time) {
	r := &s.record
	if next.Equal(r.Next) {
		return
	}
	s.dropRun()
	r.Next = next
	if first := rules.times.Next(r.Since); (next.After(first) && !first.IsZero() || r.Since.Before(rules.LastEdit())) && !rules.Delayed() {
		r.Folded = rules.count(r.Since, next.Add(-tick))
	}
	// The backfill used this time's ID for one period.
	r.Qualified = !next.IsZero() && !next.After(rules.Backfilled) && rules.Irregular(scheduler.Window{Since: r.Since, At: next})
}

// dropRun forgets the named run, and all that the shard knew of it.
func (s *Shard) dropRun() {
	var next Pending
	if r := &s.record; r.Carried {
		next.Suspicion, next.Builds = r.Suspicion, r.Builds
	}
	s.record.Pending, s.judged, s.queued = next, time.Time{}, false
}

// catchUp applies MaxLateness and the catch-up policy to a run that is due. The
// time is the shard's own: the wall clock less its jitter.
func (s *Shard) catchUp(rules *Rules, now time.Time) {
	r := &s.record
	if limit := rules.Spec.MaxLateness; limit > 0 && now.Sub(r.Next) > limit {
		// Fires that will be too late by the time this is stored go with it.
		s.skip(rules, now.Add(s.lag.allowance()-limit-1), reasonStale)
	}
	if !s.negotiable(rules) || r.Owed || s.queued || r.Next.After(now) || rules.Spec.CatchUp == job.CatchUpAll {
		return
	}
	if rules.Spec.CatchUp == job.CatchUpNone && now.Sub(r.Next) > grace(rules, r.Next)+s.lag.allowance() {
		s.skip(rules, now, reasonMissed)
		return
	}
	if last := rules.FireBy(earliest(now, rules.Cut)); last.After(r.Next) {
		r.After = last.Add(-tick)
		s.setNext(rules, last)
		// Otherwise a write slower than the period would fold again for ever.
		r.Owed = rules.Spec.CatchUp == job.CatchUpOnce
	}
}

// grace is how late a fire may be before CatchUpNone counts it as missed.
func grace(rules *Rules, fire time.Time) time.Duration {
	const least, most = time.Second, 5 * time.Second
	following := rules.times.Next(fire)
	if following.IsZero() {
		return most
	}
	return min(max(following.Sub(fire)/2, least), most)
}

// negotiable reports whether the named run may be skipped or folded.
func (s *Shard) negotiable(rules *Rules) bool {
	r := &s.record
	return !r.Next.IsZero() && !r.Pinned() && !r.Next.Equal(rules.Cut)
}

// skip passes over the named run and all fires up to the given time. Since stays,
// so they fall into the next run's window.
func (s *Shard) skip(rules *Rules, through time.Time, reason string) {
	if !s.negotiable(rules) {
		return
	}
	r := &s.record
	if !rules.Cut.IsZero() {
		through = earliest(through, rules.Cut.Add(-1))
	}
	last, fires := r.Next, 1
	if fire := rules.FireBy(through); fire.After(last) {
		last, fires = fire, 1+rules.count(latest(last, rules.Edited), fire)
	}
	r.Skips++
	s.notes = append(s.notes, Note{
		Attempt: Attempt{Outcome: Skipped, Error: reason},
		Shard:   s.index, Shards: rules.Spec.Shards,
		Since: r.Next.Add(-tick), ScheduledAt: last, Fires: fires, Seq: r.Skips,
		Generation: rules.Generation, Node: s.node,
	})
	r.After = through
	s.dropRun()
	s.name(rules)
}
