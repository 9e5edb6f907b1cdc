package typed

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// Time is a time as it was typed, which may lack its zone, its date or its time of day.
type Time struct {
	text string
	// wall holds the fields that were given, as if in UTC.
	wall time.Time
	// zone is nil if none was given.
	zone              *time.Location
	hasDate, hasClock bool
}

// Set reads RFC 3339, "2027-01-02 02:00", "02:00" or "2027-01-02". A time of day may have seconds,
// a fraction, and an offset or "UTC".
func (t *Time) Set(text string) error {
	text = strings.Join(strings.Fields(text), " ")
	clean := strings.NewReplacer(" UTC", "Z", "UTC", "Z", "T", " ").Replace(strings.ToUpper(text))
	for _, date := range []string{"2006-1-2 ", ""} {
		for _, clock := range []string{"15:04:05", "15:04", ""} {
			for _, offset := range []string{"", "Z07:00", " Z07:00", "Z0700", " Z0700"} {
				parsed, err := time.Parse(strings.TrimSpace(date+clock+offset), clean)
				if err != nil || clock == "" && (date == "" || offset != "") {
					continue
				}
				if date != "" && parsed.Year() < 1970 {
					return errors.New("it is before 1970")
				}
				_, seconds := parsed.Zone()
				*t = Time{text: text, wall: parsed.UTC().Add(time.Duration(seconds) * time.Second), hasDate: date != "", hasClock: clock != ""}
				if offset != "" {
					t.zone = time.FixedZone("", seconds)
				}
				return nil
			}
		}
	}
	return errors.New(`write a time like 2027-01-02T02:00:00+08:00, "2027-01-02 02:00", 02:00 or 2027-01-02`)
}

func (t *Time) String() string { return t.text }

// Type names the value in help.
func (*Time) Type() string { return "time" }

// Given reports whether Set has been called.
func (t *Time) Given() bool { return t.text != "" }

// NeedsZone reports whether the time depends on the zone that Span is given.
func (t *Time) NeedsZone() bool { return t.Given() && t.zone == nil }

// Direction says on which side of a moment to look for a clock time with no date.
type Direction int

// Both directions include the moment itself.
const (
	Latest Direction = -1
	Coming Direction = 1
)

// Span is the instants that a time stands for: a whole day for a date, and else one.
type Span struct{ First, Last time.Time }

// Span places the time in a zone, unless it has its own. It refuses a clock time
// that a change of the zone's clocks skips or repeats. With no time given, it is zero.
func (t *Time) Span(zone *time.Location, direction Direction, from time.Time) (Span, error) {
	if t.zone != nil {
		zone = t.zone
	}
	wall := t.wall
	switch {
	case !t.Given():
		return Span{}, nil
	case !t.hasClock:
		return Span{dayStart(wall, zone), dayStart(wall.AddDate(0, 0, 1), zone).Add(-1)}, nil
	case !t.hasDate:
		present := wallOf(from, zone)
		wall = wall.AddDate(present.Year(), 0, 0).AddDate(0, 0, present.YearDay()-1)
		if wall.Compare(present) == -int(direction) {
			wall = wall.AddDate(0, 0, int(direction))
		}
	}
	switch found := instants(wall, zone); len(found) {
	case 0:
		return Span{}, fmt.Errorf("the clocks of %s skip %s; give a time with its offset", zone, wall.Format(time.DateTime))
	case 1:
		return Span{found[0], found[0]}, nil
	default:
		return Span{}, fmt.Errorf("the clocks of %s show %s twice; write %s or %s", zone, wall.Format(time.DateTime),
			found[0].Format(time.RFC3339Nano), found[1].Format(time.RFC3339Nano))
	}
}

func offsetAt(t time.Time, zone *time.Location) time.Duration {
	_, seconds := t.In(zone).Zone()
	return time.Duration(seconds) * time.Second
}

func wallOf(t time.Time, zone *time.Location) time.Time { return t.UTC().Add(offsetAt(t, zone)) }

// instants returns, in order, when the zone's clocks show wall. time.Date would pick one silently.
func instants(wall time.Time, zone *time.Location) (found []time.Time) {
	for _, days := range []int{-1, 1} {
		at := wall.Add(-offsetAt(wall.AddDate(0, 0, days), zone)).In(zone)
		if wallOf(at, zone).Equal(wall) && (found == nil || !found[0].Equal(at)) {
			found = append(found, at)
		}
	}
	return found
}

func dayStart(midnight time.Time, zone *time.Location) time.Time {
	if found := instants(midnight, zone); found != nil {
		return found[0]
	}
	// The clocks jump at the moment when they would have shown midnight.
	return midnight.Add(-offsetAt(midnight.AddDate(0, 0, -1), zone)).In(zone)
}
