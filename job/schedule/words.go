package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// minEvery is the shortest interval of @every.
const minEvery = 10 * time.Millisecond

// shorthands gives the Unix fields that each @word stands for.
var shorthands = map[string]string{
	"@yearly":   "0 0 1 1 *",
	"@annually": "0 0 1 1 *",
	"@monthly":  "0 0 1 * *",
	"@weekly":   "0 0 * * 0",
	"@daily":    "0 0 * * *",
	"@midnight": "0 0 * * *",
	"@hourly":   "0 * * * *",
}

func isWord(word string) bool {
	return shorthands[word] != "" || word == "@every" || word == "@delay" || word == "@at" || word == "@manual"
}

// readWord reads an expression that starts with @.
func (s *Schedule) readWord(text string) (err error) {
	word, argument := cutWord(text)
	switch word = strings.ToLower(word); {
	case word == "@every":
		s.kind = Every
		s.interval, err = readInterval(word, argument, minEvery)
	case word == "@delay":
		s.kind = Delay
		s.interval, err = readInterval(word, argument, time.Millisecond)
	case word == "@at":
		var at int64
		at, err = readInstant(argument)
		s.kind, s.active = At, span{at, at}
	case word == "@reboot":
		err = errors.New("@reboot is not a time schedule; do that work when the program starts")
	case !isWord(word):
		err = fmt.Errorf("unknown keyword %q; the keywords are @every, @delay and @at, each followed by a space and a value, "+
			"and @manual, @hourly, @daily, @midnight, @weekly, @monthly, @yearly and @annually%s", word, nonASCII(word))
	case argument != "":
		err = fmt.Errorf("unexpected %q: %s takes no value", argument, word)
	case word == "@manual":
		s.kind = Manual
	default:
		err = s.readCron(unix, strings.Fields(shorthands[word]))
	}
	return err
}

// readInterval returns a duration in milliseconds.
func readInterval(word, text string, shortest time.Duration) (int64, error) {
	d, err := time.ParseDuration(strings.ToLower(text))
	switch {
	case text == "":
		return 0, fmt.Errorf("%s needs an interval, such as 90s or 1h30m", word)
	case err != nil:
		return 0, fmt.Errorf("%s interval %q is not a duration such as 90s or 1h30m: the units are ms, s, m and h, "+
			"with no spaces, up to 292 years%s", word, text, nonASCII(text))
	case d <= 0:
		return 0, fmt.Errorf("%s interval %s is not positive", word, text)
	case d%time.Millisecond != 0:
		return 0, fmt.Errorf("%s interval %s is not a whole number of milliseconds, as scheduled times must be", word, text)
	case d < shortest:
		return 0, fmt.Errorf("%s interval %s is below the minimum of %s", word, text, shortest)
	}
	return d.Milliseconds(), nil
}

// readInstant returns an RFC 3339 time in Unix milliseconds.
func readInstant(text string) (int64, error) {
	// RFC 3339 allows lower case, and a space for the T.
	t, err := time.Parse(time.RFC3339, strings.ToUpper(strings.Join(strings.Fields(text), "T")))
	switch ms := floorMilli(t); {
	case err != nil:
		return 0, fmt.Errorf("@at time %q is not a valid RFC 3339 time with seconds and an offset, "+
			"such as 2027-12-24T18:00:00+01:00%s", text, nonASCII(text))
	case ms != ceilMilli(t):
		return 0, fmt.Errorf("@at time %s is not a whole number of milliseconds, as scheduled times must be", text)
	case ms < minMilli || ms > maxMilli:
		return 0, fmt.Errorf("@at time %s is out of range: it must follow the zero time and precede the year 10000", text)
	default:
		return ms, nil
	}
}
