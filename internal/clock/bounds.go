package clock

import "time"

// Bounds enclose the nodes' time, as a program that is not a node has learned it.
// The zero value says nothing.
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

// Correction returns what to add to a reading of another clock. A clock within the
// bounds needs none. Any other gets the earliest time, which no node has yet to reach.
func (b Bounds) Correction(own time.Time) time.Duration {
	if !b.Known() || b.Hold(own) {
		return 0
	}
	return b.Earliest.Sub(own)
}
