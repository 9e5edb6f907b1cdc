package schedule_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/job/schedule"
)

// These tests write random expressions and note what each means as they write it, so they share no
// code with the parser. They then try every second, or every day, against that meaning.

// fieldSpec says what a field can hold.
type fieldSpec struct {
	name      string
	low, high int
	// names are for low, low+1 and so on.
	names string
}

const weekdayNames = "SUN MON TUE WED THU FRI SAT"

var (
	secondSpec   = fieldSpec{"second", 0, 59, ""}
	minuteSpec   = fieldSpec{"minute", 0, 59, ""}
	hourSpec     = fieldSpec{"hour", 0, 23, ""}
	dateSpec     = fieldSpec{"day of month", 1, 31, ""}
	monthSpec    = fieldSpec{"month", 1, 12, "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"}
	yearSpec     = fieldSpec{"year", 1970, 2199, ""}
	weekdaySpecs = map[string]fieldSpec{
		"unix": {"day of week", 0, 7, weekdayNames}, "spring": {"day of week", 0, 7, weekdayNames}, "quartz": {"day of week", 1, 7, weekdayNames},
	}
)

// field is the text of a field, and the values that it stands for.
type field struct {
	text   string
	values map[int]bool
}

func (f *field) add(spec fieldSpec, text string, from, to, step int) {
	f.text = strings.TrimPrefix(f.text+","+text, ",")
	size := spec.high - spec.low + 1
	if to < from {
		to += size
	}
	for n := from; n <= to; n += step {
		f.values[spec.low+(n-spec.low)%size] = true
	}
}

func (spec fieldSpec) all(text string) field {
	f := field{values: map[int]bool{}}
	f.add(spec, text, spec.low, spec.high, 1)
	return f
}

// random returns a list of values, ranges and steps. The cases in parse_test.go cover the forms
// that an engine reads in a way of its own, such as a step after a name.
func (spec fieldSpec) random(r *rand.Rand, dialect string) field {
	f := field{values: map[int]bool{}}
	size, names := spec.high-spec.low+1, strings.Fields(spec.names)
	for range 1 + r.IntN(3) {
		from, to, step := spec.low+r.IntN(size), spec.low+r.IntN(size), 1+r.IntN(size/2)
		if from > to && (dialect != "quartz" || spec == yearSpec) { // Only Quartz wraps round.
			from, to = to, from
		}
		first := spec.low
		if dialect == "spring" && spec.name == "day of week" {
			// Spring's steps start on Monday, and it reads the range 7-7 as 0-7.
			first, from = 1, min(from, 6)
		}
		word := strconv.Itoa
		if from != 0 && max(from, to)-spec.low < len(names) && r.IntN(2) == 0 {
			word = func(n int) string { return names[n-spec.low] }
		}
		switch r.IntN(6) {
		case 0:
			f.add(spec, word(from), from, from, 1)
		case 1, 2:
			f.add(spec, word(from)+"-"+word(to), from, to, 1)
		case 3:
			f.add(spec, fmt.Sprintf("%d-%d/%d", from, to, step), from, to, step)
		case 4:
			f.add(spec, fmt.Sprintf("%d/%d", from, step), from, spec.high, step)
		default:
			f.add(spec, fmt.Sprintf("*/%d", step), first, spec.high, step)
		}
	}
	return f
}

// expression is a cron expression with its meaning.
type expression struct {
	dialect                                          string
	second, minute, hour, date, month, weekday, year field
}

// randomExpression leaves each of the fields from the date on unrestricted with this probability.
func randomExpression(r *rand.Rand, unrestricted float64) expression {
	e := expression{dialect: []string{"unix", "spring", "quartz"}[r.IntN(3)]}
	choose := func(spec fieldSpec, all float64) field {
		if r.Float64() < all {
			return spec.all("*")
		}
		return spec.random(r, e.dialect)
	}
	e.second, e.minute, e.hour = choose(secondSpec, 0.1), choose(minuteSpec, 0.1), choose(hourSpec, 0.2)
	e.date, e.month, e.weekday = choose(dateSpec, unrestricted), choose(monthSpec, unrestricted), choose(weekdaySpecs[e.dialect], unrestricted)
	e.year = yearSpec.all("")
	switch {
	case e.dialect == "unix":
		e.second = field{"", map[int]bool{0: true}}
	case e.dialect == "quartz" && r.IntN(2) == 0:
		e.date = dateSpec.all("?")
	case e.dialect == "quartz":
		e.weekday, e.year = weekdaySpecs[e.dialect].all("?"), choose(yearSpec, unrestricted)
	}
	return e
}

func (e expression) bare() string {
	return strings.Join([]string{e.second.text, e.minute.text, e.hour.text, e.date.text, e.month.text, e.weekday.text, e.year.text}, " ")
}

func (e expression) String() string { return e.dialect + ":" + e.bare() }

// matchesDay and matches take what a clock shows, as a time in UTC.
func (e expression) matchesDay(wall time.Time) bool {
	n := int(wall.Weekday())
	byDate, byWeekday := e.date.values[wall.Day()], e.weekday.values[n] || n == 0 && e.weekday.values[7]
	if e.dialect == "quartz" {
		byWeekday = e.weekday.values[n+1]
	}
	day := byDate && byWeekday
	if e.dialect == "unix" && e.date.text[0] != '*' && e.weekday.text[0] != '*' {
		day = byDate || byWeekday
	}
	return day && e.month.values[int(wall.Month())] && e.year.values[wall.Year()]
}

func (e expression) matches(wall time.Time) bool {
	hour, minute, second := wall.Clock()
	return e.hour.values[hour] && e.minute.values[minute] && e.second.values[second] && e.matchesDay(wall)
}

func (e expression) followsElapsedTime() bool {
	return slices.ContainsFunc([]string{e.minute.text, e.hour.text}, func(text string) bool {
		return strings.HasPrefix(text, "*") || strings.HasPrefix(text, "0/")
	})
}

// fires applies the package comment's daylight-saving rule to a clock's readings, of which the
// first is at from and each other is a second later.
func (e expression) fires(from time.Time, readings []time.Time) (fires []time.Time) {
	elapsed, highest := e.followsElapsedTime(), readings[0]
	for i, wall := range readings[1:] {
		due := elapsed && e.matches(wall)
		// A fixed time is due when the clock first reaches or passes it.
		for !elapsed && highest.Before(wall) {
			highest = highest.Add(time.Second)
			due = due || e.matches(highest)
		}
		if due {
			fires = append(fires, from.Add(time.Duration(i+1)*time.Second))
		}
	}
	return fires
}

// check compares the schedule with its fires in (from, through].
func (e expression) check(t *testing.T, r *rand.Rand, zone *time.Location, from, through time.Time, want []time.Time) {
	t.Helper()
	_, err := schedule.Parse(e.String(), zone)
	if err != nil && len(want) == 0 {
		require.ErrorContains(t, err, "would never run")
		return
	}
	compare(t, r, e.String(), zone, from, through, want)
	// Without its prefix, it means the same or is refused as ambiguous.
	if _, err := schedule.Parse(e.bare(), zone); err != nil {
		require.ErrorContains(t, err, "ambiguous", e)
	} else {
		compare(t, r, e.bare(), zone, from, through, want)
	}
}

func TestRandomExpressionsSecondBySecondAcrossClockChanges(t *testing.T) {
	t.Parallel()
	r := newRand(t)
	// reached counts the expressions that fire near a change, by its kind and their rule.
	reached := map[string]int{}
	// These change at 02:00, at midnight, by half an hour, and from an offset of 45 minutes.
	for _, name := range []string{"Europe/Prague", "America/Santiago", "Australia/Lord_Howe", "Pacific/Chatham"} {
		zone := mustZone(t, name)
		changes := clockChanges(zone, 2024+r.IntN(30))
		require.Len(t, changes, 2)
		for _, hour := range changes {
			from, through := hour.Add(-15*time.Minute), hour.Add(135*time.Minute)
			var readings []time.Time
			for at := from; !at.After(through); at = at.Add(time.Second) {
				_, offset := at.In(zone).Zone()
				readings = append(readings, at.UTC().Add(time.Duration(offset)*time.Second))
			}
			goesBack := readings[len(readings)-1].Sub(readings[0]) < through.Sub(from)
			for range 25 {
				e := randomExpression(r, 0.8)
				want := e.fires(from, readings)
				e.check(t, r, zone, from, through, want)
				if len(want) > 0 {
					reached[fmt.Sprintf("goes back: %v, elapsed: %v", goesBack, e.followsElapsedTime())]++
				}
			}
		}
	}
	require.Len(t, reached, 4, "both rules must meet both kinds of change")
}

func TestRandomExpressionsDayByDay(t *testing.T) {
	t.Parallel()
	r := newRand(t)
	for range 300 {
		e := randomExpression(r, 0.3)
		if e.dialect != "unix" {
			e.second.text = "0"
		}
		e.minute.text, e.hour.text = "0", "0"
		from := time.Date(1970+r.IntN(220), time.January, 1, 0, 0, 0, 0, time.UTC)
		through := from.AddDate(2, 0, 0)
		e.check(t, r, time.UTC, from, through, matching(from, through, 24*time.Hour, e.matchesDay))
	}
}
