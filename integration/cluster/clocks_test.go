package cluster

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/rota/rota/job"
)

func TestSkewedClocksRunEachFireOnce(t *testing.T) {
	c := newCluster(t)
	ahead := c.node("ahead").with(often("work", 4), nil).at(time.Now().Add(2 * time.Second))
	c.await(8)
	behind := c.node("behind").with(often("work", 4), nil).start()
	behind.warns("off from a peer's")
	c.await(4, on("behind"))
	require.NoError(t, behind.stop())
	ahead.owns(4)
	c.more(50)

	require.Zero(t, c.requireTiled())
	for _, r := range c.all(on("behind")) {
		require.False(t, r.start.Before(r.ScheduledAt))
	}
}

func TestAClockThatLeapsStandsDownUntilItIsCorrected(t *testing.T) {
	for name, leap := range map[string]time.Duration{"a day ahead": 24 * time.Hour, "an hour back": -time.Hour} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			spec := job.Spec{Name: "work", Schedule: "@every 100ms", Shards: 4}
			a := c.node("a").with(spec, nil).start()
			b := c.node("b").with(spec, nil).start()
			c.await(6, on("b"))

			a.skew.Store(int64(leap))
			b.owns(4)
			c.until("a says why", func() bool { return mentions(a.Health().Problems, "clock") })
			require.NoError(t, b.Health().Err())
			a.skew.Store(0)
			a.owns(2)
			c.more(4, on("a"))

			require.Zero(t, c.requireTiled())
			for _, r := range c.all() {
				require.False(t, r.start.Before(r.ScheduledAt))
			}
		})
	}
}

func TestATaskClaimedAsTheClockLeapsBackDoesNotStartThere(t *testing.T) {
	c := newCluster(t)
	a := c.node("a").serving(job.Queue{Name: "orders", Partitions: 1}, nil)
	a.owns(1)
	c.node("b").serving(job.Queue{Name: "orders", Partitions: 1}, nil)
	a.skew.Store(int64(2 * time.Second))
	a.warns("off from a peer's") // So it has heard b's clock.
	a.link.OnTxn(func(ctx context.Context, txn *etcdserverpb.TxnRequest, send func(context.Context) error) error {
		if len(txn.Success) > 0 && strings.Contains(string(txn.Success[0].GetRequestPut().GetKey()), "/tasks/") {
			a.skew.Store(int64(-time.Hour))
		}
		return send(ctx)
	})
	c.submit(job.Task{ID: "order-7", At: time.Now().Add(-time.Minute)})
	r := c.await(1)[0]
	require.Equal(t, "b", r.node)
	require.False(t, r.Recovered)
}

func TestANodeThatJoinsWithAWrongClockTakesNothing(t *testing.T) {
	c := newCluster(t)
	c.node("a").with(often("work", 6), nil).start()
	c.node("b").with(often("work", 6), nil).start().owns(3)
	wrong := c.node("wrong").with(often("work", 6), nil).at(time.Now().Add(24 * time.Hour))
	c.until("it says why", func() bool { return mentions(wrong.Health().Problems, "clock") })
	c.more(30)
	require.Empty(t, c.all(on("wrong")))
}

func TestProgressInTheFutureIsReportedAndCanBeReset(t *testing.T) {
	c := newCluster(t)
	a := c.node("alone").with(job.Spec{Name: "work", Schedule: "@every 100ms"}, nil).start()
	c.await(1)
	a.skew.Store(int64(24 * time.Hour))
	c.await(2, func(r ran) bool { return r.ScheduledAt.After(time.Now().Add(time.Hour)) })
	a.skew.Store(0)
	a.warns("lies in the future")

	require.NoError(t, c.ResetShard(c.ctx, "work", 0))
	c.more(2, func(r ran) bool { return r.ScheduledAt.Before(time.Now()) })
	require.Empty(t, a.Health().Warnings)
}

func TestABroadcastTilesWhileItsNodeIsKeptOutForItsClock(t *testing.T) {
	c := newCluster(t)
	spec := job.Spec{Name: "cache", Schedule: "@every 100ms", Broadcast: true}
	a := c.node("a").with(spec, nil).start()
	c.node("b").with(spec, nil).start()
	c.await(3, on("b"))

	// With a new lease it counts as a newcomer, which runs nothing if it disagrees.
	a.skew.Store(int64(-time.Hour))
	a.revoke()
	c.until("a stops running", func() bool {
		before := len(c.all(on("a")))
		c.more(3, on("b"))
		return len(c.all(on("a"))) == before && mentions(a.Health().Problems, "clock")
	})
	a.skew.Store(0)
	c.more(2, on("a"))
	require.Zero(t, c.requireTiled(on("a")))
}
