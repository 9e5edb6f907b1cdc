package clock

import "time"

// Bounds are the earliest and the latest that the nodes' time can be, as far as a client knows. The zero
// value says nothing.
type Bounds struct{ Earliest, Latest time.Time }

// Known reports whether the bounds say anything.
func (b Bounds) Known() bool { return !b.Earliest.IsZero() }

// Include widens the bounds to hold a time that was read up to maxAge ago.
func (b Bounds) Include(wall time.Time, maxAge time.Duration) Bounds {
	if !b.Known() || wall.Before(b.Earliest) {
		b.Earliest = wall
	}
	if latest := wall.Add(maxAge); latest.After(b.Latest) {
		b.Latest = latest
	}
	return b
}

// Hold reports whether t can be the nodes' time.
func (b Bounds) Hold(t time.Time) bool { return !t.Before(b.Earliest) && !t.After(b.Latest) }

// Correction returns what to add to a reading of another clock. A clock within the bounds needs none. Any
// other is set to the earliest time, which all nodes have already reached.
func (b Bounds) Correction(own time.Time) time.Duration {
	if !b.Known() || b.Hold(own) {
		return 0
	}
	return b.Earliest.Sub(own)
}
