package failover

import (
	"time"
)

// A run that yields to a resize starts again in the old layout, since no other can finish its
// window. One that never ends by itself, such as a stream, would hold the resize up for ever.
// So it gets a last turn. If it yields when asked at the end of that, it is recorded as lost
// and its window stays open.

const (
	// minLastTurn is the last turn of a job that fires more often than this.
	minLastTurn = 5 * time.Second
	// unscheduledLastTurn is that of a job with no fires to come.
	unscheduledLastTurn = 10 * time.Minute

	reasonResized = "it yielded to a resize, and did not finish in the old layout in time"
)

// timeLastTurn sets when the running handler's last turn ends, or clears that.
func (s *Shard) timeLastTurn(env *Env) {
	switch a := &s.active; {
	case !env.Rules.resizeUnderWay():
		a.lastTurnEnds = time.Time{}
	case !a.lastTurnEnds.IsZero():
	case s.record.Last.Error == reasonResized:
		a.lastTurnEnds = env.Now // Or a shard that is behind would take a turn for each fire.
	default:
		a.lastTurnEnds = env.Now.Add(env.Rules.lastTurn(env.Now))
	}
}

// lastTurn is at least one period, so a run that fits its schedule is never given up.
func (r *Rules) lastTurn(now time.Time) time.Duration {
	first := r.times.Next(now)
	if first.IsZero() {
		return unscheduledLastTurn
	}
	return max(minLastTurn, first.Sub(now), r.times.Next(first).Sub(first))
}

func (a *active) lastTurnOver(now time.Time) bool {
	return !a.lastTurnEnds.IsZero() && !now.Before(a.lastTurnEnds)
}
