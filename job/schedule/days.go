package schedule

import (
	"math/bits"
	"time"
)

// A month is one month of one year.
type month struct {
	year   int
	number time.Month
	start  int64 // its first day, in days since 1970
}

var monthLengths = [...]int{time.January: 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}

func monthOf(day int64) month {
	year, number, date := time.Unix(day*secondsPerDay, 0).UTC().Date()
	return month{year, number, day - int64(date-1)}
}

func (m month) next() month {
	if m.number == time.December {
		return month{m.year + 1, time.January, m.start + 31}
	}
	return month{m.year, m.number + 1, m.start + int64(m.length())}
}

func (m month) length() int {
	if m.number == time.February && m.year%4 == 0 && (m.year%100 != 0 || m.year%400 == 0) {
		return 29
	}
	return monthLengths[m.number]
}

func (m month) firstWeekday() time.Weekday {
	return time.Weekday((m.start%7 + 7 + int64(time.Thursday)) % 7) // 1970 began on a Thursday
}

// A monthShape is all that a cron expression without a year can see of a month.
type monthShape struct {
	number       time.Month
	length       int
	firstWeekday time.Weekday
}

// monthShapes yields every shape that a month can have. Each occurs at least
// once in 40 years, so what holds for all of them holds for all time.
func monthShapes(yield func(monthShape) bool) {
	for first := time.Sunday; first <= time.Saturday; first++ {
		for number := time.January; number <= time.December; number++ {
			if !yield(monthShape{number, monthLengths[number], first}) {
				return
			}
		}
		if !yield(monthShape{time.February, 29, first}) {
			return
		}
	}
}

// weekdays is a set of days of the week: bit n stands for time.Weekday(n).
type weekdays uint8

const everyWeekday weekdays = 1<<7 - 1

// dates returns which of the dates 1 to 7 fall on one of w.
func (w weekdays) dates(first time.Weekday) set {
	return set((w>>first|w<<(7-first))&everyWeekday) << 1
}

// A dayRule is the two day fields together.
type dayRule struct {
	byDate    dateRule
	byWeekday weekdayRule
	either    bool // one field is enough; otherwise both must match
}

// dates returns the dates that match in a month.
func (r *dayRule) dates(length int, first time.Weekday) set {
	a, b := r.byDate.dates(length, first), r.byWeekday.dates(length, first)
	if r.either {
		return (a | b).below(length + 1)
	}
	return (a & b).below(length + 1)
}

// A dateRule is a day-of-month field.
type dateRule struct {
	exact   dateSet
	nearest dateSet // W: the nearest of Monday to Friday in the same month
}

// A dateSet holds dates, counted from either end of the month.
type dateSet struct {
	fromStart uint32 // bit n is the date n
	fromEnd   uint32 // bit n is L-n
}

const everyDate = 1<<32 - 2

func (d dateSet) dates(length int) set {
	// Reversed, L-n is bit 31-n; bit 0 would be a day of the month before.
	return set(d.fromStart|bits.Reverse32(d.fromEnd)>>(31-length)).below(length+1) &^ 1
}

func (r dateRule) dates(length int, first time.Weekday) set {
	dates := r.exact.dates(length)
	for rest := r.nearest.dates(length); rest != 0; rest &= rest - 1 {
		date := rest.from(0)
		switch weekday := (first + time.Weekday(date-1)) % 7; {
		case weekday == time.Saturday && date == 1:
			date += 2
		case weekday == time.Saturday:
			date--
		case weekday == time.Sunday && date == length:
			date -= 2
		case weekday == time.Sunday:
			date++
		}
		dates |= 1 << date
	}
	return dates
}

// A weekdayRule is a day-of-week field.
type weekdayRule struct {
	every weekdays
	nth   [5]weekdays // #1 to #5
	last  weekdays    // L
}

// dates may include some past the end of the month.
func (r *weekdayRule) dates(length int, first time.Weekday) set {
	const weekly = 1 | 1<<7 | 1<<14 | 1<<21 | 1<<28 // a factor that repeats a week five times
	dates := r.every.dates(first) * weekly
	if r.nth != [5]weekdays{} {
		for week, w := range r.nth {
			dates |= w.dates(first) << (7 * week)
		}
	}
	if r.last != 0 {
		all := r.last.dates(first) * weekly
		dates |= all &^ all.below(length-6)
	}
	return dates
}
