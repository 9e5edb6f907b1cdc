package cluster

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/clustertest"
	"github.com/rota/rota/job"
	"github.com/rota/rota/sharding"
)

func TestRunDescribesItsShardAndWindow(t *testing.T) {
	c := newCluster(t)
	c.NewNode("a").With(job.Spec{
		Name: "结算/eu", Schedule: "* * * * * ?", TimeZone: "Asia/Shanghai", ShardParams: []string{"AAAA", "BBBB"}, Param: "p",
	}, nil).Start()

	for i, param := range []string{"AAAA", "BBBB"} {
		r := c.Await(1, shard(i))[0]
		require.Positive(t, r.Token)
		require.Equal(t, "Asia/Shanghai", r.ScheduledAt.Location().String())
		require.False(t, r.Start.Before(r.ScheduledAt))
		require.Equal(t, job.Run{
			Job:   "结算/eu",
			ID:    fmt.Sprintf("%s/结算%%2Feu/%d/%s.000Z", c.Namespace, i, r.ScheduledAt.UTC().Format("2006-01-02T15:04:05")),
			Shard: i, Shards: 2, ShardParam: param, Param: "p", Attempt: 1, Token: r.Token,
			Since: r.ScheduledAt.Add(-time.Second * time.Duration(1+r.Folded)), ScheduledAt: r.ScheduledAt, Folded: r.Folded,
		}, r.Run)
	}
}

func TestJoinAndLeaveRepeatNothing(t *testing.T) {
	c := newCluster(t)
	work := func(ctx context.Context, _ job.Run) error {
		time.Sleep(30 * time.Millisecond)
		return ctx.Err()
	}
	start := func(name string) *node {
		return c.NewNode(name, func(c *rota.Config) { c.DrainTimeout = clustertest.WaitLimit }).With(frequent("work", 6), work).Start()
	}
	a := start("a")
	a.AwaitShards(6)
	b, d := start("b"), start("d")
	for _, n := range []*node{a, b, d} {
		n.AwaitShards(2)
		c.AwaitMore(4, on(n.Name))
	}
	staying := c.Attempts(on("d"))

	require.NoError(t, a.Stop())
	b.AwaitShards(3)
	d.AwaitShards(3)
	c.AwaitMore(12)
	for _, r := range c.Attempts(on("d"), shard(staying[0].Shard)) {
		require.Equal(t, staying[0].Token, r.Token, "a shard that stays keeps its token")
	}
	require.NoError(t, b.Stop())
	require.NoError(t, d.Stop())
	require.Zero(t, c.CountKeys("nodes/"))

	e := start("e")
	e.AwaitShards(6)
	c.AwaitMore(12)
	require.Zero(t, c.requireContiguous())
	require.Empty(t, c.Attempts(cancelled))
	require.Empty(t, c.Attempts(recovered))
}

func TestRebalanceWaitsForTheRun(t *testing.T) {
	c := newCluster(t)
	wait, open := c.gate()
	asked := make(chan struct{}, 2)
	c.NewNode("a").With(frequent("work", 2), func(ctx context.Context, run job.Run) error {
		select {
		case <-job.Yielding(ctx):
			asked <- struct{}{}
		case <-ctx.Done():
		}
		return wait(ctx, run)
	}).Start()
	c.Await(2)
	b := c.NewNode("b").With(frequent("work", 2), nil).Start()

	<-asked
	require.Zero(t, b.Health().Shards)
	open()
	first := c.Await(1, on("b"))[0]
	before := c.Attempts(on("a"), shard(first.Shard))[0]
	require.NoError(t, before.CancelCause)
	require.False(t, first.Start.Before(before.End))
	require.Greater(t, first.Token, before.Token)
	require.Zero(t, c.requireContiguous())
}

func TestNamesThatShareAPrefixNeverTouch(t *testing.T) {
	c := newCluster(t)
	a := c.NewNode("a")
	names := []string{"pay", "pay-eu", "pay/eu", "pay%2Feu", "pay/1"}
	for _, name := range names {
		a.With(frequent(name, 2), nil)
	}
	a.Start().AwaitShards(10)

	require.NoError(t, a.Unregister("pay"))
	require.NoError(t, c.DeleteJob(c.Ctx, "pay"))
	require.Equal(t, 8, c.CountKeys("shards/"))
	for _, name := range names[1:] {
		c.AwaitMore(4, of(name))
	}
	require.Zero(t, c.requireContiguous())
}

type nilError struct{ text string }

func (e *nilError) Error() string { return e.text }

func TestABrokenHandlerIsAFailedRun(t *testing.T) {
	c := newCluster(t)
	a := c.NewNode("a").With(frequent("healthy", 1), nil)
	handlers := map[string]job.Handler{
		"boom":             func(context.Context, job.Run) error { panic("boom") },
		"Goexit":           func(context.Context, job.Run) error { runtime.Goexit(); return nil },
		"nil pointer":      func(context.Context, job.Run) error { return (*nilError)(nil) },
		"ledger is closed": func(context.Context, job.Run) error { return errors.New("ledger is closed") },
	}
	for name, handler := range handlers {
		a.With(frequent(name, 1), handler)
	}
	a.Start()

	for name := range handlers {
		incident := c.awaitUnsuccessful(name, 2)[0]
		require.Equal(t, job.Failed, incident.Outcome)
		require.Contains(t, incident.Error, name)
	}
	c.AwaitMore(2, of("healthy"))
	require.Zero(t, c.requireContiguous())
	require.Positive(t, a.Logs.FilterMessage("run failed").Len())
}

func TestRegisterAndUnregisterDuringRun(t *testing.T) {
	c := newCluster(t)
	a, b := c.NewNode("a").Start(), c.NewNode("b").Start()
	a.With(frequent("late", 2), nil).AwaitShards(2)
	b.With(frequent("late", 2), nil).AwaitShards(1)

	require.NoError(t, a.Unregister("late"))
	require.ErrorIs(t, a.Unregister("late"), rota.ErrNotFound)
	b.AwaitShards(2)
	require.NoError(t, b.Unregister("late"))
	c.AwaitState("late", 0, rota.ShardNoNode)

	a.With(frequent("late", 2), nil).AwaitShards(2)
	c.AwaitMore(4, on("a"))
	require.Zero(t, c.requireContiguous())
}

func TestPlacementFollowsWeightsLabelsAndStrategies(t *testing.T) {
	c := newCluster(t)
	strategies := map[string]sharding.Strategy{
		"all on a": sharding.StrategyFunc(func(j sharding.Job, nodes []sharding.Node, _ []string) []string {
			for _, n := range nodes {
				if n.Name == "a" {
					return []string{n.ID, n.ID}
				}
			}
			return make([]string, j.Shards)
		}),
		"hangs": sharding.StrategyFunc(func(sharding.Job, []sharding.Node, []string) []string {
			<-c.Ctx.Done()
			return nil
		}),
	}
	start := func(name string, weight int) *node {
		own, picky, hung := frequent("own", 2), frequent("picky", 2), frequent("hung", 4)
		own.Strategy, picky.Selector, hung.Strategy = "all on a", map[string]string{"is": "b"}, "hangs"
		return c.NewNode(name, func(c *rota.Config) {
			c.Weight, c.Labels, c.Strategies = weight, map[string]string{"is": name}, strategies
		}).With(frequent("plain", 8), nil).With(own, nil).With(picky, nil).With(hung, nil).Start()
	}
	a, b := start("a", 1), start("b", 3)

	a.AwaitShards(2 + 2 + 0 + 1)
	b.AwaitShards(6 + 0 + 2 + 3)
	a.AwaitWarning("has not returned")
	c.Await(2, of("picky"))
	require.Empty(t, c.Attempts(of("picky"), on("a")))
}

func TestAStrategyThatKeepsChangingItsAnswerStopsMovingShards(t *testing.T) {
	c := newCluster(t)
	var calls atomic.Int64
	unstable := func(c *rota.Config) {
		c.Strategies = map[string]sharding.Strategy{"unstable": sharding.StrategyFunc(
			func(_ sharding.Job, nodes []sharding.Node, _ []string) []string {
				return []string{nodes[int(calls.Add(1))%len(nodes)].ID}
			})}
	}
	spec := frequent("work", 1)
	spec.Strategy = "unstable"
	c.NewNode("a", unstable).With(spec, nil).Start()
	c.NewNode("b", unstable).With(spec, nil).Start()
	c.AwaitMore(15)
	require.Less(t, calls.Load(), int64(15))
}

func TestAJobRunsWhereItsHandlerIs(t *testing.T) {
	c := newCluster(t)
	leader := c.NewNode("leader").Start()
	c.NewNode("b").With(frequent("only on b", 3), nil).Start().AwaitShards(3)
	c.Await(3, on("b"))
	require.True(t, leader.Health().Leader)
	require.Zero(t, leader.Health().Shards)
}

func TestNodesWithOneNameAreDifferentNodes(t *testing.T) {
	c := newCluster(t)
	a, twin := c.NewNode("a").With(frequent("work", 4), nil).Start(), c.NewNode("a").With(frequent("work", 4), nil).Start()
	a.AwaitShards(2)
	twin.AwaitShards(2)
	c.AwaitMore(8)
	require.Zero(t, c.requireContiguous())
}

func TestAnOnTimeRunNeedsNoEtcdCall(t *testing.T) {
	c := newCluster(t)
	a := c.NewNode("a").With(job.Spec{Name: "daily", Schedule: "0 2 * * *"}, nil)
	a.SetClock(time.Date(2030, 1, 1, 1, 0, 0, 0, time.UTC))
	a.Start().AwaitShards(1)

	a.Link.Cut(true)
	a.SetClock(time.Date(2030, 1, 1, 1, 59, 59, 700e6, time.UTC))
	require.Equal(t, time.Date(2030, 1, 1, 2, 0, 0, 0, time.UTC), c.Await(1)[0].ScheduledAt)
}

func TestRunWithEtcdUnreachable(t *testing.T) {
	c := newCluster(t)
	a := c.NewNode("a").With(frequent("work", 1), nil)
	require.ErrorContains(t, a.Health().Err(), "not running")
	a.Link.Cut(true)
	a.Launch()
	c.Until("Health names the address", func() bool { return mentions(a.Health().Problems, c.Endpoints[0]) })
	c.Until("the log says so", func() bool { return a.Logs.FilterMessageSnippet("etcd").Len() > 0 })

	b := c.NewNode("b")
	b.Link.Cut(true)
	require.NoError(t, b.Launch().Stop())

	a.Link.Cut(false)
	c.Await(1)
	c.Until("it is healthy", func() bool { return a.Health().Err() == nil })

	a.Link.Cut(true)
	require.NoError(t, a.Stop())
	require.ErrorContains(t, a.Run(c.Ctx), "twice")
}

func TestANewerFormatIsRefused(t *testing.T) {
	c := newCluster(t)
	c.Put("format", `{"version":3}`)
	err := c.NewNode("a").With(frequent("work", 1), nil).Run(c.Ctx)
	require.ErrorContains(t, err, "is in format 3 and this build knows format 2")
	require.ErrorContains(t, c.Pause(c.Ctx, "work"), "format 3")
	require.Equal(t, 1, c.CountKeys(""))
}
