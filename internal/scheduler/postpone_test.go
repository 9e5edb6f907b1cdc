package scheduler_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

func TestARunThatYieldsToAResizeHasOnePeriodToFinish(t *testing.T) {
	for _, finishes := range []bool{true, false} {
		s := newScript(t, job.Spec{Shards: 2})
		s.advance(10)
		s.edit("shards", 3)
		s.end(failover.Ending{Err: job.ErrYield, AskedToYield: true})
		s.resize(scheduler.Record{Since: at(10)})
		s.advance(19.9)
		require.False(t, s.action.Yield)
		s.advance(20)
		require.True(t, s.action.Yield)
		if finishes {
			s.finish(nil)
			require.Zero(t, s.stored.Failures)
		} else {
			s.end(failover.Ending{Err: job.ErrYield, AskedToYield: true})
			require.Equal(t, job.Lost, s.stored.Last.Outcome)
		}
		require.True(t, s.resize(scheduler.Record{Since: at(10)}))
		require.Equal(t, 3, s.run.Shards)
	}
}

func TestAnEndedPauseMovesWithItsParameter(t *testing.T) {
	declare := func(params ...string) jobstate.RawSpec {
		return rawSpec(job.Spec{Name: "j", Schedule: "@every 10s", Shards: len(params), ShardParams: params})
	}
	j := newJob(declare("acme", "bolt", "frozen"), at(1))
	for _, shard := range []int{0, 2} {
		j, _ = j.PauseShard(shard, at(2))
		j = j.ResumeShard(shard, at(50), false)
	}
	j, _ = scheduler.Resize(j.Declare(declare("bolt", "frozen", "dune"), at(60)), nil, 3, at(60))
	require.Equal(t, []jobstate.Pause{{From: at(2), To: at(50), Shard: 1}}, j.ShardPauses)
}

func TestAResizeThatFormat1LeftWaitingForAPauseGivesUpItsCut(t *testing.T) {
	j := jobstate.Record{Timeline: jobstate.Timeline{Resizing: true, Cut: at(10), ShardPauses: []jobstate.Pause{{From: at(2), Shard: 1}}}}
	next, changed := j.ReviewResize(false, 2, at(60))
	require.True(t, changed)
	require.Equal(t, []time.Time{{}, at(60)}, []time.Time{next.Cut, next.ResizeBegan})
	require.True(t, j.ResizeUnderWay(1), "a pause of a shard that an earlier resize removed does not count")
}
