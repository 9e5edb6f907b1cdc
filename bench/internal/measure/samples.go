package measure

import (
	"slices"
	"time"
)

// Samples are exact durations, in ascending order.
type Samples []time.Duration

// Sorted sorts durations in place.
func Sorted(durations []time.Duration) Samples {
	slices.Sort(durations)
	return durations
}

// Percentile is by nearest rank, for p from 1 to 100. It is 0 with no samples.
func (s Samples) Percentile(p int) time.Duration {
	if len(s) == 0 {
		return 0
	}
	return s[(len(s)*p+99)/100-1]
}

// Max is 0 with no samples.
func (s Samples) Max() time.Duration { return s.Percentile(100) }

// Negative counts the samples below zero.
func (s Samples) Negative() int {
	n, _ := slices.BinarySearch(s, 0)
	return n
}

// String gives "p50 / p99 / max" in milliseconds.
func (s Samples) String() string {
	if len(s) == 0 {
		return None
	}
	return Millis(s.Percentile(50)) + " / " + Millis(s.Percentile(99)) + " / " + Millis(s.Max())
}
