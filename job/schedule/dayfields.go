package schedule

import (
	"math/bits"
	"strings"
)

const (
	unixLacksUnset  = "five fields are Unix cron, which has no ?; write *, or add the missing field for Quartz or Spring"
	unixLacksExtras = "five fields are Unix cron, which has no L, W or #; put a seconds field first for Quartz or Spring"
)

// dates reads a day-of-month field.
func (d dialect) dates(text string) (rule dateRule, err error) {
	s := scanner{field: dateField, text: text}
	for t, ok := s.next(); ok; t, ok = s.next() {
		dates := &rule.exact
		if t.nearest {
			dates = &rule.nearest
		}
		switch {
		case d == unix && t.form == formUnset:
			s.refuse(unixLacksUnset)
		case d == unix && (t.form == formLast || t.nearest):
			s.refuse(unixLacksExtras)
		case d == spring && t.nearest && t.n > 0:
			s.refuse("only Quartz has L-nW")
		case t.form == formLast:
			dates.fromEnd |= 1 << t.n
		default:
			d.expand(&s, t, 1, 31, func(n int) { dates.fromStart |= 1 << n })
		}
	}
	return rule, s.result()
}

// weekdays reads a day-of-week field.
func (d dialect) weekdays(text string) (rule weekdayRule, err error) {
	lowest := 1 // where * starts: Sunday in Quartz, Monday in Spring
	if d == unix {
		lowest = 0
	}
	s := scanner{field: weekdayField, text: text}
	for t, ok := s.next(); ok; t, ok = s.next() {
		t = d.renumber(t)
		last := t.form == formLast || t.form == formLastDay
		numbered := t.form == formValue || t.form == formRange || t.form == formLastDay || t.form == formNth
		switch {
		case d == unix && t.form == formUnset:
			s.refuse(unixLacksUnset)
		case d == unix && (last || t.form == formNth):
			s.refuse(unixLacksExtras)
		case d == spring && t.form == formLast:
			s.refuse("Spring needs a weekday before L, as in FRIL")
		case d == quartz && (numbered && t.from.n == 0 || t.form == formRange && t.to.n == 0):
			s.refuse("0 is out of range: Quartz counts from 1 (SUN) to 7 (SAT)")
		case d == quartz && last && strings.Contains(text, ","):
			s.refuse("Quartz allows no L in a list of weekdays")
		case d == quartz && t.form == formNth && rule.nth != [5]weekdays{}:
			s.refuse("Quartz allows only one #")
		case t.form == formLast:
			rule.every |= d.weekday(7) // alone, L is the last day of the week
		case t.form == formLastDay:
			rule.last |= d.weekday(t.from.n)
		case t.form == formNth:
			rule.nth[t.n-1] |= d.weekday(t.from.n)
		default:
			d.expand(&s, t, lowest, 7, func(n int) { rule.every |= d.weekday(n) })
		}
	}
	if d == quartz {
		// Given a #, Quartz applies it to the list's earliest weekday and
		// ignores the others.
		for i, nth := range rule.nth {
			if nth != 0 {
				rule.every, rule.nth[i] = 0, 1<<bits.TrailingZeros8(uint8(rule.every|nth))
			}
		}
	}
	return rule, s.result()
}

// renumber gives a term's weekday names the dialect's numbers and, where Sunday
// has two, chooses the one that the engine does.
func (d dialect) renumber(t term) term {
	switch d {
	case quartz:
		if t.from.named {
			t.from.n++
		}
		if t.to.named {
			t.to.n++
		}
	case spring:
		if t.from.named && t.from.n == 0 {
			t.from.n = 7
		}
		if t.to.named && t.to.n == 0 {
			t.to.n = 7
		}
		if t.form == formRange && t.from.n == 7 {
			t.from.n = 0
		}
	default:
		if t.form == formRange && t.from.n > 0 && t.to.n == 0 {
			t.to.n = 7 // FRI-SUN
		}
	}
	return t
}

// weekday returns the day that the dialect calls n.
func (d dialect) weekday(n int) weekdays {
	if d == quartz {
		n--
	}
	return 1 << (n % 7)
}
