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

// chooseNext sets the pending run to the next one that the job's schedule has.
func (s *Shard) chooseNext(parsed *jobstate.Parsed) {
	r := &s.record
	if r.Pinned() {
		return
	}
	next := parsed.FireAfter(r.handledUntil())
	// A run that was due before an edit is kept, since the old schedule called for it.
	if _, paused := parsed.PauseAt(r.Next); !paused && !r.Next.IsZero() && !r.Next.After(parsed.LastEdit()) {
		next = r.Next
	}
	next = timeutil.Earliest(next, parsed.Cut)
	if r.Fresh && !next.IsZero() && (r.Since.IsZero() || !next.After(r.Since)) {
		r.Since = parsed.Beginning(next)
	}
	if r.atCut(parsed.Cut) {
		next = time.Time{}
	}
	s.setNext(parsed, next)
}

func (s *Shard) setNext(parsed *jobstate.Parsed, next time.Time) {
	r := &s.record
	if next.Equal(r.Next) {
		return
	}
	s.dropRun()
	r.Next = next
	if first := parsed.Times().Next(r.Since); (next.After(first) && !first.IsZero() || r.Since.Before(parsed.LastEdit())) && !parsed.Delayed() {
		r.Folded = parsed.CountBetween(r.Since, next.Add(-jobstate.Resolution))
	}
	// A backfill may have used this time's ID for a window of one period, so another window needs another
	// ID.
	r.Qualified = !next.IsZero() && !next.After(parsed.Backfilled) && parsed.Irregular(window.Window{Since: r.Since, At: next})
}

// dropRun forgets the pending run, and all that the shard knew of it.
func (s *Shard) dropRun() {
	var next Pending
	if r := &s.record; r.Carried {
		next.Suspicion, next.Builds = r.Suspicion, r.Builds
	}
	s.record.Pending, s.latenessChecked, s.queued = next, time.Time{}, false
}

// catchUp applies MaxLateness and the catch-up policy to a run that is due. The
// time is the shard's own: the wall clock less its jitter.
func (s *Shard) catchUp(parsed *jobstate.Parsed, now time.Time) {
	r := &s.record
	if limit := parsed.Spec.MaxLateness; limit > 0 && now.Sub(r.Next) > limit {
		// Scheduled times that will be too late by the time this is stored go with it.
		s.skip(parsed, now.Add(s.lag.allowance()-limit-1), reasonStale)
	}
	if !s.maySkip(parsed) || r.ExemptFromCatchUp || s.queued || r.Next.After(now) || parsed.Spec.CatchUp == job.CatchUpAll {
		return
	}
	if parsed.Spec.CatchUp == job.CatchUpNone && now.Sub(r.Next) > grace(parsed, r.Next)+s.lag.allowance() {
		s.skip(parsed, now, reasonMissed)
		return
	}
	if last := parsed.FireBy(timeutil.Earliest(now, parsed.Cut)); last.After(r.Next) {
		r.After = last.Add(-jobstate.Resolution)
		s.setNext(parsed, last)
		// Otherwise, if a write takes longer than the period, the shard would fold runs for ever and start
		// none.
		r.ExemptFromCatchUp = parsed.Spec.CatchUp == job.CatchUpOnce
	}
}

// grace is how late a scheduled time may be before CatchUpNone counts it as missed.
func grace(parsed *jobstate.Parsed, fire time.Time) time.Duration {
	const least, most = time.Second, 5 * time.Second
	following := parsed.Times().Next(fire)
	if following.IsZero() {
		return most
	}
	return min(max(following.Sub(fire)/2, least), most)
}

// maySkip reports whether the pending run may be skipped or folded.
func (s *Shard) maySkip(parsed *jobstate.Parsed) bool {
	r := &s.record
	return !r.Next.IsZero() && !r.Pinned() && !r.Next.Equal(parsed.Cut)
}

// skip passes over the pending run and all scheduled times up to the given time. Since stays,
// so they fall into the next run's window.
func (s *Shard) skip(parsed *jobstate.Parsed, through time.Time, reason string) {
	if !s.maySkip(parsed) {
		return
	}
	r := &s.record
	if !parsed.Cut.IsZero() {
		through = timeutil.Earliest(through, parsed.Cut.Add(-1))
	}
	last, fires := r.Next, 1
	if fire := parsed.FireBy(through); fire.After(last) {
		last, fires = fire, 1+parsed.CountBetween(timeutil.Latest(last, parsed.Edited), fire)
	}
	r.Skips++
	s.history = append(s.history, HistoryEntry{
		Attempt: Attempt{Outcome: job.Missed, Error: reason},
		Shard:   s.index, Shards: parsed.Spec.Shards,
		Since: r.Next.Add(-jobstate.Resolution), ScheduledAt: last, Fires: fires, Seq: r.Skips,
		Generation: parsed.Generation, Node: s.node,
	})
	r.After = through
	s.dropRun()
	s.chooseNext(parsed)
}
