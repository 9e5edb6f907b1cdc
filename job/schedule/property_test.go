package schedule_test

import (
	"archive/zip"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"sort"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/job/schedule"
)

var seed = flag.Uint64("seed", 1, "seed of the property tests")

func newRand(t *testing.T) *rand.Rand {
	t.Logf("-seed=%d", *seed)
	return rand.New(rand.NewPCG(*seed, 0))
}

// compare checks Next, Latest and Count against want, which lists every fire in
// (from, through]. It then does so again under random bounds.
func compare(t *testing.T, r *rand.Rand, expr string, zone *time.Location, from, through time.Time, want []time.Time) {
	t.Helper()
	s, err := schedule.Parse(expr, zone)
	require.NoError(t, err)
	fires := want
	pick := func() time.Time {
		if len(fires) > 0 && r.IntN(2) == 0 {
			if at := fires[r.IntN(len(fires))].Add(time.Duration(r.IntN(3) - 1)); !at.After(through) {
				return at
			}
		}
		return from.Add(time.Duration(r.Int64N(int64(through.Sub(from)))))
	}
	var b schedule.Bounds
	for range 2 {
		upTo := func(at time.Time) int {
			return sort.Search(len(want), func(i int) bool { return want[i].After(at) })
		}
		check := func(ok bool, what string, at time.Time, got any) {
			if !ok {
				t.Fatalf("%q in %s within %v: %s %s gave %v", expr, zone, b, what, at.In(zone), got)
			}
		}
		count := s.Count(from, through)
		check(count == len(want), "Count from", from, count)
		for range 6 {
			at, other := pick(), pick()
			i, next, latest, count := upTo(at), s.Next(at), s.Latest(at), s.Count(at, other)
			check(i < len(want) && next.Equal(want[i]) || i == len(want) && (next.IsZero() || next.After(through)), "Next", at, next)
			check(i > 0 && latest.Equal(want[i-1]) || i == 0 && !latest.After(from), "Latest", at, latest)
			check(count == max(upTo(other)-i, 0), "Count from", at, count)
		}

		b = schedule.Bounds{Start: pick(), End: pick(), Exclude: []string{pick().In(zone).Format(time.DateOnly)}}
		if b.End.Before(b.Start) {
			b.Start, b.End = time.Time{}, through
		}
		s = mustBound(t, s, b)
		want = slices.DeleteFunc(slices.Clone(want), func(fire time.Time) bool {
			return fire.Before(b.Start) || fire.After(b.End) || fire.In(zone).Format(time.DateOnly) == b.Exclude[0]
		})
	}
}

// randomList returns a field that lists values below n, and a test for them.
func randomList(r *rand.Rand, n int) (string, func(int) bool) {
	values := r.Perm(n)[:1+r.IntN(n)]
	member := make([]bool, n)
	for _, v := range values {
		member[v] = true
	}
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(values), "[]"), " ", ","), func(v int) bool { return member[v] }
}

// matching lists the times from+step, from+2*step and so on that match.
func matching(from, through time.Time, step time.Duration, match func(time.Time) bool) (times []time.Time) {
	for at := from.Add(step); !at.After(through); at = at.Add(step) {
		if match(at) {
			times = append(times, at)
		}
	}
	return times
}

func TestClockFieldsAgainstBruteForce(t *testing.T) {
	r := newRand(t)
	for range 40 {
		seconds, second := randomList(r, 60)
		minutes, minute := randomList(r, 60)
		hours, hour := randomList(r, 24)
		from := time.Unix(r.Int64N(6e9)-1e9, 0).UTC()
		through := from.Add(4 * time.Hour)
		compare(t, r, seconds+" "+minutes+" "+hours+" * * ?", time.UTC, from, through,
			matching(from, through, time.Second, func(at time.Time) bool {
				return second(at.Second()) && minute(at.Minute()) && hour(at.Hour())
			}))
	}
}

func TestEveryAgainstBruteForce(t *testing.T) {
	r, zone := newRand(t), mustZone(t, "GMT+3")
	for range 40 {
		interval := 10 + r.Int64N(900)
		from := time.Date(1950+r.IntN(100), time.May, 1, 23, 59, 58, 0, zone)
		through := from.Add(4 * time.Second)
		compare(t, r, fmt.Sprintf("@every %dms", interval), zone, from, through,
			matching(from, through, time.Millisecond, func(at time.Time) bool { return at.UnixMilli()%interval == 0 }))
	}
}

func TestDayFieldsAgainstBruteForce(t *testing.T) {
	length := func(d time.Time) int { return d.AddDate(0, 1, -d.Day()).Day() }
	// nearest reports whether d is its month's closest working day to a date.
	nearest := func(d time.Time, date int) bool {
		for _, shift := range []int{0, -1, 1, -2, 2} {
			c := d.AddDate(0, 0, date+shift-d.Day())
			if c.Month() == d.Month() && c.Weekday() != time.Saturday && c.Weekday() != time.Sunday {
				return date >= 1 && date <= length(d) && c.Equal(d)
			}
		}
		return false
	}
	r := newRand(t)
	for n := 1; n <= 31; n++ {
		w, k := time.Weekday(r.IntN(7)), 1+r.IntN(5)
		for expr, match := range map[string]func(time.Time) bool{
			fmt.Sprintf("0 0 0 %dW * ?", n):             func(d time.Time) bool { return nearest(d, n) },
			fmt.Sprintf("0 0 0 L-%d * ?", n-1):          func(d time.Time) bool { return d.Day() == length(d)-n+1 },
			fmt.Sprintf("0 0 0 L-%dW * ?", n-1):         func(d time.Time) bool { return nearest(d, length(d)-n+1) },
			fmt.Sprintf("quartz:0 0 0 ? * %dL", w+1):    func(d time.Time) bool { return d.Weekday() == w && d.Day()+7 > length(d) },
			fmt.Sprintf("spring:0 0 0 ? * %d#%d", w, k): func(d time.Time) bool { return d.Weekday() == w && (d.Day()+6)/7 == k },
			fmt.Sprintf("spring:0 0 0 %d * %d", n, w):   func(d time.Time) bool { return d.Weekday() == w && d.Day() == n },
			fmt.Sprintf("unix:0 0 %d */%d %d", n, k, w): func(d time.Time) bool { return (d.Weekday() == w || d.Day() == n) && int(d.Month()-1)%k == 0 },
		} {
			r := rand.New(rand.NewPCG(*seed, uint64(n))) // so that the map's order does not matter
			from := time.Date(1960+r.IntN(160), time.March, 1, 0, 0, 0, 0, time.UTC)
			through := from.AddDate(4, 0, 0)
			compare(t, r, expr, time.UTC, from, through, matching(from, through, 24*time.Hour, match))
		}
	}
}

// everyZone returns each IANA zone that Go ships, both as LoadZone finds it and
// from Go's own copy, which is what a machine with no zone files uses.
func everyZone(t *testing.T) (zones []*time.Location) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		t.Skip("no Go toolchain to list the zones:", err)
	}
	archive, err := zip.OpenReader(filepath.Join(strings.TrimSpace(string(root)), "lib", "time", "zoneinfo.zip"))
	if err != nil {
		t.Skip("this Go toolchain has no list of zones:", err)
	}
	defer func() { require.NoError(t, archive.Close()) }()
	for _, file := range archive.File {
		data, err := fs.ReadFile(archive, file.Name)
		require.NoError(t, err)
		shipped, err := time.LoadLocationFromTZData(file.Name, data)
		require.NoError(t, err)
		zones = append(zones, mustZone(t, file.Name), shipped)
	}
	require.NotEmpty(t, zones)
	return zones
}

// clockChanges returns the hours of a year in which the zone's offset changes.
func clockChanges(zone *time.Location, year int) (hours []time.Time) {
	changes := func(at time.Time, within time.Duration) bool {
		_, before := at.In(zone).Zone()
		_, after := at.Add(within).In(zone).Zone()
		return before != after
	}
	const week = 7 * 24 * time.Hour
	for at := time.Date(year, time.January, 1, 0, 0, 0, 0, time.UTC); at.Year() == year; at = at.Add(week) {
		if changes(at, week) {
			n := sort.Search(7*24, func(n int) bool { return changes(at, time.Duration(n+1)*time.Hour) })
			hours = append(hours, at.Add(time.Duration(n)*time.Hour))
		}
	}
	return hours
}

func TestEveryZoneAgainstBruteForce(t *testing.T) {
	r := newRand(t)
	for _, zone := range everyZone(t) {
		// Since 1973 every offset has been a whole number of minutes.
		hours := append(clockChanges(zone, 1973+r.IntN(54)), clockChanges(zone, 2027+r.IntN(30))...)
		if len(hours) == 0 {
			hours = append(hours, time.Date(2048, time.December, 31, 0, 0, 0, 0, time.UTC))
		}
		for _, hour := range hours {
			compareAround(t, r, zone, hour, 2*time.Hour)
		}
	}
}

func TestOddChangesAgainstBruteForce(t *testing.T) {
	for name, year := range map[string]int{
		"Pacific/Apia":          2011, // skipped a day
		"Pacific/Kwajalein":     1969, // repeated 23 hours
		"America/St_Johns":      2005, // went back to the day before, at 00:01
		"America/Nuuk":          2031, // skips the last hour of a day
		"America/Ciudad_Juarez": 2022, // changed twice in a month
		"Antarctica/Troll":      2031, // moves by two hours
	} {
		r, zone := newRand(t), mustZone(t, name)
		for _, hour := range clockChanges(zone, year) {
			for range 4 {
				compareAround(t, r, zone, hour, 30*time.Hour)
			}
		}
	}
}

// compareAround watches the zone's clock minute by minute, and applies the
// daylight-saving rule as the package comment states it.
func compareAround(t *testing.T, r *rand.Rand, zone *time.Location, hour time.Time, reach time.Duration) {
	t.Helper()
	wall := func(at time.Time) int {
		_, offset := at.In(zone).Zone()
		return int((at.Unix()+int64(offset))/60 + 1000*24*60) // in minutes, and positive in 1969
	}
	from, through := hour.Add(-reach), hour.Add(reach)
	minutes, inMinutes := randomList(r, 60)
	hours, inHours := randomList(r, 24)
	step := 5 + r.IntN(30)

	shown := wall(from)
	fixed := matching(from, through, time.Minute, func(at time.Time) (fires bool) {
		for now := wall(at); shown < now; {
			shown++
			fires = fires || inMinutes(shown%60) && inHours(shown/60%24)
		}
		return fires
	})
	compare(t, r, minutes+" "+hours+" * * *", zone, from, through, fixed)

	elapsed := matching(from, through, time.Minute, func(at time.Time) bool {
		now := wall(at)
		return now%60%step == 0 && inHours(now/60%24)
	})
	compare(t, r, fmt.Sprintf("*/%d %s * * *", step, hours), zone, from, through, elapsed)
}
