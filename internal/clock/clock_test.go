package clock

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWhoStandsDown(t *testing.T) {
	const day = 24 * time.Hour
	for name, c := range map[string]struct {
		peers   []time.Duration
		leap    time.Duration
		trusted bool
	}{
		"alone, it may leap":              {nil, day, true},
		"two that merely differ":          {[]time.Duration{day}, 0, true},
		"a leap away from the only peer":  {[]time.Duration{0}, day, false},
		"a leap back from the only peer":  {[]time.Duration{0}, -time.Hour, false},
		"a leap towards the only peer":    {[]time.Duration{day}, day, true},
		"outvoted by two":                 {[]time.Duration{day, day}, 0, false},
		"one of three is wrong, not this": {[]time.Duration{day, 0}, 0, true},
		"two against two":                 {[]time.Duration{day, day, 0}, 0, true},
		"a small step among small skews":  {[]time.Duration{2 * time.Second, -2 * time.Second}, 5 * time.Second, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var offset time.Duration
				clock := New(func() time.Time { return time.Now().Add(offset) })
				for i, peer := range c.peers {
					clock.Observe(strconv.Itoa(i), time.Now().Add(peer), time.Now())
				}
				time.Sleep(time.Hour) // Old readings stay good.
				before := clock.Read()
				offset = c.leap
				now := clock.Read()

				require.Equal(t, c.trusted, now.Trusted)
				require.Equal(t, c.leap != 0, now.Steps != before.Steps)
				if c.trusted {
					require.Equal(t, c.leap, time.Until(now.Wall))
				} else {
					require.Equal(t, c.peers[0], time.Until(now.Wall), "it goes by its peers")
				}
				clock.Retain(func(string) bool { return false })
				require.True(t, clock.Read().Trusted)
			})
		})
	}
}
