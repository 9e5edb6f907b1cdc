package schedule_test

import (
	"testing"
	"time"

	"github.com/robfig/cron/v3"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/job/schedule"
)

// BenchmarkNext asks each library for the fire after each of a year's fires, as
// a scheduler does.
func BenchmarkNext(b *testing.B) {
	for _, c := range []struct{ name, expr string }{
		{"minutely", "* * * * *"},
		{"daily", "30 9 * * *"},
		{"monthly", "30 9 15 * *"},
	} {
		for _, zone := range []struct{ label, name string }{{"UTC", "UTC"}, {"NewYork", "America/New_York"}} {
			ours := mustParse(b, c.expr, zone.name)
			theirs, err := cron.ParseStandard("CRON_TZ=" + zone.name + " " + c.expr)
			require.NoError(b, err)
			start := time.Date(2027, time.January, 1, 0, 0, 0, 0, ours.Location())
			run := func(s cron.Schedule) func(*testing.B) {
				return func(b *testing.B) {
					b.ReportAllocs()
					at, end := start, start.AddDate(1, 0, 0)
					for b.Loop() {
						if at = s.Next(at); at.After(end) {
							at = start
						}
					}
				}
			}
			b.Run(c.name+"/"+zone.label+"/rota", run(ours))
			b.Run(c.name+"/"+zone.label+"/robfig", run(theirs))
		}
	}
}

func BenchmarkCatchUp(b *testing.B) {
	s := mustParse(b, "* * * * * ?", "America/New_York")
	from := instant(b, "2027-03-01T00:00:00Z")
	now := from.AddDate(0, 1, 0)
	for b.Loop() {
		s.Count(from, s.Latest(now))
	}
}

func BenchmarkParse(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		if _, err := schedule.Parse("0 0 9 ? * MON-FRI", nil); err != nil {
			b.Fatal(err)
		}
	}
}
