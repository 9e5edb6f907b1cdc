package quota

import (
	"time"
)

// delayedBytes is how much a node may write in one full delay, and the most between readings while it is slowed.
const delayedBytes = 256 << 10

// Throttle slows a node's writes so that compaction can catch up, and holds them back
// when etcd is nearly full. Runs are then late; a full etcd would stop every application
// on it until an operator came.
type Throttle struct {
	// space is the last reading. Until there is one it has only the configured quota.
	space  Space
	seen   ReadingStart
	unseen unseen
	// sinceTry counts the bytes since the last try at a reading.
	sinceTry int64
}

// NewThrottle takes the configured quota, or 0.
func NewThrottle(quota int64) Throttle { return Throttle{space: Measured(0, 0, quota)} }

// inUse counts all writes since the last reading, so readings that fail cannot let etcd fill.
func (t *Throttle) inUse() int64 { return t.space.InUse + t.unseen.after(t.seen) }

// Due reports whether to read etcd's size before these bytes are written.
func (t *Throttle) Due(bytes int64) bool {
	step := t.space.Step()
	if t.space.InUse == 0 || t.inUse() > t.space.At(compactEarly) {
		step = min(step, delayedBytes)
	}
	return t.sinceTry+bytes > step
}

// StartReading must come before the reading that Observe gets.
func (t *Throttle) StartReading(now time.Time) ReadingStart {
	t.sinceTry = 0
	return t.unseen.startReading(now)
}

// Observe takes a reading.
func (t *Throttle) Observe(start ReadingStart, s Space) { t.space, t.seen = s, start }

// Fits reports whether a write may be made. None is held back for a quota that is only
// assumed, nor once etcd gives a better reason itself.
func (t *Throttle) Fits(bytes int64) bool {
	return t.space.Assumed || t.space.Alarm || t.inUse()+bytes <= t.space.At(hold) && bytes <= t.space.Headroom()
}

// Spend counts a write, and returns how long to delay it. Landed must follow.
func (t *Throttle) Spend(bytes int64) time.Duration {
	t.sinceTry += bytes
	t.unseen.sent += bytes
	const longest = 2 * time.Second
	from, to := t.space.At(compactEarly), t.space.At(slowest)
	share := min(max(float64(t.space.InUse-from)/float64(to-from), 0), 1)
	return time.Duration(share * float64(min(bytes, delayedBytes)) / delayedBytes * float64(longest))
}

// TrySpend is Spend for a write that fits and needs neither a reading nor a delay. It reports
// false for any other, and does not count that.
func (t *Throttle) TrySpend(bytes int64) bool {
	if t.space.InUse > t.space.At(compactEarly) || t.Due(bytes) || !t.Fits(bytes) {
		return false
	}
	t.Spend(bytes)
	return true
}

// Landed says that a write has been stored, or never will be.
func (t *Throttle) Landed(now time.Time, bytes int64) { t.unseen.landed(now, bytes) }
