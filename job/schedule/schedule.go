package schedule

import (
	"math"
	"time"
)

// Kind says what decides a schedule's fire times.
type Kind string

// The kinds of schedule.
const (
	Cron   Kind = "cron"   // calendar fields, or a shorthand such as @daily
	Every  Kind = "every"  // multiples of an interval since the Unix epoch
	Delay  Kind = "delay"  // an interval after a time that the caller supplies
	At     Kind = "at"     // one instant
	Manual Kind = "manual" // no fire times
)

// The range of fire times, in Unix milliseconds. It leaves out the zero
// time.Time, which means "none", and ends where RFC 3339 does.
const (
	minMilli = -62135596800_000 + 1
	maxMilli = 253402300800_000 - 1
)

// A Schedule is a set of fire times, made by [Parse]. It is immutable and safe
// for concurrent use. Its methods return times in its own zone, with no
// monotonic reading.
type Schedule struct {
	kind     Kind
	zone     *time.Location
	calendar *calendar // Cron only
	interval int64     // milliseconds; Every and Delay only
	active   span      // holds every fire; for At, nothing else
	excluded []span    // in order, and none overlaps or touches another
}

// Kind returns the kind of schedule.
func (s *Schedule) Kind() Kind { return s.kind }

// Location returns the zone in effect: that of a CRON_TZ= or TZ= prefix, or
// else the one given to [Parse].
func (s *Schedule) Location() *time.Location { return s.zone }

// Next returns the first fire time strictly after the given time, or the zero
// time if there is none. It does not allocate.
//
// For [Delay] it returns after plus the delay, rounded up to a whole
// millisecond and moved forward to the first instant that the bounds allow.
func (s *Schedule) Next(after time.Time) time.Time {
	from := floorMilli(after) + 1
	if s.kind == Delay {
		from = ceilMilli(after) + s.interval
	}
	fire, ok := s.first(from, s.active.last)
	if !ok {
		return time.Time{}
	}
	return time.UnixMilli(fire).In(s.zone)
}

// Latest returns the last fire time at or before t, or the zero time if there
// is none, as is always so for [Delay] and [Manual]. Its cost does not depend
// on how many fires came before.
func (s *Schedule) Latest(t time.Time) time.Time {
	if s.kind == Delay || s.kind == Manual {
		return time.Time{}
	}
	// Searching with the code behind Next makes this its exact inverse.
	// Throughout, no fire lies in (last, t].
	last := min(floorMilli(t), s.active.last)
	var fire int64
	for lookBack, found := int64(1000), false; !found; lookBack *= 8 {
		if last < s.active.first {
			return time.Time{}
		}
		if fire, found = s.first(last-lookBack+1, last); !found {
			last -= lookBack
		}
	}
	for {
		later, ok := s.first(fire+1, last)
		if !ok {
			return time.UnixMilli(fire).In(s.zone)
		}
		fire = later
		middle := fire + (last-fire)/2
		if later, ok := s.first(middle+1, last); ok {
			fire = later
		} else {
			last = middle
		}
	}
}

// Count returns the number of fire times in (after, through], which is zero for
// [Delay] and [Manual]. Its cost grows with the months and excluded dates in
// that window, not with the fires.
func (s *Schedule) Count(after, through time.Time) int {
	window := s.active.intersect(span{floorMilli(after) + 1, floorMilli(through)})
	n := s.countUnbounded(window)
	for _, gap := range s.excludedFrom(window.first) {
		if gap.first > window.last {
			break
		}
		n -= s.countUnbounded(gap.intersect(window))
	}
	return int(min(n, math.MaxInt))
}

// first returns the first fire in [from, to] that the bounds allow.
func (s *Schedule) first(from, to int64) (int64, bool) {
	window := s.active.intersect(span{from, to})
	for !window.empty() {
		fire, ok := s.firstUnbounded(window)
		if !ok {
			break
		}
		gaps := s.excludedFrom(fire)
		if len(gaps) == 0 || fire < gaps[0].first {
			return fire, true
		}
		window.first = gaps[0].last + 1
	}
	return 0, false
}

// firstUnbounded returns the first fire in a part of s.active that is not
// empty, whether or not its date is excluded.
func (s *Schedule) firstUnbounded(window span) (int64, bool) {
	switch s.kind {
	case Cron:
		second, ok := s.calendar.firstIn(s.zone, window.multiples(1000))
		return second * 1000, ok
	case Every:
		ticks := window.multiples(s.interval)
		return ticks.first * s.interval, !ticks.empty()
	case At, Delay:
		return window.first, true
	default:
		return 0, false
	}
}

// countUnbounded counts the fires in a part of s.active, excluded or not.
func (s *Schedule) countUnbounded(window span) int64 {
	if window.empty() {
		return 0
	}
	switch s.kind {
	case Cron:
		return s.calendar.countIn(s.zone, window.multiples(1000))
	case Every:
		ticks := window.multiples(s.interval)
		return ticks.last - ticks.first + 1
	case At:
		return 1
	default:
		return 0
	}
}
