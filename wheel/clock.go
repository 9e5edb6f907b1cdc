package wheel

import (
	"math"
	"time"
)

// An instant is a count of monotonic nanoseconds since a clock's origin. It is
// never negative.
type instant int64

// never is where sums saturate, some 292 years after the origin.
const never instant = math.MaxInt64

// add saturates at never, and takes a negative d as zero.
func (i instant) add(d time.Duration) instant {
	return i + min(instant(max(d, 0)), never-i)
}

// tickOverhang is how far a tick reaches past a whole multiple of the tick on
// the wall clock. time.Now reads the wall and monotonic clocks a moment apart,
// so without it half of all round deadlines would slip into the next tick.
const tickOverhang = 50 * time.Microsecond

// clock turns delays and deadlines into instants.
type clock struct {
	origin time.Time
}

// newClock aligns ticks so that a round wall-clock deadline comes at the end
// of one, where it has no later timer to wait for.
func newClock(now time.Time, tick time.Duration) clock {
	tickEnd := now.Truncate(tick).Add(min(tickOverhang, tick/16))
	if tickEnd.After(now) {
		tickEnd = tickEnd.Add(-tick)
	}
	// Truncate dropped the monotonic reading; adding the difference to now restores it. The bound
	// keeps an absurd tick from using up the range of instants.
	return clock{origin: now.Add(max(tickEnd.Sub(now), -24*time.Hour))}
}

func (c clock) now() instant {
	return instant(time.Since(c.origin))
}

func (c clock) after(d time.Duration) instant {
	return c.now().add(d)
}

func (c clock) at(deadline time.Time) instant {
	if !hasMonotonic(deadline) {
		// The wall clock may have jumped since the origin was read.
		return c.after(time.Until(deadline))
	}
	return instant(max(deadline.Sub(c.origin), 0))
}

func hasMonotonic(t time.Time) bool {
	return t != t.Round(0) // unlike Equal, this sees the reading that Round strips
}
