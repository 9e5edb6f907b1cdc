package schedule_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/job/schedule"
)

func mustZone(t testing.TB, name string) *time.Location {
	t.Helper()
	zone, err := schedule.LoadZone(name)
	require.NoError(t, err)
	return zone
}

func mustParse(t testing.TB, expr, zone string) *schedule.Schedule {
	t.Helper()
	s, err := schedule.Parse(expr, mustZone(t, zone))
	require.NoError(t, err)
	return s
}

func mustBound(t testing.TB, s *schedule.Schedule, b schedule.Bounds) *schedule.Schedule {
	t.Helper()
	s, err := s.Within(b)
	require.NoError(t, err)
	return s
}

func instant(t testing.TB, text string) time.Time {
	t.Helper()
	at, err := time.Parse(time.RFC3339, text)
	require.NoError(t, err)
	return at
}

// fires formats up to n fire times after from.
func fires(s *schedule.Schedule, from time.Time, n int, layout string) (times []string) {
	for fire := s.Next(from); !fire.IsZero() && len(times) < n; fire = s.Next(fire) {
		times = append(times, fire.Format(layout))
	}
	return times
}
