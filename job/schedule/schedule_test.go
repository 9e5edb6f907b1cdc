package schedule_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/job/schedule"
)

var oneOfEachKind = map[schedule.Kind]string{
	schedule.Cron:   "0 30 2 LW * ?",
	schedule.Every:  "@every 70ms",
	schedule.Delay:  "@delay 3s",
	schedule.At:     "@at 2131-05-06T07:08:09.010Z",
	schedule.Manual: "@manual",
}

func TestKindsAndResults(t *testing.T) {
	for kind, expr := range oneOfEachKind {
		s := mustParse(t, expr, "Europe/Paris")
		assert.Equal(t, kind, s.Kind())
		next := s.Next(time.Now())
		if kind == schedule.Manual {
			assert.Zero(t, next)
			continue
		}
		assert.True(t, next == next.Round(0), "%s has a monotonic reading", expr) //nolint:staticcheck // Equal ignores that reading
		assert.Zero(t, next.Nanosecond()%1e6, expr)
		assert.Same(t, s.Location(), next.Location(), expr)
	}
}

func TestNoAllocations(t *testing.T) {
	for _, expr := range oneOfEachKind {
		for _, zone := range []string{"", "America/Chicago", "GMT+5"} {
			s := mustBound(t, mustParse(t, expr, zone), schedule.Bounds{Exclude: []string{"2051-03-31"}})
			from := instant(t, "2051-03-01T00:00:00Z")
			assert.Zero(t, testing.AllocsPerRun(10, func() {
				s.Count(from, s.Latest(s.Next(from)))
			}), "%s in %s", expr, zone)
		}
	}
}

func TestLongWindows(t *testing.T) {
	from, through := instant(t, "2031-01-01T00:00:00Z"), instant(t, "2041-01-01T00:00:00Z")
	seconds := int(through.Sub(from) / time.Second)
	for expr, want := range map[string]int{
		"* * * * * ?":       seconds,
		"* 0-59 0-23 * * ?": seconds - 10*3600, // no second pass of the repeated hours
		"@every 1s":         seconds,
	} {
		s := mustParse(t, expr, "Europe/Madrid")
		assert.Equal(t, want, s.Count(from, through), expr)
		assert.Zero(t, s.Count(through, from), expr)
		assert.WithinDuration(t, through, s.Latest(through.Add(time.Second-1)), 0, expr)
	}
	ended := mustParse(t, "* * * * * ? 2031", "Europe/Madrid")
	assert.WithinDuration(t, instant(t, "2031-12-31T22:59:59Z"), ended.Latest(through), 0)
	assert.Zero(t, ended.Latest(instant(t, "2030-12-31T22:59:59Z")))
}

func TestExtremeTimes(t *testing.T) {
	past, future := time.Unix(math.MinInt64/2, 0), time.Unix(math.MaxInt64/2, 0)
	for _, expr := range oneOfEachKind {
		assert.Zero(t, mustParse(t, expr, "Asia/Seoul").Next(future), expr)
		assert.Zero(t, mustParse(t, expr, "Asia/Seoul").Latest(past), expr)
	}
	yearly := mustParse(t, "@yearly", "")
	assert.Equal(t, 2, yearly.Next(past).Year())
	assert.Equal(t, 9999, yearly.Latest(future).Year())
	assert.Equal(t, 9998, yearly.Count(past, future))

	every := mustParse(t, "@every 7s", "")
	assert.EqualValues(t, -7, every.Next(time.Unix(-8, 0)).Unix())
	assert.EqualValues(t, -14, every.Latest(time.Unix(-8, 0)).Unix())
}

func TestAt(t *testing.T) {
	at := instant(t, "2031-05-06T07:08:09.010Z")
	s := mustParse(t, "@at 2031-05-06T09:08:09.01+02:00", "")
	assert.Equal(t, at, s.Next(at.Add(-1)))
	assert.Zero(t, s.Next(at))
	assert.Equal(t, at, s.Latest(at.AddDate(50, 0, 0)))
	assert.Zero(t, s.Latest(at.Add(-1)))
	assert.Equal(t, 1, s.Count(time.Time{}, at))
	assert.Zero(t, s.Count(at, at.Add(time.Hour)))

	for _, b := range []schedule.Bounds{{Start: at.Add(1)}, {End: at.Add(-1)}, {Exclude: []string{"2031-05-06"}}} {
		assert.Zero(t, mustBound(t, s, b).Next(time.Time{}), b)
		assert.Zero(t, mustBound(t, s, b).Count(time.Time{}, at.Add(time.Hour)), b)
	}
}

func TestDelay(t *testing.T) {
	s := mustBound(t, mustParse(t, "@delay 1h", "GMT+2"), schedule.Bounds{
		Start:   instant(t, "2031-05-01T12:00:00+02:00"),
		End:     instant(t, "2031-05-09T12:00:00+02:00"),
		Exclude: []string{"2031-05-04", "2031-05-03"},
	})
	for after, want := range map[string]string{
		"2031-04-01T00:00:00+02:00":        "2031-05-01T12:00:00+02:00",
		"2031-05-02T08:00:00.0070+02:00":   "2031-05-02T09:00:00.007+02:00",
		"2031-05-02T08:00:00.007001+02:00": "2031-05-02T09:00:00.008+02:00",
		"2031-05-02T23:30:00+02:00":        "2031-05-05T00:00:00+02:00",
		"2031-05-09T11:00:00+02:00":        "2031-05-09T12:00:00+02:00",
		"2031-05-09T11:00:00.001+02:00":    "0001-01-01T00:00:00Z",
	} {
		assert.Equal(t, want, s.Next(instant(t, after)).Format(time.RFC3339Nano), after)
		assert.Zero(t, s.Latest(instant(t, after)))
		assert.Zero(t, s.Count(time.Time{}, instant(t, after)))
	}
}

func TestWithin(t *testing.T) {
	day := func(n int) time.Time { return time.Date(2031, time.May, n, 0, 0, 0, 0, time.UTC) }
	daily := mustParse(t, "@daily", "")
	once := mustBound(t, daily, schedule.Bounds{Start: day(2), End: day(6), Exclude: []string{" 2031-05-04\r\n"}})
	twice := mustBound(t, once, schedule.Bounds{Start: day(1), End: day(9), Exclude: []string{"2031-05-03", "2031-05-03"}})
	assert.Equal(t, []string{"2", "5", "6"}, fires(twice, day(0), 9, "2"))
	assert.Equal(t, []string{"2", "3", "5", "6"}, fires(once, day(0), 9, "2"))
	assert.Equal(t, 9, daily.Count(day(0), day(9)))

	_, err := daily.Within(schedule.Bounds{Start: day(2), End: day(1)})
	assert.ErrorContains(t, err, "End 2031-05-01T00:00:00Z is before Start 2031-05-02T00:00:00Z")
	for _, date := range []string{"", "2031-02-29", "05/06/2031", "2031-5-6", "2031-05-06T00:00:00Z"} {
		_, err := daily.Within(schedule.Bounds{Exclude: []string{"2031-01-01", date}})
		assert.ErrorContains(t, err, `Exclude[1] "`+date+`"`)
	}
}

func TestLoadZone(t *testing.T) {
	winter := instant(t, "2031-01-15T00:00:00Z")
	for name, want := range map[string]string{
		"": "+00:00", "utc": "+00:00", "GMT": "+00:00",
		"GMT+08:00": "+08:00", "UTC+8": "+08:00", "utc-0330": "-03:30", "GMT +5:45": "+05:45", "+530": "+05:30",
		"Etc/GMT+8": "-08:00", "America/Port-au-Prince": "-05:00", " america/new_york\n": "-05:00", "cet": "+01:00",
	} {
		assert.Equal(t, want, winter.In(mustZone(t, name)).Format("-07:00"), name)
		assert.Same(t, mustZone(t, name), mustZone(t, name), name)
	}
	for name, want := range map[string]string{
		"Local": "host", "localtime": "host", "./localtime": "unknown", "Europe": "unknown", "Europe/Atlantis": "unknown",
		"GMT+19": "out of range", "GMT+8:60": "out of range", "GMT＋8": "U+FF0B", strings.Repeat("A", 65): "longer than",
	} {
		_, err := schedule.LoadZone(name)
		assert.ErrorContains(t, err, want, name)
	}

	s, err := schedule.Parse("@daily", nil)
	require.NoError(t, err)
	assert.Same(t, time.UTC, s.Location())
	assert.Equal(t, "Asia/Dubai", mustParse(t, "TZ=Asia/Dubai @daily", "Europe/Oslo").Location().String())
}
