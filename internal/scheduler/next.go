package scheduler

import (
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/timeutil"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

// Reasons for a skip.
const (
	reasonOverrun = "the previous run was still going"
	reasonMissed  = "missed, and the catch-up policy is none"
	reasonStale   = "later than the maximum lateness"
)

// chooseNext makes the record name the run that the rules call for next.
func (s *Shard) chooseNext(rules *jobstate.Parsed) {
	r := &s.record
	if r.Pinned() {
		return
	}
	next := rules.FireAfter(r.handledUntil())
	// A fire that fell due before an edit was owed under the old schedule.
	if _, paused := rules.PauseAt(r.Next); !paused && !r.Next.IsZero() && !r.Next.After(rules.LastEdit()) {
		next = r.Next
	}
	if next = timeutil.Earliest(next, rules.Cut); r.Fresh && !next.IsZero() && (r.Since.IsZero() || !next.After(r.Since)) {
		r.Since = rules.Beginning(next)
	}
	if r.atCut(rules.Cut) {
		next = time.Time{}
	}
	s.setNext(rules, next)
}

func (s *Shard) setNext(rules *jobstate.Parsed, next time.Time) {
	r := &s.record
	if next.Equal(r.Next) {
		return
	}
	s.dropRun()
	r.Next = next
	if first := rules.Times().Next(r.Since); (next.After(first) && !first.IsZero() || r.Since.Before(rules.LastEdit())) && !rules.Delayed() {
		r.Folded = rules.CountBetween(r.Since, next.Add(-jobstate.Resolution))
	}
	// The backfill used this time's ID for one period.
	r.Qualified = !next.IsZero() && !next.After(rules.Backfilled) && rules.Irregular(window.Window{Since: r.Since, At: next})
}

// dropRun forgets the named run, and all that the shard knew of it.
func (s *Shard) dropRun() {
	var next Pending
	if r := &s.record; r.Carried {
		next.Suspicion, next.Builds = r.Suspicion, r.Builds
	}
	s.record.Pending, s.latenessChecked, s.queued = next, time.Time{}, false
}

// catchUp applies MaxLateness and the catch-up policy to a run that is due. The
// time is the shard's own: the wall clock less its jitter.
func (s *Shard) catchUp(rules *jobstate.Parsed, now time.Time) {
	r := &s.record
	if limit := rules.Spec.MaxLateness; limit > 0 && now.Sub(r.Next) > limit {
		// Fires that will be too late by the time this is stored go with it.
		s.skip(rules, now.Add(s.lag.allowance()-limit-1), reasonStale)
	}
	if !s.maySkip(rules) || r.ExemptFromCatchUp || s.queued || r.Next.After(now) || rules.Spec.CatchUp == job.CatchUpAll {
		return
	}
	if rules.Spec.CatchUp == job.CatchUpNone && now.Sub(r.Next) > grace(rules, r.Next)+s.lag.allowance() {
		s.skip(rules, now, reasonMissed)
		return
	}
	if last := rules.FireBy(timeutil.Earliest(now, rules.Cut)); last.After(r.Next) {
		r.After = last.Add(-jobstate.Resolution)
		s.setNext(rules, last)
		// Otherwise a write slower than the period would fold again for ever.
		r.ExemptFromCatchUp = rules.Spec.CatchUp == job.CatchUpOnce
	}
}

// grace is how late a fire may be before CatchUpNone counts it as missed.
func grace(rules *jobstate.Parsed, fire time.Time) time.Duration {
	const least, most = time.Second, 5 * time.Second
	following := rules.Times().Next(fire)
	if following.IsZero() {
		return most
	}
	return min(max(following.Sub(fire)/2, least), most)
}

// maySkip reports whether the named run may be skipped or folded.
func (s *Shard) maySkip(rules *jobstate.Parsed) bool {
	r := &s.record
	return !r.Next.IsZero() && !r.Pinned() && !r.Next.Equal(rules.Cut)
}

// skip passes over the named run and all fires up to the given time. Since stays,
// so they fall into the next run's window.
func (s *Shard) skip(rules *jobstate.Parsed, through time.Time, reason string) {
	if !s.maySkip(rules) {
		return
	}
	r := &s.record
	if !rules.Cut.IsZero() {
		through = timeutil.Earliest(through, rules.Cut.Add(-1))
	}
	last, fires := r.Next, 1
	if fire := rules.FireBy(through); fire.After(last) {
		last, fires = fire, 1+rules.CountBetween(timeutil.Latest(last, rules.Edited), fire)
	}
	r.Skips++
	s.history = append(s.history, HistoryEntry{
		Attempt: Attempt{Outcome: job.Missed, Error: reason},
		Shard:   s.index, Shards: rules.Spec.Shards,
		Since: r.Next.Add(-jobstate.Resolution), ScheduledAt: last, Fires: fires, Seq: r.Skips,
		Generation: rules.Generation, Node: s.node,
	})
	r.After = through
	s.dropRun()
	s.chooseNext(rules)
}
