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
	ahead := c.NewNode("ahead").With(frequent("work", 4), nil).StartAt(time.Now().Add(2 * time.Second))
	c.Await(8)
	behind := c.NewNode("behind").With(frequent("work", 4), nil).Start()
	behind.AwaitWarning("off from a peer's")
	c.Await(4, on("behind"))
	require.NoError(t, behind.Stop())
	ahead.AwaitShards(4)
	c.AwaitMore(50)

	require.Zero(t, c.requireContiguous())
	for _, r := range c.Attempts(on("behind")) {
		require.False(t, r.Start.Before(r.ScheduledAt))
	}
}

func TestANodeWhoseClockJumpsTakesNoWorkUntilItIsCorrected(t *testing.T) {
	for name, jump := range map[string]time.Duration{"a day ahead": 24 * time.Hour, "an hour back": -time.Hour} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			spec := job.Spec{Name: "work", Schedule: "@every 100ms", Shards: 4}
			a := c.NewNode("a").With(spec, nil).Start()
			b := c.NewNode("b").With(spec, nil).Start()
			c.Await(6, on("b"))

			a.Skew.Store(int64(jump))
			b.AwaitShards(4)
			c.Until("a says why", func() bool { return mentions(a.Health().Problems, "clock") })
			require.NoError(t, b.Health().Err())
			a.Skew.Store(0)
			a.AwaitShards(2)
			c.AwaitMore(4, on("a"))

			require.Zero(t, c.requireContiguous())
			for _, r := range c.Attempts() {
				require.False(t, r.Start.Before(r.ScheduledAt))
			}
		})
	}
}

func TestATaskClaimedAsTheClockJumpsBackDoesNotStartOnThatNode(t *testing.T) {
	c := newCluster(t)
	a := c.NewNode("a").StartWithQueue(job.Queue{Name: "orders", Partitions: 1}, nil)
	a.AwaitShards(1)
	c.NewNode("b").StartWithQueue(job.Queue{Name: "orders", Partitions: 1}, nil)
	a.Skew.Store(int64(2 * time.Second))
	a.AwaitWarning("off from a peer's") // By then it has read b's clock.
	a.Link.OnTxn(func(ctx context.Context, txn *etcdserverpb.TxnRequest, send func(context.Context) error) error {
		if len(txn.Success) > 0 && strings.Contains(string(txn.Success[0].GetRequestPut().GetKey()), "/tasks/") {
			a.Skew.Store(int64(-time.Hour))
		}
		return send(ctx)
	})
	c.submit(job.Task{ID: "order-7", At: time.Now().Add(-time.Minute)})
	r := c.Await(1)[0]
	require.Equal(t, "b", r.Node)
	require.False(t, r.Recovered)
}

func TestANodeThatJoinsWithAWrongClockTakesNothing(t *testing.T) {
	c := newCluster(t)
	c.NewNode("a").With(frequent("work", 6), nil).Start()
	c.NewNode("b").With(frequent("work", 6), nil).Start().AwaitShards(3)
	wrong := c.NewNode("wrong").With(frequent("work", 6), nil).StartAt(time.Now().Add(24 * time.Hour))
	c.Until("it says why", func() bool { return mentions(wrong.Health().Problems, "clock") })
	c.AwaitMore(30)
	require.Empty(t, c.Attempts(on("wrong")))
}

func TestProgressInTheFutureIsReportedAndCanBeReset(t *testing.T) {
	c := newCluster(t)
	a := c.NewNode("alone").With(job.Spec{Name: "work", Schedule: "@every 100ms"}, nil).Start()
	c.Await(1)
	a.Skew.Store(int64(24 * time.Hour))
	c.Await(2, func(r attempt) bool { return r.ScheduledAt.After(time.Now().Add(time.Hour)) })
	a.Skew.Store(0)
	a.AwaitWarning("is in the future")

	require.NoError(t, c.ResetShard(c.Ctx, "work", 0))
	c.AwaitMore(2, func(r attempt) bool { return r.ScheduledAt.Before(time.Now()) })
	require.Empty(t, a.Health().Warnings)
}

func TestABroadcastLeavesNoGapWhileItsNodeIsRefusedForItsClock(t *testing.T) {
	c := newCluster(t)
	spec := job.Spec{Name: "cache", Schedule: "@every 100ms", Broadcast: true}
	a := c.NewNode("a").With(spec, nil).Start()
	c.NewNode("b").With(spec, nil).Start()
	c.Await(3, on("b"))

	// With a new lease it counts as a newcomer, which runs nothing if it disagrees.
	a.Skew.Store(int64(-time.Hour))
	a.RevokeLease()
	c.Until("a stops running", func() bool {
		before := len(c.Attempts(on("a")))
		c.AwaitMore(3, on("b"))
		return len(c.Attempts(on("a"))) == before && mentions(a.Health().Problems, "clock")
	})
	a.Skew.Store(0)
	c.AwaitMore(2, on("a"))
	require.Zero(t, c.requireContiguous(on("a")))
}
