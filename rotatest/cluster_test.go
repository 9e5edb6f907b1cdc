package rotatest_test

import (
	"context"
	"errors"
	"flag"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
	"github.com/rota/rota/rotatest"
	"github.com/rota/rota/sharding"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // These tests mostly wait.
	goleak.VerifyTestMain(m)
}

var (
	noon   = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	atNoon = rotatest.Options{Time: noon}
)

func nightly(shards int) job.Spec {
	return job.Spec{Name: "settle", Schedule: "0 0 2 * * ?", Shards: shards}
}

func with(spec job.Spec, handler job.Handler) rotatest.Setup {
	return func(n *rota.Node) error { return n.Register(spec, handler) }
}

func succeed(context.Context, job.Run) error { return nil }

func hangAtFirst(ctx context.Context, run job.Run) error {
	if !run.Recovered {
		<-ctx.Done()
	}
	return ctx.Err()
}

// spread counts each node's shards as etcd has them.
func spread(t *testing.T, c *rotatest.Cluster) map[string]int {
	status, err := c.Client.Job(t.Context(), "settle")
	require.NoError(t, err)
	counts := map[string]int{}
	for _, shard := range status.Shards {
		counts[shard.Node]++
	}
	return counts
}

func TestEachChangeReturnsAtRest(t *testing.T) {
	t.Parallel()
	c := atNoon.Start(t, 2, with(nightly(12), succeed))
	require.Equal(t, map[string]int{"node-1": 6, "node-2": 6}, spread(t, c))
	third := c.Add()
	require.Equal(t, map[string]int{"node-1": 4, "node-2": 4, "node-3": 4}, spread(t, c))
	c.Nodes()[0].Stop()
	require.Equal(t, map[string]int{"node-2": 6, "node-3": 6}, spread(t, c))
	lease := third.Health().Lease
	third.ExpireLease()
	require.NotEqual(t, lease, third.Health().Lease)
	require.Equal(t, map[string]int{"node-2": 6, "node-3": 6}, spread(t, c))
	c.Nodes()[0].Crash()
	require.Equal(t, map[string]int{"node-3": 12}, spread(t, c))
	require.Same(t, third, c.Leader())
	c.AddWith(with(nightly(12), succeed), func(config *rota.Config) { config.NodeID, config.Weight = "big", 3 })
	require.Equal(t, map[string]int{"node-3": 3, "big": 9}, spread(t, c))
	require.Empty(t, c.Runs())
}

func TestRestAllowsForStrategiesAndSelectors(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	random := sharding.StrategyFunc(func(_ sharding.Job, nodes []sharding.Node, _ []string) []string {
		return []string{nodes[int(calls.Add(1))%len(nodes)].ID}
	})
	options := rotatest.Options{Namespace: "a/b", Config: func(config *rota.Config) {
		config.Strategies = map[string]sharding.Strategy{"random": random}
	}}
	c := options.Start(t, 2, func(n *rota.Node) error {
		return errors.Join(
			n.Register(job.Spec{Name: "own/100%", Schedule: "@manual", Strategy: "random"}, succeed),
			n.Register(job.Spec{Name: "settle", Schedule: "@manual", Selector: map[string]string{"gpu": "yes"}}, succeed))
	})
	require.Contains(t, c.Nodes(), c.Owner("own/100%", 0))
	require.Equal(t, map[string]int{"": 1}, spread(t, c))
}

func TestACrashLosesWhatTheHandlerReturns(t *testing.T) {
	t.Parallel()
	var cause atomic.Value
	c := atNoon.Start(t, 1, with(nightly(1), func(ctx context.Context, run job.Run) error {
		if !run.Recovered {
			_ = job.SaveCheckpoint(ctx, "half")
			<-ctx.Done()
			cause.Store(context.Cause(ctx))
		}
		return nil
	}))
	c.AdvanceToFire("settle")
	c.WaitUntil("the checkpoint is saved", func() bool {
		status, err := c.Client.Job(t.Context(), "settle")
		return err == nil && status.Shards[0].Checkpoint == "half"
	})
	c.Owner("settle", 0).Crash()
	require.Empty(t, c.Nodes())

	next := c.Add()
	again := c.WaitEnded(1, rotatest.On(next), rotatest.Recovered)[0]
	require.Equal(t, "half", again.Checkpoint)
	require.False(t, c.Runs()[0].Ended)
	c.WaitUntil("the first handler has returned", func() bool { return cause.Load() != nil })
	require.ErrorIs(t, cause.Load().(error), job.ErrLeaseLost)
}

func TestACrashAfterWaitEndedRepeatsNothing(t *testing.T) {
	t.Parallel()
	c := atNoon.Start(t, 3, with(nightly(3), succeed))
	for night := 1; night <= 2; night++ {
		fire := c.AdvanceToFire("settle")
		require.True(t, fire.Equal(time.Date(2030, 1, 1+night, 2, 0, 0, 0, time.UTC)), fire)
		c.WaitEnded(3 * night)[3*night-1].Node.Crash()
	}
	c.AdvanceToFire("settle")
	c.WaitEnded(9)
	require.Empty(t, c.Runs(rotatest.Recovered))
	require.Len(t, c.Runs(rotatest.Shard(1), rotatest.Job("settle")), 3)
}

func TestAdvancingMissesTheFiresOnTheWay(t *testing.T) {
	t.Parallel()
	c := atNoon.Start(t, 6, with(nightly(1), succeed)) // Only five show their clocks.
	c.Advance(time.Millisecond)
	c.Advance(72 * time.Hour)
	run := c.WaitEnded(1)[0]
	require.Equal(t, 2, run.Folded)
	require.Equal(t, job.Scheduled, run.Cause)
	require.True(t, run.ScheduledAt.Equal(noon.Add(62*time.Hour)), run.ScheduledAt)
}

func TestAPartitionedNodeOverlapsItsSuccessorUntilHealed(t *testing.T) {
	t.Parallel()
	options := rotatest.Options{Time: noon, Config: func(config *rota.Config) { config.LeaseTTL = time.Hour }}
	c := options.Start(t, 2, with(nightly(1), hangAtFirst))
	c.AdvanceToFire("settle")
	first := c.WaitStarted(1)[0]
	first.Node.Partition()
	c.Settle()
	require.Same(t, first.Node, c.Owner("settle", 0))

	first.Node.ExpireLease()
	require.Greater(t, c.WaitEnded(1, rotatest.Succeeded)[0].Token, first.Token)
	require.False(t, c.Runs()[0].Ended)

	first.Node.Heal()
	require.ErrorIs(t, c.WaitEnded(1, rotatest.On(first.Node))[0].CancelCause, job.ErrLeaseLost)
}

func TestTheClockMovesPastAPartitionedLeader(t *testing.T) {
	t.Parallel()
	c := atNoon.Start(t, 2, with(nightly(2), succeed))
	away := c.Leader()
	away.Partition()
	c.AdvanceToFire("settle")
	c.WaitEnded(2, rotatest.On(c.Leader()))
	away.Heal()
	require.Equal(t, map[string]int{"node-1": 1, "node-2": 1}, spread(t, c))
}

func TestStopDrains(t *testing.T) {
	t.Parallel()
	finish := make(chan struct{})
	c := atNoon.Start(t, 2, with(nightly(1), func(ctx context.Context, _ job.Run) error {
		<-finish
		return ctx.Err()
	}))
	c.AdvanceToFire("settle")
	node := c.WaitStarted(1)[0].Node
	var stopping sync.WaitGroup
	stopping.Go(node.Stop)
	c.WaitUntil("it drains", func() bool { return node.Health().Err() != nil })
	close(finish)
	stopping.Wait()
	require.NotSame(t, node, c.Owner("settle", 0))
	require.Len(t, c.Runs(), 1)
	require.Len(t, c.Runs(rotatest.Succeeded), 1)
}

func TestTasksRetriesAndHooksFollowTheClock(t *testing.T) {
	t.Parallel()
	var wrapped, ended atomic.Int64
	options := rotatest.Options{Time: noon, Config: func(config *rota.Config) {
		config.Middleware = []job.Middleware{func(next job.Handler) job.Handler {
			wrapped.Add(1)
			return next
		}}
		config.OnEvent = func(e job.Event) {
			if e.Kind == job.Ended {
				ended.Add(1)
			}
		}
	}}
	c := options.Start(t, 2, func(n *rota.Node) error {
		return n.RegisterQueue(job.Queue{Name: "orders", Backoff: job.Backoff{Min: time.Hour, Max: time.Hour}},
			func(_ context.Context, run job.Run) error {
				if run.Attempt == 1 {
					panic("not yet")
				}
				return nil
			})
	})
	require.NoError(t, c.Client.PutTask(t.Context(), "orders", job.Task{ID: "7"}))
	first := c.WaitEnded(1, rotatest.Task("7"))[0]
	require.ErrorContains(t, first.Err, "panicked")
	require.WithinRange(t, first.ScheduledAt, noon, c.Now(), "the client's now is the cluster's")
	c.Advance(time.Hour)
	require.NoError(t, c.WaitEnded(2, rotatest.Task("7"))[1].Err)
	_, err := c.Client.GetTask(t.Context(), "orders", "7")
	require.ErrorIs(t, err, rota.ErrNotFound)
	require.EqualValues(t, 2, wrapped.Load())
	c.WaitUntil("the hook has seen both ends", func() bool { return ended.Load() == 2 })
}

func TestALongPartitionLetsTheLeaseExpire(t *testing.T) {
	t.Parallel()
	c := atNoon.Start(t, 0, with(nightly(1), hangAtFirst))
	away := c.AddWith(with(nightly(1), hangAtFirst), func(config *rota.Config) { config.LeaseTTL = 3 * time.Second })
	c.AdvanceToFire("settle")
	c.WaitStarted(1)
	away.Partition()
	other := c.Add()
	c.WaitEnded(1, rotatest.On(other), rotatest.Recovered)
	require.ErrorIs(t, c.WaitEnded(1, rotatest.On(away))[0].CancelCause, job.ErrLeaseLost)
}

func TestRestAllowsForBroadcastsAndDrains(t *testing.T) {
	t.Parallel()
	c := atNoon.Start(t, 2, func(n *rota.Node) error {
		return errors.Join(n.Register(nightly(2), succeed),
			n.Register(job.Spec{Name: "refresh", Schedule: "0 0 13 * * ?", Broadcast: true}, succeed))
	})
	require.NoError(t, c.Client.Drain(t.Context(), "node-1"))
	c.Settle()
	require.Equal(t, map[string]int{"node-2": 2}, spread(t, c))
	c.AdvanceToFire("refresh")
	runs := c.WaitEnded(2, rotatest.Job("refresh"))
	require.NotSame(t, runs[0].Node, runs[1].Node)

	request, err := c.Client.Trigger(t.Context(), "settle", rota.Trigger{})
	require.NoError(t, err)
	require.WithinRange(t, c.WaitEnded(2, rotatest.Job("settle"))[0].ScheduledAt, noon, c.Now())
	progress, err := c.Client.Progress(t.Context(), "settle", request.ID)
	require.NoError(t, err)
	require.True(t, progress.Done)

	require.NoError(t, c.Client.Drain(t.Context(), "node-2"))
	c.Settle()
	require.NoError(t, c.Client.Undrain(t.Context(), "node-1"))
	c.Settle()
	require.Equal(t, map[string]int{"node-1": 2}, spread(t, c))
}
