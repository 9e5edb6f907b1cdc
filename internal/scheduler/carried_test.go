package scheduler_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

func TestAnAtMostOnceJobIsParkedAfterFourLostRunsInARow(t *testing.T) {
	s := newScript(t, job.Spec{AtMostOnce: true})
	s.advance(10)
	for range 3 {
		s.crash("v1")
	}
	s.finish(nil) // That clears it.
	require.Zero(t, s.stored.Seen())
	s.happens = nil

	for range 10 {
		s.crash("v1")
	}
	require.Equal(t, failover.MaxRecoveries, s.runs())
	require.Equal(t, scheduler.Parked, s.stored.State)

	s.crash("v2")
	require.Equal(t, 1, s.runs(), "a new build gets one try")
	s.crash("v2")
	require.Zero(t, s.runs())
	s.give(scheduler.Unpark, 0)
	require.Equal(t, 1, s.runs())
}

func TestACarriedSuspectIsBlamedBesideOneThatNeverEnds(t *testing.T) {
	var suspects failover.Suspects[string]
	long, carried := failover.Suspicion{Crashes: 2, Newest: true}, failover.Suspicion{Crashes: 2, Carried: true}
	suspects.Ask("long", long, origin)
	require.Equal(t, []string{"long"}, suspects.Advance(origin))
	suspects.Ask("carried", carried, origin)
	require.Empty(t, suspects.Advance(origin.Add(59*time.Second)))

	now := origin.Add(time.Minute)
	suspects.Advance(now)
	suspects.Unmarked("long")
	require.Equal(t, []string{"carried"}, suspects.Advance(now))
	overlap, _ := suspects.Ask("carried", carried, now)

	shard := scheduler.NewShard(0)
	shard.Inherit([]scheduler.BroadcastStart{{}, {Suspicion: carried.During(overlap)}, {}})
	require.Equal(t, 3, shard.Record().Crashes, "nodes that die together count once")
}
