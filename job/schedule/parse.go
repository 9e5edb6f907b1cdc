package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// maxLength is the longest expression, in bytes. It has room for one that lists
// every second, minute, hour, date and month.
const maxLength = 1024

// Parse reads an expression in any of the forms that the package comment lists.
// Letter case, the kind and amount of white space between fields, and invisible
// characters such as a byte-order mark make no difference.
//
// A CRON_TZ= or TZ= prefix overrides zone, and a nil zone is UTC.
func Parse(expr string, zone *time.Location) (*Schedule, error) {
	if len(expr) > maxLength {
		return nil, fmt.Errorf("schedule %.20q...: too long: %d bytes, and the limit is %d", expr, len(expr), maxLength)
	}
	s, err := parse(trim(expr), zone)
	if err != nil {
		return nil, fmt.Errorf("schedule %q: %w", expr, err)
	}
	return s, nil
}

func parse(text string, zone *time.Location) (*Schedule, error) {
	if text == "" {
		return nil, errors.New("the expression is empty; write @manual for a job that runs only when triggered")
	}
	p, text, err := cutPrefixes(text)
	if err != nil {
		return nil, err
	}
	s := &Schedule{zone: time.UTC, active: span{minMilli, maxMilli}}
	if p.zone != nil {
		s.zone = p.zone
	} else if zone != nil {
		s.zone = zone
	}
	if text[0] == '@' {
		err = s.readWord(text)
	} else {
		err = s.readCron(p.dialect, strings.Fields(text))
	}
	return s, err
}

// prefixes holds what an expression declares before its fields.
type prefixes struct {
	dialect dialect
	zone    *time.Location
}

// cutPrefixes reads a dialect and a zone, in either order. On success the rest
// is not empty.
func cutPrefixes(text string) (p prefixes, rest string, err error) {
	for text != "" {
		// No field or @word that may come first starts with a letter.
		end := strings.IndexAny(text, ":=")
		if !isLetter(rune(text[0])) || end < 0 {
			return p, text, nil
		}
		name, after := strings.TrimSpace(text[:end]), strings.TrimSpace(text[end+1:])
		switch prefix := strings.ToLower(name) + text[end:end+1]; prefix {
		case "quartz:", "spring:", "unix:":
			if p.dialect != undeclared {
				return p, "", errors.New("more than one dialect prefix")
			}
			p.dialect, text = dialectPrefixes[prefix], after
		case "cron_tz=", "tz=":
			if p.zone != nil {
				return p, "", errors.New("more than one time zone prefix")
			}
			var zone string
			if zone, text = cutWord(after); zone == "" {
				return p, "", fmt.Errorf("no time zone after %s=", name)
			}
			if p.zone, err = LoadZone(zone); err != nil {
				return p, "", err
			}
		default:
			return p, "", fmt.Errorf("unknown prefix %q; the prefixes are quartz:, spring:, unix:, CRON_TZ= and TZ=", text[:end+1])
		}
	}
	return p, "", errors.New("a time zone or dialect prefix with no fields after it")
}

var dialectPrefixes = map[string]dialect{"quartz:": quartz, "spring:": spring, "unix:": unix}

func (s *Schedule) readCron(d dialect, fields []string) (err error) {
	var c calendar
	if d == undeclared {
		c, err = readUndeclared(fields)
	} else {
		c, err = d.read(fields)
	}
	if err != nil {
		return fmt.Errorf("%w%s", err, layoutAdvice(fields))
	}
	s.kind, s.calendar, s.active = Cron, &c, c.lifetime()
	switch {
	case !s.active.empty():
		return nil
	case c.years != nil:
		return fmt.Errorf("it would never run: year field %q has no year with %s", fields[6], c.describe())
	default:
		return fmt.Errorf("it would never run: the day and month fields ask for %s, and there is no such date", c.describe())
	}
}

// layoutAdvice recognises text that is more than a cron expression, such as a
// whole crontab line. Its result is empty or ready to append to a message.
func layoutAdvice(fields []string) string {
	if word := "@" + strings.ToLower(fields[0]); isWord(word) {
		return "; did you mean " + word + "?"
	}
	if isLetter(rune(fields[0][0])) {
		return nonASCII(fields[0])
	}
	if len(fields) <= 5 {
		return ""
	}
	if len(fields) == 6 && fields[4] == "?" {
		return "; if this is an AWS expression, which starts at the minute, put a seconds field first"
	}
	if _, err := unix.read(fields[:5]); err == nil && strings.ContainsFunc(strings.Join(fields[5:], ""), isLetter) {
		if _, err := spring.weekdays(fields[5]); err != nil {
			return fmt.Sprintf("; if this is a crontab line, leave out the command or comment that starts at %q", fields[5])
		}
	}
	return ""
}
