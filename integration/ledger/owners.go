package ledger

import (
	"slices"
	"time"
)

// checkOverlap is P1: two handlers of a shard run at once only if the former
// owner was frozen, and gives up as soon as it wakes, or had its lease revoked.
func (c *checker) checkOverlap(s *shard) {
	var running []*Attempt
	for _, a := range s.started {
		running = slices.DeleteFunc(running, func(b *Attempt) bool { return c.endedBy(b, a.Start) })
		for _, b := range running {
			former, successor := b, a
			if a.Token < b.Token {
				former, successor = a, b
			}
			excused := a.Process != b.Process && (c.frozenAtTakeover(former, successor.Start) || c.revoked(a.Start))
			if !excused && !c.endedBy(a, b.Start) {
				c.fail(OneOwner, a, "started while %s was going on %s", b.ID, b.Process)
			}
		}
		running = append(running, a)
	}
}

// endedBy reports whether the attempt had ended, or its process died, by then.
func (c *checker) endedBy(a *Attempt, by time.Time) bool {
	end := a.End
	if end.IsZero() {
		end = c.processHistory(a.Process).died
	}
	return !end.IsZero() && !end.After(by)
}

// frozenAtTakeover reports whether the attempt's process was frozen at the takeover,
// and the attempt did not carry on once it was awake.
func (c *checker) frozenAtTakeover(a *Attempt, takeover time.Time) bool {
	frozenAt := func(t time.Time) bool {
		return slices.ContainsFunc(c.processHistory(a.Process).freezes, func(f span) bool { return f.widen(0, noticeDelay).holds(t) })
	}
	return frozenAt(takeover) && (a.End.IsZero() || frozenAt(a.End))
}

// checkTokens is P4, and P1's check of the lease before each run.
func (c *checker) checkTokens(s *shard) {
	var newest *Attempt
	// takeovers holds the first attempt under each token that was the highest yet.
	var takeovers []*Attempt
	for _, a := range s.started {
		switch {
		case a.Token <= 0:
			c.fail(Fencing, a, "has no token")
		case newest == nil || a.Token > newest.Token:
			newest, takeovers = a, append(takeovers, a)
		case a.Token == newest.Token && a.Process != newest.Process:
			c.fail(Fencing, a, "has token %d, as %s had", a.Token, newest.Process)
		case a.Token < newest.Token && !c.frozenBeforeStart(a) && !c.revoked(a.Start):
			c.fail(Fencing, a, "started with token %d after %s had started with %d", a.Token, newest.Process, newest.Token)
		}
	}
	for _, a := range s.started {
		for _, save := range a.Saves {
			if slices.ContainsFunc(takeovers, func(b *Attempt) bool { return b.Token > a.Token && b.Start.Before(save.Began) }) {
				c.fail(Fencing, a, "saved a checkpoint after its successor had started")
			}
		}
	}
}

// frozenBeforeStart reports whether a freeze can have come between the node's check
// of its lease and the handler. That needs the run to have been due beforehand.
func (c *checker) frozenBeforeStart(a *Attempt) bool {
	const signalDelay = 100 * time.Millisecond
	due := a.Start.Add(-a.Lateness())
	return slices.ContainsFunc(c.processHistory(a.Process).freezes, func(f span) bool {
		return f.widen(0, noticeDelay).holds(a.Start) && due.Before(f.from.Add(signalDelay))
	})
}
