package schedule_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/job/schedule"
)

func TestDaylightSaving(t *testing.T) {
	for _, c := range []struct{ zone, expr, from, want string }{
		// Denver skips from 02:00 to 03:00 on 9 March 2031.
		{"America/Denver", "10,40 2 * * *", "2031-03-09T08:00:00Z", "09T03:00-0600 10T02:10-0600"},
		{"America/Denver", "0 2,3 * * *", "2031-03-09T08:00:00Z", "09T03:00-0600 10T02:00-0600"},
		{"America/Denver", "0/30 2 * * *", "2031-03-09T08:00:00Z", "10T02:00-0600"},
		{"America/Denver", "45 * * * *", "2031-03-09T08:00:00Z", "09T01:45-0700 09T03:45-0600"},
		{"America/Denver", "0 20 2 ? 3 SUN#2", "2031-01-01T00:00:00Z", "09T03:00-0600 14T03:00-0600"},
		// Every time that this one names is skipped, so the search must give up.
		{"America/Denver", "0 */5 2 ? 3 SUN#2", "2031-01-01T00:00:00Z", ""},
		// It repeats the hour from 01:00 on 2 November.
		{"America/Denver", "20 1 * * *", "2031-11-02T06:00:00Z", "02T01:20-0600 03T01:20-0700"},
		{"America/Denver", "20 1 * * *", "2031-11-02T08:05:00Z", "03T01:20-0700"},
		{"America/Denver", "20 0-23 * * *", "2031-11-02T07:00:00Z", "02T01:20-0600 02T02:20-0700"},
		{"America/Denver", "20 0/1 * * *", "2031-11-02T07:00:00Z", "02T01:20-0600 02T01:20-0700"},
		{"America/Denver", "0 20 /1 * * ?", "2031-11-02T07:00:00Z", "02T01:20-0600 02T01:20-0700"},
		{"America/Denver", "@hourly", "2031-11-02T06:30:00Z", "02T01:00-0600 02T01:00-0700 02T02:00-0700"},
		// In the southern hemisphere, clocks go back in April.
		{"Australia/Adelaide", "15 2 * * *", "2031-04-05T12:00:00Z", "06T02:15+1030 07T02:15+0930"},
		// Lord Howe Island moves by half an hour.
		{"Australia/Lord_Howe", "10,50 2 * * *", "2031-10-04T12:00:00Z", "05T02:30+1100 05T02:50+1100"},
		{"Australia/Lord_Howe", "*/20 1 * * *", "2031-04-05T14:30:00Z", "06T01:40+1100 06T01:40+1030 07T01:00+1030"},
		// Havana skips midnight, and repeats it.
		{"America/Havana", "@daily", "2031-03-08T12:00:00Z", "09T01:00-0400 10T00:00-0400"},
		{"America/Havana", "@daily", "2031-11-01T12:00:00Z", "02T00:00-0400 03T00:00-0500"},
		// Samoa skipped 30 December 2011.
		{"Pacific/Apia", "0 12 * * *", "2011-12-29T23:00:00Z", "31T00:00+1400 31T12:00+1400"},
		// Go reports a zone as ending before the last day of a far leap year.
		{"Europe/Rome", "0 12 * * *", "2048-12-30T12:00:00Z", "31T12:00+0100 01T12:00+0100"},
	} {
		got := fires(mustParse(t, c.expr, c.zone), instant(t, c.from), len(strings.Split(c.want, " ")), "02T15:04-0700")
		assert.Equal(t, c.want, strings.Join(got, " "), c)
	}
}

func TestAnAmbiguousExpressionListsTheEnginesThatAcceptIt(t *testing.T) {
	for expr, accepting := range map[string]string{
		"0 45 6 ? * 4":       "Quartz Spring robfig/cron", // Wednesday or Thursday
		"0 45 6 ? * 2,5":     "Quartz Spring robfig/cron",
		"0 45 6 ? * 5-7":     "Quartz Spring", // robfig/cron has no weekday 7
		"0 45 6 ? * 4#2":     "Quartz Spring",
		"0 45 6 ? * 2L":      "Quartz Spring",
		"0 45 6 ? * */4":     "Quartz Spring robfig/cron", // from Sunday or from Monday
		"0 45 6 ? * TUE/2":   "Quartz Spring robfig/cron", // Quartz ignores a step after a name
		"0 45 6 11 MAY/3 ?":  "Quartz Spring robfig/cron",
		"0 45 6 17 * WED":    "Spring robfig/cron", // both day fields, or either
		"45 6 */5 * WED":     "Unix robfig/cron",
		"45 6 17 * */3":      "Unix robfig/cron",
		"45 6 * * TUE-SAT/2": "", // all agree
	} {
		_, err := schedule.Parse(expr, nil)
		if accepting == "" {
			assert.NoError(t, err)
			continue
		}
		require.ErrorContains(t, err, "ambiguous", expr)
		for _, engine := range []string{"Quartz", "Spring", "Unix", "robfig/cron"} {
			accepts := slices.Contains(strings.Fields(accepting), engine)
			assert.Equal(t, accepts, strings.Contains(err.Error(), engine+" reads it as"), "%s: %v", engine, err)
			if engine != "robfig/cron" {
				_, err := schedule.Parse(engine+":"+expr, nil)
				assert.Equal(t, accepts, err == nil, "%s:%s: %v", engine, expr, err)
			}
		}
	}
}

// A bad field is refused by name in each dialect, and with no prefix it is not called ambiguous.
func TestEachFieldRefusesBadText(t *testing.T) {
	for _, valid := range []string{"unix:1 2 3 4 *", "spring:0 1 2 3 4 ?", "quartz:0 1 2 3 4 ?", "quartz:0 1 2 3 4 ? 2031"} {
		dialect, expr, _ := strings.Cut(valid, ":")
		specs := []fieldSpec{secondSpec, minuteSpec, hourSpec, dateSpec, monthSpec, weekdaySpecs[dialect], yearSpec}
		if dialect == "unix" {
			specs = specs[1:]
		}
		for i, spec := range specs[:len(strings.Fields(expr))] {
			low, high := fmt.Sprint(spec.low), fmt.Sprint(spec.high)
			for _, bad := range []string{
				fmt.Sprint(spec.low - 1), fmt.Sprint(spec.high + 1), fmt.Sprint(low, "-", spec.high+1), fmt.Sprint("*/", spec.high+2),
				"*/0", "*/", "*/-1", "*/2/2", "**", "*" + high, high + "-", high + ",", "," + high, high + ",," + high,
				high + ".5", "+" + high, low + "-" + high + "-" + high, high + "x",
			} {
				fields := strings.Fields(expr)
				fields[i] = bad
				text := strings.Join(fields, " ")
				_, err := schedule.Parse(dialect+":"+text, nil)
				assert.ErrorContains(t, err, spec.name+" field", "%s:%s", dialect, text)
				if dialect != "quartz" || len(fields) == 7 { // Spring has a weekday 0, which Quartz lacks.
					_, err = schedule.Parse(text, nil)
					require.ErrorContains(t, err, spec.name+" field", text)
					assert.NotContains(t, err.Error(), "ambiguous")
				}
			}
		}
	}
}
