package scheduler

import (
	"time"

	"github.com/rota/rota/internal/jobstate"
)

// A run that yields to a resize starts again in the old layout, since no other can finish its window. One
// that never ends by itself, such as a stream, would block the resize for ever. So this last attempt has a
// deadline, when it is asked to yield again. If it does, it is recorded as lost and its window stays open.

const (
	// minLastAttemptTime is for a job whose period is shorter than this.
	minLastAttemptTime = 5 * time.Second
	// unscheduledLastAttemptTime is for a job with no scheduled times to come.
	unscheduledLastAttemptTime = 10 * time.Minute

	reasonResized = "it yielded to a resize, and did not finish in the old layout in time"
)

// setResizeDeadline sets or clears the running handler's deadline.
func (s *Shard) setResizeDeadline(env *Env) {
	switch a := &s.active; {
	case !env.Job.ResizeInProgress():
		a.resizeDeadline = time.Time{}
	case !a.resizeDeadline.IsZero():
	case s.record.Last.Error == reasonResized:
		a.resizeDeadline = env.Now // Otherwise a shard that is behind would use the whole time for each run.
	default:
		a.resizeDeadline = env.Now.Add(lastAttemptTime(env.Job, env.Now))
	}
}

// lastAttemptTime is at least one period, so a run that fits its schedule is never given up.
func lastAttemptTime(r *jobstate.Parsed, now time.Time) time.Duration {
	first := r.Times().Next(now)
	if first.IsZero() {
		return unscheduledLastAttemptTime
	}
	return max(minLastAttemptTime, first.Sub(now), r.Times().Next(first).Sub(first))
}

func (a *active) pastResizeDeadline(now time.Time) bool {
	return !a.resizeDeadline.IsZero() && !now.Before(a.resizeDeadline)
}
