package schedule

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// describe puts c's days into words, for error messages.
func (c *calendar) describe() string {
	text := c.days.describe()
	if c.months.size() < 12 {
		text += " in " + strings.Join(describeSet(c.months, func(n int) string { return time.Month(n).String() }), ", ")
	}
	return text
}

func (r *dayRule) describe() string {
	anyDate, anyWeekday := r.byDate.exact.fromStart == everyDate, r.byWeekday.every == everyWeekday
	switch {
	case anyDate && anyWeekday, r.either && (anyDate || anyWeekday):
		return "every day"
	case anyDate:
		return r.byWeekday.describe()
	case anyWeekday:
		return r.byDate.describe()
	case r.either:
		return r.byDate.describe() + " and also every " + r.byWeekday.describe() + " (OR)"
	default:
		return r.byDate.describe() + " only if it is a " + r.byWeekday.describe() + " (AND)"
	}
}

func (r dateRule) describe() string {
	parts := r.exact.describe()
	for _, date := range r.nearest.describe() {
		parts = append(parts, "the weekday nearest "+date)
	}
	return strings.Join(parts, ", ")
}

func (d dateSet) describe() (parts []string) {
	if d.fromStart != 0 {
		parts = append(parts, "day "+strings.Join(describeSet(set(d.fromStart), strconv.Itoa), ", "))
	}
	if d.fromEnd&1 != 0 {
		parts = append(parts, "the last day")
	}
	for _, n := range describeSet(set(d.fromEnd&^1), strconv.Itoa) {
		parts = append(parts, fmt.Sprintf("the day %s before the last", n))
	}
	return parts
}

func (r *weekdayRule) describe() string {
	var parts []string
	ordinal := func(which string, w weekdays) {
		for _, day := range w.describe() {
			parts = append(parts, "the "+which+" "+day+" of the month")
		}
	}
	for i, which := range [...]string{"first", "second", "third", "fourth", "fifth"} {
		ordinal(which, r.nth[i])
	}
	ordinal("last", r.last)
	return strings.Join(append(r.every.describe(), parts...), ", ")
}

func (w weekdays) describe() []string {
	return describeSet(set(w), func(n int) string { return time.Weekday(n).String() })
}

// describeSet names the members of s, with runs of three or more as "a to b".
func describeSet(s set, name func(int) string) (parts []string) {
	for n := s.from(0); n < 64; n = s.from(n + 1) {
		if last := (^s).from(n) - 1; last >= n+2 {
			parts = append(parts, name(n)+" to "+name(last))
			n = last
		} else {
			parts = append(parts, name(n))
		}
	}
	return parts
}
