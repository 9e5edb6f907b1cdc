package schedule

import "time"

const secondsPerDay = 24 * 60 * 60

// A span is an inclusive range of times counted from the Unix epoch:
// milliseconds in a Schedule, seconds in a calendar.
type span struct{ first, last int64 }

func (s span) empty() bool { return s.first > s.last }

func (s span) intersect(other span) span {
	return span{max(s.first, other.first), min(s.last, other.last)}
}

// multiples returns the values of n for which n*unit lies in s.
func (s span) multiples(unit int64) span {
	return span{-floorDiv(-s.first, unit), floorDiv(s.last, unit)}
}

// milliseconds converts a span of seconds, keeping the whole of the last one.
func (s span) milliseconds() span {
	return span{s.first * 1000, s.last*1000 + 999}
}

// floorDiv divides by a positive number, rounding down before 1970 too.
func floorDiv(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}

// floorMilli rounds t down to Unix milliseconds. A time that would overflow is
// clamped to a value that is still outside the range of fire times.
func floorMilli(t time.Time) int64 {
	const limit = 1 << 40
	return min(max(t.Unix(), -limit), limit)*1000 + int64(t.Nanosecond()/1e6)
}

func ceilMilli(t time.Time) int64 {
	if t.Nanosecond()%1e6 != 0 {
		return floorMilli(t) + 1
	}
	return floorMilli(t)
}
