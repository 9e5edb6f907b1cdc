package schedule_test

import (
	"fmt"
	"log"
	"time"

	"github.com/rota/rota/job/schedule"
)

// newYear is a Friday.
var newYear = time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC)

// show prints up to n fire times of an expression.
func show(expr string, after time.Time, n int) {
	s, err := schedule.Parse(expr, time.UTC)
	if err != nil {
		log.Fatal(err)
	}
	for t := s.Next(after); !t.IsZero() && n > 0; t, n = s.Next(t), n-1 {
		fmt.Println(t.Format("Mon 2006-01-02 15:04:05.999 MST"))
	}
}

func ExampleParse() {
	s, err := schedule.Parse("0 0 2 L * ?", time.UTC) // 02:00 on the last day of each month
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(s.Kind(), s.Next(newYear))
	// Output: cron 2027-01-31 02:00:00 +0000 UTC
}

func ExampleParse_dialects() {
	show("quartz:0 0 9 ? * 2", newYear, 1)
	show("spring:0 0 9 ? * 2", newYear, 1)
	show("unix:0 9 * * 2", newYear, 1)
	// Output:
	// Mon 2027-01-04 09:00:00 UTC
	// Tue 2027-01-05 09:00:00 UTC
	// Tue 2027-01-05 09:00:00 UTC
}

func ExampleParse_ambiguous() {
	_, err := schedule.Parse("0 0 9 ? * 2#1", time.UTC)
	fmt.Println(err)
	// Output: schedule "0 0 9 ? * 2#1": ambiguous day of week field: Quartz reads it as the first Monday of the month; Spring reads it as the first Tuesday of the month; add the prefix "quartz:" or "spring:", or use weekday names with no step, as in MON,WED or MON-FRI or FRI#2
}

func ExampleParse_specialDays() {
	show("0 0 9 16W * ?", newYear, 1)      // the weekday nearest the 16th
	show("0 0 9 ? * TUE#2", newYear, 1)    // the second Tuesday
	show("0 0 9 ? * FRIL", newYear, 1)     // the last Friday
	show("0 0 9 L 2 ? 2028", newYear, 100) // in one year only
	// Output:
	// Fri 2027-01-15 09:00:00 UTC
	// Tue 2027-01-12 09:00:00 UTC
	// Fri 2027-01-29 09:00:00 UTC
	// Tue 2028-02-29 09:00:00 UTC
}

func ExampleParse_daylightSaving() {
	// On 28 March, Berlin's clocks jump from 02:00 to 03:00.
	show("CRON_TZ=Europe/Berlin 30 2 * * *", time.Date(2027, time.March, 27, 0, 0, 0, 0, time.UTC), 3)
	// Output:
	// Sat 2027-03-27 02:30:00 CET
	// Sun 2027-03-28 03:00:00 CEST
	// Mon 2027-03-29 02:30:00 CEST
}

func ExampleParse_every() {
	// Fires are aligned to the epoch, not to the time of asking.
	show("@every 250ms", newYear.Add(100*time.Millisecond), 2)
	// Output:
	// Fri 2027-01-01 00:00:00.25 UTC
	// Fri 2027-01-01 00:00:00.5 UTC
}

func ExampleParse_delay() {
	runEnded := newYear.Add(1300 * time.Millisecond)
	show("@delay 5s", runEnded, 1)
	// Output: Fri 2027-01-01 00:00:06.3 UTC
}

func ExampleParse_at() {
	show("@at 2027-12-24T18:00:00+01:00", newYear, 100)
	// Output: Fri 2027-12-24 17:00:00 UTC
}

func ExampleParse_manual() {
	s, err := schedule.Parse("@manual", nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(s.Kind(), s.Next(newYear).IsZero())
	// Output: manual true
}

func ExampleLoadZone() {
	zone, err := schedule.LoadZone("UTC+8")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(newYear.In(zone))
	// Output: 2027-01-01 08:00:00 +0800 GMT+08:00
}

func ExampleSchedule_Count() {
	s, err := schedule.Parse("*/10 * * * * *", time.UTC)
	if err != nil {
		log.Fatal(err)
	}
	now := newYear.Add(30*24*time.Hour + 15*time.Second)
	fmt.Println(s.Count(newYear, now), "fires missed, the latest at", s.Latest(now))
	// Output: 259201 fires missed, the latest at 2027-01-31 00:00:10 +0000 UTC
}

func ExampleSchedule_Within() {
	s, err := schedule.Parse("0 9 * * MON-FRI", time.UTC)
	if err != nil {
		log.Fatal(err)
	}
	s, err = s.Within(schedule.Bounds{
		Start:   newYear,
		End:     newYear.AddDate(0, 0, 7),
		Exclude: []string{"2027-01-01", "2027-01-06"},
	})
	if err != nil {
		log.Fatal(err)
	}
	for t := s.Next(time.Time{}); !t.IsZero(); t = s.Next(t) {
		fmt.Println(t.Format("Mon 2 Jan"))
	}
	// Output:
	// Mon 4 Jan
	// Tue 5 Jan
	// Thu 7 Jan
}
