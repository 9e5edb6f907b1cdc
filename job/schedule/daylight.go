package schedule

import (
	"math"
	"time"
)

// maxShift exceeds, in seconds, every zone's offset and every change of offset.
// Zones that crossed the date line moved by a whole day.
const maxShift = 26 * 60 * 60

// forever is later than any fire, in seconds, with room to add an offset.
const forever = math.MaxInt64 / 2

// offsetAt returns the zone's offset at the instant t, and a later instant
// before which it does not change.
func offsetAt(zone *time.Location, t int64) (offset, end int64) {
	if zone == time.UTC {
		return 0, forever
	}
	local := time.Unix(t, 0).In(zone)
	_, seconds := local.Zone()
	// Past a zone's last listed change, ZoneBounds may start too early, so its
	// start is never used, and it ends a leap year one day short.
	switch _, until := local.ZoneBounds(); {
	case until.IsZero():
		end = forever
	case until.Unix() <= t:
		end = (floorDiv(t, secondsPerDay) + 1) * secondsPerDay
	default:
		end = until.Unix()
	}
	return int64(seconds), end
}

// A stretch is a period in which the zone has one offset.
type stretch struct {
	offset int64
	start  int64 // the wall time at its first instant
	// wall holds the wall times that fire in the stretch. Any before start
	// were skipped by the clock, and fire together at start.
	wall span
}

// stretches cuts a window of instants into stretches. The daylight-saving rule
// lives here and nowhere else.
type stretches struct {
	zone    *time.Location
	window  span
	elapsed bool
	at      int64 // the first instant not yet visited
	unseen  int64 // the wall time after the highest that the clock has shown
}

func (c *calendar) stretches(zone *time.Location, window span) stretches {
	// A fixed time must know whether the clock was set back a moment ago.
	return stretches{zone: zone, window: window, elapsed: c.elapsed, at: window.first - maxShift, unseen: -forever}
}

func (s *stretches) next() (stretch, bool) {
	for s.at <= s.window.last {
		offset, end := offsetAt(s.zone, s.at)
		begin, unseen := s.at, s.unseen
		s.at, s.unseen = end, max(unseen, end+offset)

		part := s.window.intersect(span{begin, end - 1})
		if part.empty() {
			continue
		}
		wall := span{part.first + offset, part.last + offset}
		start := wall.first
		// A fixed time carries on from the highest wall time so far, which
		// leaves out a repeated hour and includes a skipped one.
		if !s.elapsed && (unseen > start || part.first == begin) {
			wall.first = unseen
		}
		if !wall.empty() {
			return stretch{offset, start, wall}, true
		}
	}
	return stretch{}, false
}

// firstIn returns the first instant in the window at which c fires in the zone.
func (c *calendar) firstIn(zone *time.Location, window span) (int64, bool) {
	all := c.stretches(zone, window)
	for s, ok := all.next(); ok; s, ok = all.next() {
		if wall, found := c.first(s.wall); found {
			return max(wall, s.start) - s.offset, true
		}
	}
	return 0, false
}

// countIn counts the instants in the window at which c fires in the zone.
func (c *calendar) countIn(zone *time.Location, window span) (n int64) {
	all := c.stretches(zone, window)
	for s, ok := all.next(); ok; s, ok = all.next() {
		if s.wall.first < s.start {
			n += min(1, c.count(span{s.wall.first, s.start}))
			s.wall.first = s.start + 1
		}
		n += c.count(s.wall)
	}
	return n
}
