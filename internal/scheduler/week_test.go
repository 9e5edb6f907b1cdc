package scheduler_test

import (
	"errors"
	"flag"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

var outage = flag.Duration("outage", 20*time.Minute, "how long the per-second job fails; a week is 168h")

// One shard of a hundred stands for all, as each has a record of its own.
func TestALongOutageTakesLittleSpaceAndIsRerunInOrder(t *testing.T) {
	const shards = 100
	parsed, err := jobstate.Parse("ns", mustJSON(newJob(rawSpec(job.Spec{Name: "j", Schedule: "* * * * * *", Shards: shards}), origin)), 1)
	require.NoError(t, err)
	env := scheduler.Env{Self: "a", Now: origin, Job: parsed, Wanted: true, MayStart: true, Slot: true}
	shard := scheduler.NewShard(7)
	var open window.Windows
	var irregular window.Ranges
	nextRun := func() job.Run {
		for {
			switch action := shard.Step(&env); action.Kind {
			case scheduler.Read:
				shard.Loaded(scheduler.Record{}, 0)
			case scheduler.Store:
				for _, change := range action.Write.Windows {
					change.Apply(&open, &irregular)
				}
				shard.Stored(2)
			case scheduler.Start:
				return action.Run
			default:
				env.Now = action.Wake
			}
		}
	}

	var failed []string
	for range int(outage.Seconds()) {
		failed = append(failed, nextRun().ID)
		shard.Ended(parsed, env.Now, failover.Ending{Err: errors.New("dial tcp 10.0.0.7:5432: connect: connection refused")})
	}
	nextRun()
	shard.Ended(parsed, env.Now, failover.Ending{})
	require.Equal(t, len(failed), open.Count())
	bytes := shards * len(mustJSON(open))
	t.Logf("%d windows of %d shards take %d bytes", len(failed), shards, bytes)
	require.Less(t, bytes, 1<<20)

	var planner window.Planner
	planner.Add(1, 7, open.Inputs, open.Open)
	env.Requests = scheduler.Requests{{Cause: job.Rerun, Generation: 1, Plan: planner.Plan(shards), ID: 1, Revision: 3}}
	for _, id := range failed {
		if run := nextRun(); run.ID != id || !run.Recovered || run.ScheduledAt.Sub(run.Since) != time.Second {
			t.Fatalf("expected %s again, and got %+v", id, run)
		}
		shard.Ended(parsed, env.Now, failover.Ending{})
	}
	require.Equal(t, job.Scheduled, nextRun().Cause)
	require.True(t, open.Empty())
}
