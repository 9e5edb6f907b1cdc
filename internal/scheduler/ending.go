package scheduler

import (
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/timeutil"
	"github.com/rota/rota/job"
)

// Ended tells the shard that the handler of its run has returned.
func (s *Shard) Ended(parsed *jobstate.Parsed, now time.Time, ending failover.Ending) job.Outcome {
	parsed = parsed.ForShard(s.index)
	r, started, outOfTime := &s.record, s.active.started, s.active.pastResizeDeadline(now)
	s.active, s.dirty = active{}, true
	attempt := Attempt{
		Outcome: r.Outcome(&parsed.Spec, ending),
		Started: started.Truncate(time.Microsecond),
		Took:    max(0, now.Sub(started)),
		Error:   ending.Text(),
	}
	var retryAt time.Time
	switch {
	case attempt.Outcome == job.Interrupted && parsed.Spec.AtMostOnce && !ending.Yielded():
		attempt.Outcome = job.Lost
	case attempt.Outcome == job.Interrupted && ending.Yielded() && ending.Cause == nil && outOfTime && parsed.ResizeInProgress():
		attempt.Outcome, attempt.Error = job.Lost, reasonResized
	case attempt.Outcome == job.Retrying:
		retryAt = r.RetryAt(&parsed.Spec, now, parsed.Scatter(s.index, now.UnixNano()))
		if overrun := s.overrunAt(parsed, started); !overrun.IsZero() && !retryAt.Before(overrun) {
			attempt.Outcome = job.Failed
		}
	}

	r.refundBuildTry()
	r.Last, r.State, r.Started = attempt, Held, time.Time{}
	r.Returned(ending, attempt.Outcome)
	if !r.Suspect() {
		r.Builds = ""
	}
	switch attempt.Outcome {
	case job.Interrupted:
	case job.Retrying:
		r.NotBefore = retryAt
	default:
		scheduled := r.Requested == nil
		s.close(parsed, now, attempt, ending.Result)
		if scheduled {
			s.skipOverrun(parsed, now, attempt.Took)
		}
	}
	return attempt.Outcome
}

// skipOverrun applies CatchUpNone to the scheduled times that passed while the closed run was running. A
// short run that only started late has not overrun.
func (s *Shard) skipOverrun(parsed *jobstate.Parsed, now time.Time, took time.Duration) {
	r := &s.record
	if parsed.Spec.CatchUp != job.CatchUpNone || parsed.Spec.CancelOverrun || took < r.Next.Sub(r.Since) {
		return
	}
	now = now.Add(-parsed.Jitter(s.index))
	if !r.Next.After(now) {
		s.skip(parsed, now, reasonOverrun)
	}
}

// overrunAt returns when CancelOverrun ends an attempt that began at the given
// time, or zero. Even a late attempt gets until the next scheduled time.
func (s *Shard) overrunAt(parsed *jobstate.Parsed, started time.Time) time.Time {
	if !parsed.Spec.CancelOverrun || parsed.Delayed() || s.record.Requested != nil {
		return time.Time{}
	}
	jitter := parsed.Jitter(s.index)
	fire := parsed.FireAfter(timeutil.Latest(s.record.Next, started.Add(-jitter)))
	if fire.IsZero() {
		return fire
	}
	return fire.Add(jitter)
}
