package scheduler

import (
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/timeutil"
	"github.com/rota/rota/job"
)

// Ended tells the shard that the handler of its run has returned.
func (s *Shard) Ended(rules *jobstate.Parsed, now time.Time, ending failover.Ending) job.Outcome {
	rules = rules.ForShard(s.index)
	r, started, outOfTime := &s.record, s.active.started, s.active.pastResizeDeadline(now)
	s.active, s.dirty = active{}, true
	attempt := Attempt{
		Outcome: r.Outcome(&rules.Spec, ending),
		Started: started.Truncate(time.Microsecond),
		Took:    max(0, now.Sub(started)),
		Error:   ending.Text(),
	}
	var retryAt time.Time
	switch {
	case attempt.Outcome == job.Interrupted && rules.Spec.AtMostOnce && !ending.Yielded():
		attempt.Outcome = job.Lost
	case attempt.Outcome == job.Interrupted && ending.Yielded() && ending.Cause == nil && outOfTime && rules.ResizeInProgress():
		attempt.Outcome, attempt.Error = job.Lost, reasonResized
	case attempt.Outcome == job.Retrying:
		retryAt = r.RetryAt(&rules.Spec, now, rules.Scatter(s.index, now.UnixNano()))
		if overrun := s.overrunAt(rules, started); !overrun.IsZero() && !retryAt.Before(overrun) {
			attempt.Outcome = job.Failed
		}
	}

	r.refundTry()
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
		s.close(rules, now, attempt, ending.Result)
		if scheduled {
			s.skipOverrun(rules, now, attempt.Took)
		}
	}
	return attempt.Outcome
}

// skipOverrun applies CatchUpNone to the fires that the closed run sat on. A
// short run that merely started late has not overrun.
func (s *Shard) skipOverrun(rules *jobstate.Parsed, now time.Time, took time.Duration) {
	r := &s.record
	if rules.Spec.CatchUp != job.CatchUpNone || rules.Spec.CancelOverrun || took < r.Next.Sub(r.Since) {
		return
	}
	if now = now.Add(-rules.Jitter(s.index)); !r.Next.After(now) {
		s.skip(rules, now, reasonOverrun)
	}
}

// overrunAt returns when CancelOverrun ends an attempt that began at the given
// time, or zero. Even a late attempt gets until the next fire.
func (s *Shard) overrunAt(rules *jobstate.Parsed, started time.Time) time.Time {
	if !rules.Spec.CancelOverrun || rules.Delayed() || s.record.Requested != nil {
		return time.Time{}
	}
	jitter := rules.Jitter(s.index)
	fire := rules.FireAfter(timeutil.Latest(s.record.Next, started.Add(-jitter)))
	if fire.IsZero() {
		return fire
	}
	return fire.Add(jitter)
}
