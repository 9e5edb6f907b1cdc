package schedule

import (
	"errors"
	"fmt"
	"strings"

	"github.com/robfig/cron/v3"
)

// A reading is the meaning that one cron engine gives an expression.
type reading struct {
	dialect  dialect
	calendar calendar
}

// readUndeclared reads fields that came with no dialect. It accepts them if
// every engine that does would fire on the same days.
func readUndeclared(fields []string) (calendar, error) {
	readings := make([]reading, 0, 3)
	switch len(fields) {
	case 5:
		c, err := unix.read(fields)
		if err != nil {
			return c, err
		}
		readings = append(readings, reading{unix, c})
	case 6:
		q, quartzErr := quartz.read(fields)
		if quartzErr == nil {
			readings = append(readings, reading{quartz, q})
		}
		s, springErr := spring.read(fields)
		if springErr == nil {
			readings = append(readings, reading{spring, s})
		}
		if len(readings) == 0 {
			if quartzErr.Error() == springErr.Error() {
				return q, quartzErr
			}
			return q, fmt.Errorf("as Quartz, %w; as Spring, %w", quartzErr, springErr)
		}
	case 7:
		c, err := quartz.read(fields)
		if err != nil {
			return c, fmt.Errorf("seven fields are Quartz: %w", err)
		}
		return c, nil
	default:
		return calendar{}, fmt.Errorf("wrong field count %d: cron has 5 (Unix), 6 (Quartz, Spring) or 7 (Quartz with a year), separated by spaces%s",
			len(fields), nonASCII(strings.Join(fields, "")))
	}
	// With every weekday allowed, robfig/cron agrees with Unix or Spring, so most
	// expressions do not need its parser.
	if weekday := fields[len(fields)-1]; weekday != "*" && weekday != "?" || !agree(readings) {
		if c, ok := readRobfig(fields); ok {
			readings = append(readings, reading{robfig, c})
		}
	}
	if !agree(readings) {
		return calendar{}, ambiguous(readings)
	}
	return readings[0].calendar, nil
}

func agree(readings []reading) bool {
	for i := 1; i < len(readings); i++ {
		if !sameDays(&readings[0].calendar, &readings[i].calendar) {
			return false
		}
	}
	return true
}

var robfigParser = cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow)

// readRobfig asks robfig/cron which days it would fire on. The fields must be
// valid in some dialect, as its parser panics on some other text.
func readRobfig(fields []string) (c calendar, ok bool) {
	parsed, err := robfigParser.Parse(strings.Join(fields, " "))
	spec, ok := parsed.(*cron.SpecSchedule)
	if err != nil || !ok {
		return c, false
	}
	const star = 1 << 63 // its mark on a field that holds * or ?
	c.months = set(spec.Month &^ star)
	c.days.byDate.exact.fromStart = uint32(spec.Dom)
	c.days.byWeekday.every = weekdays(spec.Dow)
	c.days.either = (spec.Dom|spec.Dow)&star == 0
	return c, true
}

// sameDays reports whether two readings fire on the same days. The engines
// never differ about a time of day that they all accept.
func sameDays(a, b *calendar) bool {
	if a.months == b.months && a.days == b.days {
		return true
	}
	for shape := range monthShapes {
		if a.datesIn(shape) != b.datesIn(shape) {
			return false
		}
	}
	return true
}

// ambiguous shows the readings and the ways to choose one.
func ambiguous(readings []reading) error {
	var meanings, prefixes []string
	var monthsDiffer, weekdaysDiffer bool
	for _, r := range readings {
		meanings = append(meanings, fmt.Sprintf("%s reads it as %s", r.dialect, r.calendar.describe()))
		if r.dialect != robfig {
			prefixes = append(prefixes, fmt.Sprintf("%q", strings.ToLower(string(r.dialect))+":"))
		}
		monthsDiffer = monthsDiffer || r.calendar.months != readings[0].calendar.months
		weekdaysDiffer = weekdaysDiffer || r.calendar.days.byWeekday != readings[0].calendar.days.byWeekday
	}
	where, fix := "day of month and day of week fields", "restrict only one of the two"
	switch {
	case weekdaysDiffer:
		where, fix = "day of week field", "use weekday names with no step, as in MON,WED or MON-FRI or FRI#2"
	case monthsDiffer:
		where, fix = "month field", "list the months, as in JAN,APR"
	}
	return errors.New("ambiguous " + where + ": " + strings.Join(meanings, "; ") +
		"; add the prefix " + strings.Join(prefixes, " or ") + ", or " + fix)
}
