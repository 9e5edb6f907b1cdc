package display

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Time writes a scheduled time in full, in a form that --at accepts. The zero time is "".
func Time(t time.Time, zone *time.Location) string {
	if t.IsZero() {
		return ""
	}
	return t.In(zone).Format(time.RFC3339Nano)
}

// Second is Time for a moment whose fraction does not matter.
func Second(t time.Time, zone *time.Location) string { return Time(t.Truncate(time.Second), zone) }

// Duration writes d with no more digits than a person reads.
func Duration(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
	case d >= time.Hour:
		return fmt.Sprintf("%dh%dm", d/time.Hour, d%time.Hour/time.Minute)
	case d >= 10*time.Second:
		return d.Round(time.Second).String()
	case d >= time.Millisecond:
		return d.Round(time.Millisecond).String()
	default:
		return "<1ms"
	}
}

// Relative says how far t is from now.
func Relative(t, now time.Time) string {
	distance := Duration(max(t.Sub(now).Abs().Round(time.Second), time.Second))
	if t.After(now) {
		return "in " + distance
	}
	return distance + " ago"
}

// Count writes "1 run" or "2 runs".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// Quoted lists the first few of many names.
func Quoted(names []string) string {
	const most = 8
	var parts []string
	for _, name := range names[:min(most, len(names))] {
		parts = append(parts, strconv.Quote(name))
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(parts, ", "), len(names)-most)
	}
	return strings.Join(parts, ", ")
}
