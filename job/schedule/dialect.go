package schedule

import (
	"errors"
	"fmt"
	"strings"
)

// A dialect is one engine's way of reading cron fields.
type dialect string

const (
	undeclared dialect = ""
	quartz     dialect = "Quartz"
	spring     dialect = "Spring"
	unix       dialect = "Unix"
	robfig     dialect = "robfig/cron" // only ever compared with; it has no prefix
)

var errNeedsUnset = errors.New("day of month and day of week fields: Quartz needs ? in exactly one of them")

// read gives the fields of an expression their meaning in this dialect.
func (d dialect) read(fields []string) (c calendar, err error) {
	if err := d.checkCount(len(fields)); err != nil {
		return c, err
	}
	second := "0"
	if d != unix {
		second, fields = fields[0], fields[1:]
	}
	minute, hour, date, month, weekday := fields[0], fields[1], fields[2], fields[3], fields[4]

	if c.seconds, err = d.values(secondField, second); err != nil {
		return c, err
	}
	if c.minutes, err = d.values(minuteField, minute); err != nil {
		return c, err
	}
	if c.hours, err = d.values(hourField, hour); err != nil {
		return c, err
	}
	if c.days.byDate, err = d.dates(date); err != nil {
		return c, err
	}
	if c.months, err = d.values(monthField, month); err != nil {
		return c, err
	}
	if c.days.byWeekday, err = d.weekdays(weekday); err != nil {
		return c, err
	}
	if len(fields) > 5 && fields[5] != "*" {
		if c.years, err = d.years(fields[5]); err != nil {
			return c, err
		}
	}
	if d == quartz && (date == "?") == (weekday == "?") {
		return c, errNeedsUnset
	}
	// Vixie cron looks only at the first character, so */2 counts as a star.
	c.days.either = d == unix && date[0] != '*' && weekday[0] != '*'
	c.elapsed = followsElapsed(minute) || followsElapsed(hour)
	return c, nil
}

func (d dialect) checkCount(n int) error {
	switch {
	case d == unix && n != 5:
		return fmt.Errorf("wrong field count %d: Unix has 5, from minute to day of week", n)
	case d == spring && n != 6:
		return fmt.Errorf("wrong field count %d: Spring has 6, from second to day of week", n)
	case d == quartz && n != 6 && n != 7:
		return fmt.Errorf("wrong field count %d: Quartz has 6, from second to day of week, or 7 with a year", n)
	}
	return nil
}

// followsElapsed reports whether a valid field starts with *, 0/ or /.
func followsElapsed(text string) bool {
	return text[0] == '*' || strings.HasPrefix(strings.TrimLeft(text, "0"), "/")
}

// values reads a field that has no special forms.
func (d dialect) values(f *field, text string) (values set, err error) {
	s := scanner{field: f, text: text}
	for t, ok := s.next(); ok; t, ok = s.next() {
		d.expand(&s, t, f.min, f.max, func(n int) { values |= 1 << n })
	}
	return values, s.result()
}

func (d dialect) years(text string) (*yearSet, error) {
	years := new(yearSet)
	s := scanner{field: yearField, text: text}
	for t, ok := s.next(); ok; t, ok = s.next() {
		d.expand(&s, t, minYear, maxYear, years.add)
	}
	return years, s.result()
}

// expand passes to add each value of a plain term, where * is lowest to highest.
func (d dialect) expand(s *scanner, t term, lowest, highest int, add func(int)) {
	from, to, step := t.from.n, t.to.n, max(t.step, 1)
	if d == quartz && t.from.named {
		t.step, step = 0, 1 // Quartz stops reading at the end of a name
	}
	switch {
	case t.form == formSlash && d != quartz:
		s.refuse("only Quartz has a step with nothing before it; write */ with no space inside")
		return
	case t.form == formAll || t.form == formSlash || t.form == formUnset:
		from, to = lowest, highest
	case t.form == formValue && t.step == 0:
		to = from
	case t.form == formValue:
		to = highest
	case d == quartz && t.from.named != t.to.named:
		s.refuse("a Quartz range is two names or two numbers")
		return
	case from > to && s.field == yearField:
		s.refuse("the range runs backwards")
		return
	case from > to && d != quartz:
		s.refuse("the range runs backwards, and only Quartz allows that; write it as two ranges")
		return
	case from > to:
		to += s.field.size
	}
	for n := from; n <= to; n += step {
		if n > highest {
			add(n - s.field.size)
		} else {
			add(n)
		}
	}
}
