package failover

import "time"

// Guard is a node's own, pessimistic view of its lease. The zero Guard has lapsed.
type Guard struct{ until time.Time }

// Renewed returns the guard after etcd acknowledged a keep-alive that was sent
// at the given time. etcd restarted the TTL no earlier than that. The margin
// leaves handlers time to see their cancellation, and allows for clock drift.
func (g Guard) Renewed(sent time.Time, ttl time.Duration) Guard {
	margin := max(ttl/10, 500*time.Millisecond)
	if until := sent.Add(ttl - margin); until.After(g.until) {
		return Guard{until}
	}
	return g
}

// Left returns how long the lease is still sure to last, by the monotonic clock.
func (g Guard) Left(now time.Time) time.Duration { return g.until.Sub(now) }

// Holds reports whether running handlers may go on.
func (g Guard) Holds(now time.Time) bool { return now.Before(g.until) }

// AllowsStart is Holds, checked by the wall clock too. The monotonic clock stands still while a machine is
// suspended, so after the wall clock has jumped no run starts until a new keep-alive is acknowledged.
func (g Guard) AllowsStart(now time.Time) bool {
	return g.Holds(now) && now.UnixNano() < g.until.UnixNano()
}

// SkewWarning is how far two clocks may differ before that is reported.
const SkewWarning = time.Second

// SkewAllowance is how far a dead owner's clock is assumed to have been ahead. It is well above the skew
// at which a node stops taking work.
const SkewAllowance = 30 * time.Second
