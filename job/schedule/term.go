package schedule

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// A field is one position in a cron expression.
type field struct {
	name     string
	min, max int
	size     int      // how many different values it has
	names    []string // for min, min+1 and so on
}

var (
	secondField = &field{name: "second", max: 59, size: 60}
	minuteField = &field{name: "minute", max: 59, size: 60}
	hourField   = &field{name: "hour", max: 23, size: 24}
	dateField   = &field{name: "day of month", min: 1, max: 31, size: 31}
	monthField  = &field{name: "month", min: 1, max: 12, size: 12,
		names: strings.Fields("JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC")}
	weekdayField = &field{name: "day of week", max: 7, size: 7,
		names: strings.Fields("SUN MON TUE WED THU FRI SAT")}
	yearField = &field{name: "year", min: minYear, max: maxYear, size: maxYear - minYear + 1}
)

// A form is the shape of a term.
type form uint8

const (
	formAll     form = iota // * or */step
	formSlash               // /step
	formValue               // 5 or 5/step
	formRange               // 1-5 or 1-5/step
	formUnset               // ?
	formLast                // L or L-n
	formLastDay             // FRIL
	formNth                 // FRI#n
)

// A value is a number as written, or the place of a name in its field.
type value struct {
	n     int
	named bool
}

// A term is one item of a field's list, before any dialect gives it a meaning.
type term struct {
	form     form
	from, to value
	step     int  // 0 if there is none
	n        int  // of L-n or #n
	nearest  bool // ends in W
}

// A scanner reads the terms of one field. After an error it reads no more.
type scanner struct {
	field *field
	text  string
	pos   int
	err   error
}

// next returns the next term, or false at the end or on an error.
func (s *scanner) next() (term, bool) {
	if s.err != nil || s.pos > len(s.text) {
		return term{}, false
	}
	if s.atEnd() {
		s.failf("empty list item at character %d; a list has no spaces or spare commas", s.pos+1)
	}
	t := s.term()
	if !s.atEnd() {
		s.unexpected()
	}
	s.pos++ // past the comma, or past the end
	return t, s.err == nil
}

func (s *scanner) term() (t term) {
	switch {
	case s.text == "?" && (s.field == dateField || s.field == weekdayField):
		s.pos++
		return term{form: formUnset}
	case s.field == weekdayField && s.accept('L'):
		return term{form: formLast}
	case s.field == dateField && s.accept('L'):
		t.form = formLast
		if s.accept('-') {
			t.n = s.number("the offset after L-", 0, 30)
		}
		t.nearest = s.accept('W')
		return t
	case s.accept('*'):
		t.form = formAll
	case s.peek() == '/':
		t.form = formSlash
	default:
		t.form, t.from = formValue, s.value("the value")
		switch {
		case s.accept('-'):
			t.form, t.to = formRange, s.value("the end of the range")
		case s.field == dateField && s.accept('W'):
			t.nearest = true
			return t
		case s.field == weekdayField && s.accept('L'):
			t.form = formLastDay
			return t
		case s.field == weekdayField && s.accept('#'):
			t.form, t.n = formNth, s.number("the number after #", 1, 5)
			return t
		}
	}
	if s.accept('/') {
		t.step = s.number("the step", 1, s.field.size)
		if t.step > s.field.size {
			s.err = fmt.Errorf("%w: steps start again when the field does; use @every for a longer interval", s.err)
		}
	}
	return t
}

func (s *scanner) value(what string) value {
	f, rest := s.field, s.text[s.pos:]
	word := rest[:len(rest)-len(strings.TrimLeftFunc(rest, isLetter))]
	if word == "" || f.names == nil {
		return value{n: s.number(what, f.min, f.max)}
	}
	for i, name := range f.names {
		// The L of FRIL is not part of the name.
		if len(word) >= 3 && strings.EqualFold(word[:3], name) && (len(word) == 3 || strings.EqualFold(word[3:], "L")) {
			s.pos += 3
			return value{f.min + i, true}
		}
	}
	s.failf("unknown name %q at character %d; the names are %s", word, s.pos+1, strings.Join(f.names, ", "))
	return value{}
}

func (s *scanner) number(what string, lowest, highest int) (n int) {
	start := s.pos
	for ; isDigit(rune(s.peek())); s.pos++ {
		n = min(n*10+int(s.peek()-'0'), 1e6)
	}
	switch {
	case s.pos == start && s.atEnd():
		s.failf("%s is missing at character %d", what, s.pos+1)
	case s.pos == start:
		s.unexpected()
	case n < lowest || n > highest:
		s.failf("%s, %s, is out of range %d to %d", what, s.text[start:s.pos], lowest, highest)
	}
	return n
}

// peek returns the next byte in upper case, or a comma at the end.
func (s *scanner) peek() byte {
	if s.pos >= len(s.text) {
		return ','
	}
	c := s.text[s.pos]
	if 'a' <= c && c <= 'z' {
		c -= 'a' - 'A'
	}
	return c
}

func (s *scanner) atEnd() bool { return s.peek() == ',' }

func (s *scanner) accept(c byte) bool {
	if s.err != nil || s.peek() != c {
		return false
	}
	s.pos++
	return true
}

func (s *scanner) failf(format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf(format, args...)
	}
}

// unexpected reports the next character. All before it are ASCII, so its offset
// in bytes is also its place among the characters.
func (s *scanner) unexpected() {
	r, _ := utf8.DecodeRuneInString(s.text[s.pos:])
	s.failf("unexpected %q (%U) at character %d%s", r, r, s.pos+1, advice(r, s.text[:s.pos]))
}

// refuse ends the scan with a reason that comes from the dialect.
func (s *scanner) refuse(reason string) { s.err = errors.New(reason) }

// result returns the scan's error, if any, with the field that it is in.
func (s *scanner) result() error {
	if s.err == nil {
		return nil
	}
	return fmt.Errorf("%s field %q: %w", s.field.name, s.text, s.err)
}

func isDigit(r rune) bool  { return '0' <= r && r <= '9' }
func isLetter(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' }
