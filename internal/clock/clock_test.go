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
				clock := New(func() time.Time { return time.Now().Add(offset) }, time.Minute)
				for i, peer := range c.peers {
					clock.Observe(strconv.Itoa(i), ahead(peer))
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
				clock.Retain(nobody)
				time.Sleep(time.Minute)
				require.True(t, clock.Read().Trusted)
			})
		})
	}
}

func ahead(d time.Duration) Sample { return Sample{Wall: time.Now().Add(d), Seen: time.Now()} }

func nobody(string) bool { return false }

func TestANewcomerMustAgreeWithTheWorkingNodes(t *testing.T) {
	for name, c := range map[string]struct {
		working, distrusted []time.Duration
		works               bool
	}{
		"nobody else":                  {works: true},
		"one that agrees":              {working: []time.Duration{9 * time.Second}, works: true},
		"one that is ahead":            {working: []time.Duration{time.Hour}},
		"one that is behind":           {working: []time.Duration{-time.Hour}},
		"only one that doubts itself":  {distrusted: []time.Duration{time.Hour}, works: true},
		"it agrees with the wrong one": {working: []time.Duration{time.Hour}, distrusted: []time.Duration{0}},
	} {
		t.Run(name, func(t *testing.T) {
			clock := New(nil, time.Minute)
			clock.Join()
			require.False(t, clock.Read().MayWork())
			for i, d := range c.distrusted {
				sample := ahead(d)
				sample.Distrusted = true
				clock.Observe("distrusted"+strconv.Itoa(i), sample)
			}
			for i, d := range c.working {
				clock.Observe(strconv.Itoa(i), ahead(d))
			}
			clock.Accept()
			require.Equal(t, c.works, clock.Read().MayWork())
		})
	}
}

func TestAContradictedClockAfterItsPeersHaveLeft(t *testing.T) {
	for _, newcomer := range []bool{true, false} {
		for _, wrong := range []time.Duration{time.Hour, -time.Hour} {
			synctest.Test(t, func(t *testing.T) {
				var offset time.Duration
				clock := New(func() time.Time { return time.Now().Add(offset) }, time.Minute)
				works := func() bool { clock.Accept(); return clock.Read().MayWork() }
				if newcomer {
					clock.Join()
				} else {
					clock.Observe("peer", ahead(0))
				}
				offset = wrong
				clock.Observe("peer", ahead(0))
				time.Sleep(time.Hour)
				clock.Retain(nobody)
				require.False(t, works(), "the peer may only be restarting")
				time.Sleep(time.Minute)
				require.Equal(t, wrong < 0, works(), "only a clock that is behind can start nothing early")
				offset = 0
				require.True(t, works())
			})
		}
	}
}

func TestALateSampleDoesNotOutlastItsPeer(t *testing.T) {
	clock := New(nil, time.Minute)
	clock.Join()
	sample := ahead(-time.Minute)
	sample.MaybeLate = true
	clock.Observe("peer", sample)
	require.True(t, clock.Read().Refused())
	clock.Retain(nobody)
	clock.Accept()
	require.True(t, clock.Read().MayWork())
}
