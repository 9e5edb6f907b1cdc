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
	"github.com/rota/rota/job"
	"github.com/rota/rota/sharding"
)

func TestRunDescribesItsShardAndWindow(t *testing.T) {
	c := newCluster(t)
	c.node("a").with(job.Spec{
		Name: "结算/eu", Schedule: "* * * * * ?", TimeZone: "Asia/Shanghai", ShardParams: []string{"AAAA", "BBBB"}, Param: "p",
	}, nil).start()

	for i, param := range []string{"AAAA", "BBBB"} {
		r := c.await(1, shard(i))[0]
		require.Positive(t, r.Token)
		require.Equal(t, "Asia/Shanghai", r.ScheduledAt.Location().String())
		require.False(t, r.start.Before(r.ScheduledAt))
		require.Equal(t, job.Run{
			Job:   "结算/eu",
			ID:    fmt.Sprintf("%s/结算%%2Feu/%d/%s.000Z", c.namespace, i, r.ScheduledAt.UTC().Format("2006-01-02T15:04:05")),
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
		return c.node(name, func(c *rota.Config) { c.DrainTimeout = patience }).with(often("work", 6), work).start()
	}
	a := start("a")
	a.owns(6)
	b, d := start("b"), start("d")
	for _, n := range []*node{a, b, d} {
		n.owns(2)
		c.more(4, on(n.name))
	}
	staying := c.all(on("d"))

	require.NoError(t, a.stop())
	b.owns(3)
	d.owns(3)
	c.more(12)
	for _, r := range c.all(on("d"), shard(staying[0].Shard)) {
		require.Equal(t, staying[0].Token, r.Token, "a shard that stays keeps its token")
	}
	require.NoError(t, b.stop())
	require.NoError(t, d.stop())
	require.Zero(t, c.keys("nodes/"))

	e := start("e")
	e.owns(6)
	c.more(12)
	require.Zero(t, c.requireTiled())
	require.Empty(t, c.all(cancelled))
	require.Empty(t, c.all(recovered))
}

func TestRebalanceWaitsForTheRun(t *testing.T) {
	c := newCluster(t)
	wait, open := c.gate()
	asked := make(chan struct{}, 2)
	c.node("a").with(often("work", 2), func(ctx context.Context, run job.Run) error {
		select {
		case <-job.Yielding(ctx):
			asked <- struct{}{}
		case <-ctx.Done():
		}
		return wait(ctx, run)
	}).start()
	c.await(2)
	b := c.node("b").with(often("work", 2), nil).start()

	<-asked
	require.Zero(t, b.Health().Shards)
	open()
	first := c.await(1, on("b"))[0]
	before := c.all(on("a"), shard(first.Shard))[0]
	require.NoError(t, before.cause)
	require.False(t, first.start.Before(before.end))
	require.Greater(t, first.Token, before.Token)
	require.Zero(t, c.requireTiled())
}

func TestNamesThatShareAPrefixNeverTouch(t *testing.T) {
	c := newCluster(t)
	a := c.node("a")
	names := []string{"pay", "pay-eu", "pay/eu", "pay%2Feu", "pay/1"}
	for _, name := range names {
		a.with(often(name, 2), nil)
	}
	a.start().owns(10)

	require.NoError(t, a.Unregister("pay"))
	require.NoError(t, c.DeleteJob(c.ctx, "pay"))
	require.Equal(t, 8, c.keys("shards/"))
	for _, name := range names[1:] {
		c.more(4, of(name))
	}
	require.Zero(t, c.requireTiled())
}

type nilError struct{ text string }

func (e *nilError) Error() string { return e.text }

func TestABrokenHandlerIsAFailedRun(t *testing.T) {
	c := newCluster(t)
	a := c.node("a").with(often("healthy", 1), nil)
	handlers := map[string]job.Handler{
		"boom":             func(context.Context, job.Run) error { panic("boom") },
		"Goexit":           func(context.Context, job.Run) error { runtime.Goexit(); return nil },
		"nil pointer":      func(context.Context, job.Run) error { return (*nilError)(nil) },
		"ledger is closed": func(context.Context, job.Run) error { return errors.New("ledger is closed") },
	}
	for name, handler := range handlers {
		a.with(often(name, 1), handler)
	}
	a.start()

	for name := range handlers {
		incident := c.awaitIncidents(name, 2)[0]
		require.Equal(t, job.Failed, incident.Outcome)
		require.Contains(t, incident.Error, name)
	}
	c.more(2, of("healthy"))
	require.Zero(t, c.requireTiled())
	require.Positive(t, a.logs.FilterMessage("run failed").Len())
}

func TestRegisterAndUnregisterDuringRun(t *testing.T) {
	c := newCluster(t)
	a, b := c.node("a").start(), c.node("b").start()
	a.with(often("late", 2), nil).owns(2)
	b.with(often("late", 2), nil).owns(1)

	require.NoError(t, a.Unregister("late"))
	require.ErrorIs(t, a.Unregister("late"), rota.ErrNotFound)
	b.owns(2)
	require.NoError(t, b.Unregister("late"))
	c.awaitState("late", 0, rota.ShardNoNode)

	a.with(often("late", 2), nil).owns(2)
	c.more(4, on("a"))
	require.Zero(t, c.requireTiled())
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
			<-c.ctx.Done()
			return nil
		}),
	}
	start := func(name string, weight int) *node {
		own, picky, hung := often("own", 2), often("picky", 2), often("hung", 4)
		own.Strategy, picky.Selector, hung.Strategy = "all on a", map[string]string{"is": "b"}, "hangs"
		return c.node(name, func(c *rota.Config) {
			c.Weight, c.Labels, c.Strategies = weight, map[string]string{"is": name}, strategies
		}).with(often("plain", 8), nil).with(own, nil).with(picky, nil).with(hung, nil).start()
	}
	a, b := start("a", 1), start("b", 3)

	a.owns(2 + 2 + 0 + 1)
	b.owns(6 + 0 + 2 + 3)
	a.warns("has not returned")
	c.await(2, of("picky"))
	require.Empty(t, c.all(of("picky"), on("a")))
}

func TestAFickleStrategyComesToRest(t *testing.T) {
	c := newCluster(t)
	var calls atomic.Int64
	fickle := func(c *rota.Config) {
		c.Strategies = map[string]sharding.Strategy{"fickle": sharding.StrategyFunc(
			func(_ sharding.Job, nodes []sharding.Node, _ []string) []string {
				return []string{nodes[int(calls.Add(1))%len(nodes)].ID}
			})}
	}
	spec := often("work", 1)
	spec.Strategy = "fickle"
	c.node("a", fickle).with(spec, nil).start()
	c.node("b", fickle).with(spec, nil).start()
	c.more(15)
	require.Less(t, calls.Load(), int64(15))
}

func TestAJobRunsWhereItsHandlerIs(t *testing.T) {
	c := newCluster(t)
	leader := c.node("leader").start()
	c.node("b").with(often("only on b", 3), nil).start().owns(3)
	c.await(3, on("b"))
	require.True(t, leader.Health().Leader)
	require.Zero(t, leader.Health().Shards)
}

func TestNodesWithOneNameAreDifferentNodes(t *testing.T) {
	c := newCluster(t)
	a, twin := c.node("a").with(often("work", 4), nil).start(), c.node("a").with(often("work", 4), nil).start()
	a.owns(2)
	twin.owns(2)
	c.more(8)
	require.Zero(t, c.requireTiled())
}

func TestAnOnTimeRunNeedsNoEtcdCall(t *testing.T) {
	c := newCluster(t)
	a := c.node("a").with(job.Spec{Name: "daily", Schedule: "0 2 * * *"}, nil)
	a.setClock(time.Date(2030, 1, 1, 1, 0, 0, 0, time.UTC))
	a.start().owns(1)

	a.link.Cut(true)
	a.setClock(time.Date(2030, 1, 1, 1, 59, 59, 700e6, time.UTC))
	require.Equal(t, time.Date(2030, 1, 1, 2, 0, 0, 0, time.UTC), c.await(1)[0].ScheduledAt)
}

func TestRunWithEtcdUnreachable(t *testing.T) {
	c := newCluster(t)
	a := c.node("a").with(often("work", 1), nil)
	require.ErrorContains(t, a.Health().Err(), "not running")
	a.link.Cut(true)
	a.launch()
	c.until("Health names the address", func() bool { return mentions(a.Health().Problems, c.endpoints[0]) })
	c.until("the log says so", func() bool { return a.logs.FilterMessageSnippet("etcd").Len() > 0 })

	b := c.node("b")
	b.link.Cut(true)
	require.NoError(t, b.launch().stop())

	a.link.Cut(false)
	c.await(1)
	c.until("it is healthy", func() bool { return a.Health().Err() == nil })

	a.link.Cut(true)
	require.NoError(t, a.stop())
	require.ErrorContains(t, a.Run(c.ctx), "twice")
}

func TestANewerFormatIsRefused(t *testing.T) {
	c := newCluster(t)
	c.put("format", `{"version":3}`)
	err := c.node("a").with(often("work", 1), nil).Run(c.ctx)
	require.ErrorContains(t, err, "is in format 3 and this build knows format 2")
	require.ErrorContains(t, c.Pause(c.ctx, "work"), "format 3")
	require.Equal(t, 1, c.keys(""))
}
