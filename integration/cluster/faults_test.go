package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/job"
)

func TestANodeCutOffMidRunIsCancelledFirstAndRejoins(t *testing.T) {
	c := newCluster(t)
	var lapses atomic.Int64
	a := c.node("a", shortLease, func(c *rota.Config) {
		c.OnEvent = func(e job.Event) {
			if e.Kind == job.LeaseLost {
				lapses.Add(1)
			}
		}
	}).with(once("long"), untilCancelled).start()
	c.await(1)
	b := c.node("b").with(once("long"), nil).start()
	lease := a.Health().Lease

	a.link.Cut(true)
	runs := c.await(2, ended)
	require.ErrorIs(t, runs[0].cause, job.ErrLeaseLost)
	require.True(t, runs[0].end.Before(runs[1].start))
	require.Error(t, a.Health().Err())
	require.True(t, b.Health().Leader)

	a.link.Cut(false)
	c.until("a is back as a new node", func() bool { h := a.Health(); return h.Err() == nil && h.Lease != lease })
	require.Equal(t, 1, c.requireTiled())
	require.Positive(t, lapses.Load())
}

func TestALapseWithTheLeaseIntactRepeatsNothingThatFinished(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.New(t, 1)
	c := clusterOn(t, etcd)
	a := c.node("a", func(c *rota.Config) { c.LeaseTTL = 5 * time.Second }).
		with(often("short", 2), nil).with(once("long"), untilCancelled).start()
	c.await(4, of("short"))
	lease := a.Health().Lease

	etcd.Members[0].Kill()
	require.ErrorIs(t, c.await(1, of("long"), ended)[0].cause, job.ErrLeaseLost)
	require.NoError(t, etcd.Members[0].Start())
	require.True(t, c.await(2, of("long"))[1].Recovered)
	c.more(60, of("short"))
	require.Equal(t, lease, a.Health().Lease, "a restart renews every lease")
	require.Zero(t, c.requireTiled(of("short")))

	// After an election the node moves to a new lease, so a stale etcd leader that
	// revokes the old one does no harm.
	c.until("the node has moved", func() bool {
		resp, err := c.etcd.Get(c.ctx, c.key("nodes/"+lease))
		return err == nil && fmt.Sprintf("%016x", resp.Kvs[0].Lease) != lease
	})
	c.more(20, of("short"))
	a.revoke()
	c.more(20, of("short"))
	require.Equal(t, lease, a.Health().Lease)
	require.Len(t, c.all(of("long")), 2)
}

func writesShard(txn *etcdserverpb.TxnRequest) bool {
	return len(txn.Success) > 0 && strings.Contains(string(txn.Success[0].GetRequestPut().GetKey()), "/shards/")
}

func TestLostRepliesAndLateWritesChangeNothing(t *testing.T) {
	c := newCluster(t)
	var late sync.WaitGroup
	t.Cleanup(late.Wait)
	start := func(name string) *node {
		n := c.node(name)
		var calls atomic.Int64
		raw := etcdserverpb.NewKVClient(c.etcd.ActiveConnection())
		n.link.OnTxn(func(ctx context.Context, txn *etcdserverpb.TxnRequest, send func(context.Context) error) error {
			if !writesShard(txn) {
				return send(ctx)
			}
			switch calls.Add(1) % 5 {
			case 1:
				return errors.Join(send(ctx), errors.New("the reply is lost"))
			case 3:
				late.Go(func() {
					time.Sleep(350 * time.Millisecond)
					_, _ = raw.Txn(c.ctx, txn)
				})
				return errors.New("it will land later")
			}
			return send(ctx)
		})
		return n.with(often("work", 4), nil).start()
	}
	a := start("a")
	c.await(20)
	b := start("b")
	c.await(20, on("b"))
	require.NoError(t, a.stop())
	b.owns(4)
	c.more(20)
	require.NoError(t, b.stop())
	late.Wait()

	c.node("d").with(often("work", 4), nil).start().owns(4)
	c.more(12)
	require.Zero(t, c.requireTiled())
}

func TestAnOwnerThatGoesJustBeforeADailyFire(t *testing.T) {
	for name, leave := range map[string]func(*node){"dies": (*node).crash, "stops": func(n *node) { _ = n.stop() }} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			spec := job.Spec{Name: "settle", Schedule: "0 0 2 * * ?"}
			a := c.node("a").with(spec, nil).at(day(1, 1, 59))
			a.owns(1)
			leave(a)

			b := c.node("b").with(spec, nil).at(day(1, 2, 0).Add(8 * time.Second))
			require.Equal(t, day(1, 2, 0), c.await(1)[0].ScheduledAt)
			c.until("tomorrow is next", func() bool { return c.status("settle").Shards[0].Next.Equal(day(2, 2, 0)) })
			require.NoError(t, b.stop())
			require.Len(t, c.all(), 1)
		})
	}
}

func TestAStopLetsShortRunsEndAndMovesLongOnes(t *testing.T) {
	c := newCluster(t)
	wait, open := c.gate()
	a := c.node("a", func(c *rota.Config) { c.DrainTimeout = 2 * time.Second }).
		with(once("short"), wait).with(often("idle", 1), nil).
		with(once("long"), func(ctx context.Context, _ job.Run) error {
			<-ctx.Done()
			assert.NoError(t, job.SaveCheckpoint(ctx, "row 4000"))
			return ctx.Err()
		}).start()
	c.await(1, of("short"))
	c.await(1, of("long"))

	a.cancel()
	a.owns(2)
	open()
	require.NoError(t, a.stop())
	c.node("b").with(once("short"), nil).with(once("long"), nil).start().owns(2)
	long := c.await(2, of("long"))
	require.ErrorIs(t, long[0].cause, job.ErrShutdown)
	require.Equal(t, "row 4000", long[1].Checkpoint)
	require.Equal(t, 1, long[1].Attempt)
	require.True(t, long[1].Recovered)
	require.Len(t, c.all(of("short")), 1)
	require.Empty(t, c.all(of("short"), cancelled))
}

func TestASilentOrCompactedWatchIsNoticed(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.New(t, 1)
	c, root := clusterOn(t, etcd), etcd.Root(t)
	a := c.node("a").with(often("work", 2), nil).start()
	b := c.node("b").with(often("work", 2), nil).start()
	b.owns(1)

	// b misses the deletion of the leader and its registration, and history forgets them.
	b.link.SilenceWatches()
	a.crash()
	resp, err := root.Put(c.ctx, "elsewhere", "")
	require.NoError(t, err)
	_, err = root.Compact(c.ctx, resp.Header.Revision)
	require.NoError(t, err)

	b.owns(2)
	require.True(t, b.Health().Leader)
	c.more(4, on("b"))
	require.LessOrEqual(t, c.requireTiled(), 1)
}

func TestAPauseBindsANodeWhoseWatchHasStalled(t *testing.T) {
	c := newCluster(t)
	a := c.node("a").with(often("work", 1), nil).with(often("clock", 1), nil).start()
	c.await(2, of("work"))
	a.link.Deafen(true)
	require.NoError(t, c.Pause(c.ctx, "work"))
	before := len(c.all(of("work")))
	c.more(8, of("clock"))
	require.LessOrEqual(t, len(c.all(of("work"))), before+1)

	a.link.Deafen(false)
	c.awaitState("work", 0, rota.ShardPaused)
	resumed := time.Now()
	require.NoError(t, c.Resume(c.ctx, "work"))
	next := c.await(1, of("work"), func(r ran) bool { return r.ScheduledAt.After(resumed) })[0]
	require.GreaterOrEqual(t, next.Folded, 5, "its window covers the pause")
	require.Zero(t, c.requireTiled())
}

func TestBlockedHooksAndLoggersHoldNothingUp(t *testing.T) {
	c := newCluster(t)
	block := func() { <-c.ctx.Done() }
	a := c.node("a", func(config *rota.Config) {
		config.OnEvent = func(job.Event) { block() }
		config.Logger = config.Logger.WithOptions(zap.Hooks(func(zapcore.Entry) error { block(); return nil }))
	}).with(often("work", 2), func(context.Context, job.Run) error { return errors.New("logged") }).start()
	c.await(10)
	require.NoError(t, a.stop())
}

func TestANodeThatCannotScheduleGivesUpItsShards(t *testing.T) {
	c := newCluster(t)
	var jam sync.RWMutex
	a := c.node("a", shortLease, func(c *rota.Config) {
		c.Now = func() time.Time {
			jam.RLock()
			defer jam.RUnlock()
			return time.Now()
		}
	}).with(often("work", 2), nil).start()
	b := c.node("b").with(often("work", 2), nil).start()
	b.owns(1)

	func() {
		jam.Lock()
		defer jam.Unlock()
		b.owns(2)
		require.ErrorContains(t, a.Health().Err(), "stuck")
	}()
	c.more(2, on("a"))
	require.LessOrEqual(t, c.requireTiled(), 1)
}

func TestAMonthOfMissedSecondsIsOneRun(t *testing.T) {
	c := newCluster(t)
	spec := job.Spec{Name: "tick", Schedule: "* * * * * *"}
	a := c.node("a").with(spec, nil).at(day(1, 0, 0))
	c.await(1)
	require.NoError(t, a.stop())
	c.node("b").with(spec, nil).at(day(31, 0, 0))

	r := c.await(1, on("b"))[0]
	require.Equal(t, int(r.ScheduledAt.Sub(r.Since)/time.Second)-1, r.Folded)
	require.Greater(t, r.Folded, 29*86400)
	require.Zero(t, c.requireTiled())
}

func TestASlowShardDelaysNoSibling(t *testing.T) {
	c := newCluster(t)
	wait, _ := c.gate()
	c.node("a").with(often("work", 3), func(ctx context.Context, run job.Run) error {
		if run.Shard == 0 {
			return wait(ctx, run)
		}
		return nil
	}).start()
	require.False(t, c.awaitState("work", 0, rota.ShardRunning).Started.IsZero())
	c.more(3, shard(1))
	c.more(3, shard(2))
	require.Len(t, c.all(shard(0)), 1)
}

func TestAHandlerThatIgnoresCancellation(t *testing.T) {
	c := newCluster(t)
	spec := often("deaf", 1)
	spec.Timeout = 10 * time.Millisecond
	wait, _ := c.gate()
	a := c.node("a").with(spec, wait).with(often("clock", 1), nil).start()
	c.awaitState("deaf", 0, rota.ShardStuck)
	a.warns("stuck")

	// Even as a new node, the process does not start the shard again.
	lease := a.Health().Lease
	a.revoke()
	c.until("it has rejoined", func() bool { h := a.Health(); return h.Lease != lease && h.Shards == 2 })
	c.more(3, of("clock"))
	require.Len(t, c.all(of("deaf")), 1)

	require.ErrorContains(t, a.stop(), c.all(of("deaf"))[0].ID)
	require.Equal(t, 1, c.keys("nodes/"), "the shard is left to lease expiry")
	require.Zero(t, c.keys("leader"))
}

func TestCorruptRecordsStopOnlyTheirOwnJob(t *testing.T) {
	c := newCluster(t)
	declare := func(name string) *node {
		return c.node(name).with(often("bad job", 1), nil).with(often("bad shard", 2), nil).with(often("good", 1), nil).start()
	}
	a := declare("a")
	a.owns(4)
	c.put("jobs/bad job", "{not json")
	a.owns(3)
	require.NoError(t, a.stop())
	c.put("shards/bad shard/1/0", "{not json")
	c.put("plan/good", "{not json")

	b := declare("b")
	c.await(3, on("b"), of("good"))
	c.await(3, on("b"), of("bad shard"), shard(1))
	b.warns(`job "bad job"`)
	b.warns(`job "bad shard" shard 0: corrupt`)
	require.NotEmpty(t, c.status("bad job").Invalid)
	require.NotEmpty(t, c.status("bad shard").Invalid)
	require.Empty(t, c.all(on("b"), of("bad job")))
	require.NoError(t, b.Health().Err())

	require.NoError(t, c.ResetShard(c.ctx, "bad shard", 0))
	require.NoError(t, c.DeleteJob(c.ctx, "bad job"))
	c.await(2, on("b"), of("bad shard"), shard(0))
	c.await(2, on("b"), of("bad job"))
	c.until("the warnings are gone", func() bool { return len(b.Health().Warnings) == 0 })
}

func TestStoppingDoesNotBlameAHandlerThatWaitsForItsCheckpoint(t *testing.T) {
	c := newCluster(t)
	hold, open := c.gate()
	save := func(ctx context.Context, run job.Run) error {
		_ = hold(ctx, run)
		return job.SaveCheckpoint(ctx, "half")
	}
	a := c.node("a", func(c *rota.Config) { c.LeaseTTL, c.DrainTimeout = time.Minute, 2*time.Second }).with(once("export"), save)
	a.serving(job.Queue{Name: "orders", Partitions: 1}, save)
	c.submit(job.Task{ID: "order-7"})
	c.await(2)
	a.link.Cut(true)
	open()
	require.NoError(t, a.stop())
	require.Len(t, c.all(ended), 2)
}
