package schedule

import (
	"math/bits"
	"time"
)

// A set holds small numbers: bit n stands for n.
type set uint64

func (s set) has(n int) bool { return s>>n&1 != 0 }
func (s set) size() int      { return bits.OnesCount64(uint64(s)) }

// from returns the least member that is at least n, or 64 if there is none.
func (s set) from(n int) int { return bits.TrailingZeros64(uint64(s >> n << n)) }

// below returns the members that are less than n.
func (s set) below(n int) set { return s & (1<<n - 1) }

const minYear, maxYear = 1970, 2199

// A yearSet holds years, counted from minYear. A nil one holds them all.
type yearSet [(maxYear-minYear)/64 + 1]set

func (y *yearSet) add(year int) { y[(year-minYear)/64] |= 1 << ((year - minYear) % 64) }

func (y *yearSet) has(year int) bool {
	return y == nil || year >= minYear && year <= maxYear && y[(year-minYear)/64].has((year-minYear)%64)
}

// A calendar is a cron expression with its dialect resolved. It matches wall
// times: what a clock shows, counted in seconds as if that clock were in UTC.
type calendar struct {
	seconds, minutes, hours, months set // none is empty
	years                           *yearSet
	days                            dayRule
	elapsed                         bool // follows elapsed time when clocks change
}

// first returns the first matching wall time in the window.
func (c *calendar) first(window span) (int64, bool) {
	today, now := splitDay(window.first)
	m := monthOf(today)
	skip := int(today - m.start)
	clock, ok := c.clockFrom(now)
	if !ok {
		skip++
	}
	for ; m.start*secondsPerDay <= window.last; m, skip = m.next(), 0 {
		index := (c.daysOf(m) >> 1).from(skip)
		if index == 64 {
			continue
		}
		day := m.start + int64(index)
		if day != today {
			clock, _ = c.clockFrom(0)
		}
		wall := day*secondsPerDay + int64(clock)
		return wall, wall <= window.last
	}
	return 0, false
}

// count counts the matching wall times in the window, a month at a time.
func (c *calendar) count(window span) int64 {
	if window.empty() {
		return 0
	}
	firstDay, _ := splitDay(window.first)
	m := monthOf(firstDay)
	n := -c.countBefore(m, window.first)
	for ; m.start*secondsPerDay <= window.last; m = m.next() {
		n += c.countBefore(m, window.last+1)
	}
	return n
}

// countBefore counts the matches in m before a wall time in or after m.
func (c *calendar) countBefore(m month, wall int64) int64 {
	day, clock := splitDay(wall)
	date := int(min(day-m.start, 31)) + 1
	days := c.daysOf(m)
	n := days.below(date).size() * c.clocksBefore(secondsPerDay)
	if days.has(date) {
		n += c.clocksBefore(clock)
	}
	return int64(n)
}

// daysOf returns the dates in m that match.
func (c *calendar) daysOf(m month) set {
	if !c.months.has(int(m.number)) || !c.years.has(m.year) {
		return 0
	}
	return c.days.dates(m.length(), m.firstWeekday())
}

// clockFrom returns the first matching second of the day at or after clock.
func (c *calendar) clockFrom(clock int) (int, bool) {
	h, m, s := clock/3600, clock/60%60, clock%60
	if c.hours.has(h) {
		if second := c.seconds.from(s); second < 60 && c.minutes.has(m) {
			return h*3600 + m*60 + second, true
		}
		if minute := c.minutes.from(m + 1); minute < 60 {
			return h*3600 + minute*60 + c.seconds.from(0), true
		}
	}
	hour := c.hours.from(h + 1)
	return hour*3600 + c.minutes.from(0)*60 + c.seconds.from(0), hour < 24
}

// clocksBefore counts the matching seconds of the day before clock.
func (c *calendar) clocksBefore(clock int) int {
	h, m, s := clock/3600, clock/60%60, clock%60
	n := c.hours.below(h).size() * c.minutes.size() * c.seconds.size()
	if c.hours.has(h) {
		n += c.minutes.below(m).size() * c.seconds.size()
		if c.minutes.has(m) {
			n += c.seconds.below(s).size()
		}
	}
	return n
}

// lifetime returns milliseconds that hold all of c's fires in any zone, so that
// a search need not run far past its last year. It is empty if no date matches.
func (c *calendar) lifetime() span {
	if c.years == nil {
		for shape := range monthShapes {
			if c.datesIn(shape) != 0 {
				return span{minMilli, maxMilli}
			}
		}
		return span{1, 0}
	}
	firstYear, lastYear := minYear, maxYear
	for !c.years.has(firstYear) {
		firstYear++
	}
	for !c.years.has(lastYear) {
		lastYear--
	}
	years := span{newYear(firstYear), newYear(lastYear+1) - 1}
	if _, ok := c.first(years); !ok {
		return span{1, 0}
	}
	return span{years.first - maxShift, years.last + maxShift}.milliseconds()
}

// datesIn returns the dates that match in any month of the given shape.
func (c *calendar) datesIn(shape monthShape) set {
	if !c.months.has(int(shape.number)) {
		return 0
	}
	return c.days.dates(shape.length, shape.firstWeekday)
}

func newYear(year int) int64 {
	return time.Date(year, time.January, 1, 0, 0, 0, 0, time.UTC).Unix()
}

// splitDay splits a wall time into days since 1970 and the second of that day.
func splitDay(wall int64) (day int64, clock int) {
	day = floorDiv(wall, secondsPerDay)
	return day, int(wall - day*secondsPerDay)
}
