package flow_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
)

// upstream has one shard, which has succeeded for each window between the given seconds.
func upstream(name string, seconds ...int) flow.Upstream {
	u := flow.Upstream{Name: name, Receipts: &flow.Receipts{}}
	for i := 1; i < len(seconds); i++ {
		succeed(u, at(seconds[i-1]), at(seconds[i]))
	}
	return u
}

func succeed(u flow.Upstream, since, fire time.Time) {
	u.Put(scheduler.Receipt{Since: since, Fire: fire, Shards: 1}, 1, 0, fire)
}

// release releases all windows, and returns their windows.
func release(s *flow.State, pauses []jobstate.Pause, upstreams ...flow.Upstream) (windows string) {
	for _, window := range s.Windows(upstreams, &jobstate.Timeline{Pauses: pauses}) {
		*s, windows = s.Release(window), windows+spans(window.Span)
	}
	return windows
}

func TestFireInAPauseFallsIntoTheNextWindow(t *testing.T) {
	pause := []jobstate.Pause{{From: at(15), To: at(25)}}
	require.Equal(t, "(0,10](10,30]", release(&flow.State{}, pause, upstream("a", 0, 10, 20, 30)))
}

func TestFireInAPauseEndsAWindowIfTheNextHasGone(t *testing.T) {
	s, pause, a := &flow.State{}, []jobstate.Pause{{From: at(15), To: at(25)}}, upstream("a", 20, 30)
	a.State = &flow.State{}
	require.Equal(t, "(20,30]", release(s, pause, a))
	succeed(a, at(10), at(20))
	require.Equal(t, "(10,20]", release(s, pause, a))
}

func TestRerunOfATriggerIsNotFollowedAgain(t *testing.T) {
	s, a := &flow.State{}, upstream("a")
	for second := range 200 {
		succeed(a, triggerAt(second), triggerAt(second))
		require.NotEmpty(t, release(s, nil, a))
		a.Remove(triggerAt(second), 0, 0)
		*s = s.Prune(&flow.Receipts{}, []flow.Upstream{a})
	}
	require.Less(t, len(s.Triggers), 100)
	succeed(a, triggerAt(160), triggerAt(160))
	require.Empty(t, release(s, nil, a))
}

func unread(*flow.Fire) bool { return false }

func TestDailyFiresLastUntilTheMonthEnds(t *testing.T) {
	const day = 24 * 60 * 60
	daily := upstream("daily")
	for i := range 31 {
		succeed(daily, at(i*day), at((i+1)*day))
	}
	require.Empty(t, daily.OverLimit(at(32*day), unread))
	require.Len(t, daily.OverLimit(at(2*day+1).Add(flow.MaxAge), unread), 2)
}
