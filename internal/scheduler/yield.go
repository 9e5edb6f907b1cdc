package scheduler

import (
	"time"

	"github.com/rota/rota/internal/jobstate"
)

// A run that yields to a resize starts again in the old layout, since no other can finish its
// window. One that never ends by itself, such as a stream, would hold the resize up for ever.
// So it gets a last turn. If it yields when asked at the end of that, it is recorded as lost
// and its window stays open.

const (
	// minLastAttemptTime is the last turn of a job that fires more often than this.
	minLastAttemptTime = 5 * time.Second
	// unscheduledLastAttemptTime is that of a job with no fires to come.
	unscheduledLastAttemptTime = 10 * time.Minute

	reasonResized = "it yielded to a resize, and did not finish in the old layout in time"
)

// setResizeDeadline sets when the running handler's last turn ends, or clears that.
func (s *Shard) setResizeDeadline(env *Env) {
	switch a := &s.active; {
	case !env.Job.ResizeInProgress():
		a.resizeDeadline = time.Time{}
	case !a.resizeDeadline.IsZero():
	case s.record.Last.Error == reasonResized:
		a.resizeDeadline = env.Now // Or a shard that is behind would take a turn for each fire.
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
