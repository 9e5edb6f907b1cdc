package schedule

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"time"
)

// Bounds limit when a schedule fires. The zero value limits nothing.
type Bounds struct {
	// Start and End are inclusive. A zero time leaves that side open.
	Start, End time.Time
	// Exclude holds dates, such as "2027-12-25", in the schedule's zone. Fires
	// on these dates are dropped, not moved.
	Exclude []string
}

// Within returns a schedule with only those fires of s that b allows. Bounds
// that s already has still apply. A result with no fires left is valid.
func (s *Schedule) Within(b Bounds) (*Schedule, error) {
	if !b.Start.IsZero() && !b.End.IsZero() && b.End.Before(b.Start) {
		return nil, fmt.Errorf("schedule: End %s is before Start %s",
			b.End.Format(time.RFC3339Nano), b.Start.Format(time.RFC3339Nano))
	}
	bounded := *s
	if !b.Start.IsZero() {
		bounded.active.first = max(s.active.first, ceilMilli(b.Start))
	}
	if !b.End.IsZero() {
		bounded.active.last = min(s.active.last, floorMilli(b.End))
	}
	if len(b.Exclude) == 0 {
		return &bounded, nil
	}
	gaps := append(make([]span, 0, len(s.excluded)+len(b.Exclude)), s.excluded...)
	for i, text := range b.Exclude {
		date, err := time.Parse(time.DateOnly, trim(text))
		if err != nil {
			return nil, fmt.Errorf("schedule: Exclude[%d] %.40q is not a calendar date written as YYYY-MM-DD", i, text)
		}
		gaps = appendDate(gaps, date.Unix(), s.zone)
	}
	bounded.excluded = merge(gaps)
	return &bounded, nil
}

// appendDate adds the instants at which the zone's clocks show the date that
// begins at the wall time midnight. Clock changes can split or remove a date.
func appendDate(gaps []span, midnight int64, zone *time.Location) []span {
	for t := midnight - maxShift; t < midnight+secondsPerDay+maxShift; {
		offset, end := offsetAt(zone, t)
		date := span{midnight - offset, midnight - offset + secondsPerDay - 1}
		if part := date.intersect(span{t, end - 1}); !part.empty() {
			gaps = append(gaps, part.milliseconds())
		}
		t = end
	}
	return gaps
}

// merge sorts spans in place and joins those that overlap or touch.
func merge(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	merged := spans[:0]
	for _, s := range spans {
		if n := len(merged); n > 0 && s.first <= merged[n-1].last+1 {
			merged[n-1].last = max(merged[n-1].last, s.last)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// excludedFrom returns the excluded spans that end at or after t.
func (s *Schedule) excludedFrom(t int64) []span {
	return s.excluded[sort.Search(len(s.excluded), func(i int) bool { return s.excluded[i].last >= t }):]
}
