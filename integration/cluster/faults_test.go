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
	a := c.NewNode("a", shortLease, func(c *rota.Config) {
		c.OnEvent = func(e job.Event) {
			if e.Kind == job.LeaseLost {
				lapses.Add(1)
			}
		}
	}).With(once("long"), untilCancelled).Start()
	c.Await(1)
	b := c.NewNode("b").With(once("long"), nil).Start()
	lease := a.Health().Lease

	a.Link.Cut(true)
	runs := c.Await(2, ended)
	require.ErrorIs(t, runs[0].CancelCause, job.ErrLeaseLost)
	require.True(t, runs[0].End.Before(runs[1].Start))
	require.Error(t, a.Health().Err())
	require.True(t, b.Health().Leader)

	a.Link.Cut(false)
	c.Until("a is back as a new node", func() bool { h := a.Health(); return h.Err() == nil && h.Lease != lease })
	require.Equal(t, 1, c.requireContiguous())
	require.Positive(t, lapses.Load())
}

func TestALapseWithTheLeaseIntactRepeatsNothingThatFinished(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.New(t, 1)
	c := clusterOn(t, etcd)
	a := c.NewNode("a", func(c *rota.Config) { c.LeaseTTL = 5 * time.Second }).
		With(frequent("short", 2), nil).With(once("long"), untilCancelled).Start()
	c.Await(4, of("short"))
	lease := a.Health().Lease

	etcd.Members[0].Kill()
	require.ErrorIs(t, c.Await(1, of("long"), ended)[0].CancelCause, job.ErrLeaseLost)
	require.NoError(t, etcd.Members[0].Start())
	require.True(t, c.Await(2, of("long"))[1].Recovered)
	c.AwaitMore(60, of("short"))
	require.Equal(t, lease, a.Health().Lease, "a restart renews every lease")
	require.Zero(t, c.requireContiguous(of("short")))

	// After an election the node moves to a new lease, so a stale etcd leader that
	// revokes the old one does no harm.
	c.Until("the node has moved", func() bool {
		resp, err := c.Etcd.Get(c.Ctx, c.Key("nodes/"+lease))
		return err == nil && fmt.Sprintf("%016x", resp.Kvs[0].Lease) != lease
	})
	c.AwaitMore(20, of("short"))
	a.RevokeLease()
	c.AwaitMore(20, of("short"))
	require.Equal(t, lease, a.Health().Lease)
	require.Len(t, c.Attempts(of("long")), 2)
}

func writesShard(txn *etcdserverpb.TxnRequest) bool {
	return len(txn.Success) > 0 && strings.Contains(string(txn.Success[0].GetRequestPut().GetKey()), "/shards/")
}

func TestLostRepliesAndLateWritesChangeNothing(t *testing.T) {
	c := newCluster(t)
	var late sync.WaitGroup
	t.Cleanup(late.Wait)
	start := func(name string) *node {
		n := c.NewNode(name)
		var calls atomic.Int64
		raw := etcdserverpb.NewKVClient(c.Etcd.ActiveConnection())
		n.Link.OnTxn(func(ctx context.Context, txn *etcdserverpb.TxnRequest, send func(context.Context) error) error {
			if !writesShard(txn) {
				return send(ctx)
			}
			switch calls.Add(1) % 5 {
			case 1:
				return errors.Join(send(ctx), errors.New("the reply is lost"))
			case 3:
				late.Go(func() {
					time.Sleep(350 * time.Millisecond)
					_, _ = raw.Txn(c.Ctx, txn)
				})
				return errors.New("it will land later")
			}
			return send(ctx)
		})
		return n.With(frequent("work", 4), nil).Start()
	}
	a := start("a")
	c.Await(20)
	b := start("b")
	c.Await(20, on("b"))
	require.NoError(t, a.Stop())
	b.AwaitShards(4)
	c.AwaitMore(20)
	require.NoError(t, b.Stop())
	late.Wait()

	c.NewNode("d").With(frequent("work", 4), nil).Start().AwaitShards(4)
	c.AwaitMore(12)
	require.Zero(t, c.requireContiguous())
}

func TestAnOwnerThatLeavesJustBeforeADailyRun(t *testing.T) {
	for name, leave := range map[string]func(*node){"dies": (*node).Crash, "stops": func(n *node) { _ = n.Stop() }} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			spec := job.Spec{Name: "settle", Schedule: "0 0 2 * * ?"}
			a := c.NewNode("a").With(spec, nil).StartAt(day(1, 1, 59))
			a.AwaitShards(1)
			leave(a)

			b := c.NewNode("b").With(spec, nil).StartAt(day(1, 2, 0).Add(8 * time.Second))
			require.Equal(t, day(1, 2, 0), c.Await(1)[0].ScheduledAt)
			c.Until("tomorrow is next", func() bool { return c.Status("settle").Shards[0].Next.Equal(day(2, 2, 0)) })
			require.NoError(t, b.Stop())
			require.Len(t, c.Attempts(), 1)
		})
	}
}

func TestAStopLetsShortRunsEndAndMovesLongOnes(t *testing.T) {
	c := newCluster(t)
	wait, open := c.gate()
	a := c.NewNode("a", func(c *rota.Config) { c.DrainTimeout = 2 * time.Second }).
		With(once("short"), wait).With(frequent("idle", 1), nil).
		With(once("long"), func(ctx context.Context, _ job.Run) error {
			<-ctx.Done()
			assert.NoError(t, job.SaveCheckpoint(ctx, "row 4000"))
			return ctx.Err()
		}).Start()
	c.Await(1, of("short"))
	c.Await(1, of("long"))

	a.BeginStop()
	a.AwaitShards(2)
	open()
	require.NoError(t, a.Stop())
	c.NewNode("b").With(once("short"), nil).With(once("long"), nil).Start().AwaitShards(2)
	long := c.Await(2, of("long"))
	require.ErrorIs(t, long[0].CancelCause, job.ErrShutdown)
	require.Equal(t, "row 4000", long[1].Checkpoint)
	require.Equal(t, 1, long[1].Attempt)
	require.True(t, long[1].Recovered)
	require.Len(t, c.Attempts(of("short")), 1)
	require.Empty(t, c.Attempts(of("short"), cancelled))
}

func TestASilentOrCompactedWatchIsNoticed(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.New(t, 1)
	c, root := clusterOn(t, etcd), etcd.Root(t)
	a := c.NewNode("a").With(frequent("work", 2), nil).Start()
	b := c.NewNode("b").With(frequent("work", 2), nil).Start()
	b.AwaitShards(1)

	// b misses the deletion of the leader and its registration, and history forgets them.
	b.Link.SilenceWatches()
	a.Crash()
	resp, err := root.Put(c.Ctx, "elsewhere", "")
	require.NoError(t, err)
	_, err = root.Compact(c.Ctx, resp.Header.Revision)
	require.NoError(t, err)

	b.AwaitShards(2)
	require.True(t, b.Health().Leader)
	c.AwaitMore(4, on("b"))
	require.LessOrEqual(t, c.requireContiguous(), 1)
}

func TestAPauseStopsANodeWhoseWatchHasStalled(t *testing.T) {
	c := newCluster(t)
	a := c.NewNode("a").With(frequent("work", 1), nil).With(frequent("clock", 1), nil).Start()
	c.Await(2, of("work"))
	a.Link.Deafen(true)
	require.NoError(t, c.Pause(c.Ctx, "work"))
	before := len(c.Attempts(of("work")))
	c.AwaitMore(8, of("clock"))
	require.LessOrEqual(t, len(c.Attempts(of("work"))), before+1)

	a.Link.Deafen(false)
	c.AwaitState("work", 0, rota.ShardPaused)
	resumed := time.Now()
	require.NoError(t, c.Resume(c.Ctx, "work"))
	next := c.Await(1, of("work"), func(r attempt) bool { return r.ScheduledAt.After(resumed) })[0]
	require.GreaterOrEqual(t, next.Folded, 5, "its window covers the pause")
	require.Zero(t, c.requireContiguous())
}

func TestBlockedHooksAndLoggersHoldNothingUp(t *testing.T) {
	c := newCluster(t)
	block := func() { <-c.Ctx.Done() }
	a := c.NewNode("a", func(config *rota.Config) {
		config.OnEvent = func(job.Event) { block() }
		config.Logger = config.Logger.WithOptions(zap.Hooks(func(zapcore.Entry) error { block(); return nil }))
	}).With(frequent("work", 2), func(context.Context, job.Run) error { return errors.New("logged") }).Start()
	c.Await(10)
	require.NoError(t, a.Stop())
}

func TestANodeThatCannotScheduleGivesUpItsShards(t *testing.T) {
	c := newCluster(t)
	var jam sync.RWMutex
	a := c.NewNode("a", shortLease, func(c *rota.Config) {
		c.Now = func() time.Time {
			jam.RLock()
			defer jam.RUnlock()
			return time.Now()
		}
	}).With(frequent("work", 2), nil).Start()
	b := c.NewNode("b").With(frequent("work", 2), nil).Start()
	b.AwaitShards(1)

	func() {
		jam.Lock()
		defer jam.Unlock()
		b.AwaitShards(2)
		require.ErrorContains(t, a.Health().Err(), "stuck")
	}()
	c.AwaitMore(2, on("a"))
	require.LessOrEqual(t, c.requireContiguous(), 1)
}

func TestAMonthOfMissedSecondsIsOneRun(t *testing.T) {
	c := newCluster(t)
	spec := job.Spec{Name: "tick", Schedule: "* * * * * *"}
	a := c.NewNode("a").With(spec, nil).StartAt(day(1, 0, 0))
	c.Await(1)
	require.NoError(t, a.Stop())
	c.NewNode("b").With(spec, nil).StartAt(day(31, 0, 0))

	r := c.Await(1, on("b"))[0]
	require.Equal(t, int(r.ScheduledAt.Sub(r.Since)/time.Second)-1, r.Folded)
	require.Greater(t, r.Folded, 29*86400)
	require.Zero(t, c.requireContiguous())
}

func TestASlowShardDelaysNoSibling(t *testing.T) {
	c := newCluster(t)
	wait, _ := c.gate()
	c.NewNode("a").With(frequent("work", 3), func(ctx context.Context, run job.Run) error {
		if run.Shard == 0 {
			return wait(ctx, run)
		}
		return nil
	}).Start()
	require.False(t, c.AwaitState("work", 0, rota.ShardRunning).Started.IsZero())
	c.AwaitMore(3, shard(1))
	c.AwaitMore(3, shard(2))
	require.Len(t, c.Attempts(shard(0)), 1)
}

func TestAHandlerThatIgnoresCancellation(t *testing.T) {
	c := newCluster(t)
	spec := frequent("deaf", 1)
	spec.Timeout = 10 * time.Millisecond
	wait, _ := c.gate()
	a := c.NewNode("a").With(spec, wait).With(frequent("clock", 1), nil).Start()
	c.AwaitState("deaf", 0, rota.ShardStuck)
	a.AwaitWarning("stuck")

	// Even as a new node, the process does not start the shard again.
	lease := a.Health().Lease
	a.RevokeLease()
	c.Until("it has rejoined", func() bool { h := a.Health(); return h.Lease != lease && h.Shards == 2 })
	c.AwaitMore(3, of("clock"))
	require.Len(t, c.Attempts(of("deaf")), 1)

	require.ErrorContains(t, a.Stop(), c.Attempts(of("deaf"))[0].ID)
	require.Equal(t, 1, c.CountKeys("nodes/"), "the shard is left to lease expiry")
	require.Zero(t, c.CountKeys("leader"))
}

func TestCorruptRecordsStopOnlyTheirOwnJob(t *testing.T) {
	c := newCluster(t)
	declare := func(name string) *node {
		return c.NewNode(name).With(frequent("bad job", 1), nil).With(frequent("bad shard", 2), nil).With(frequent("good", 1), nil).Start()
	}
	a := declare("a")
	a.AwaitShards(4)
	c.Put("jobs/bad job", "{not json")
	a.AwaitShards(3)
	require.NoError(t, a.Stop())
	c.Put("shards/bad shard/1/0", "{not json")
	c.Put("plan/good", "{not json")

	b := declare("b")
	c.Await(3, on("b"), of("good"))
	c.Await(3, on("b"), of("bad shard"), shard(1))
	b.AwaitWarning(`job "bad job"`)
	b.AwaitWarning(`job "bad shard" shard 0: corrupt`)
	require.NotEmpty(t, c.Status("bad job").Invalid)
	require.NotEmpty(t, c.Status("bad shard").Invalid)
	require.Empty(t, c.Attempts(on("b"), of("bad job")))
	require.NoError(t, b.Health().Err())

	require.NoError(t, c.ResetShard(c.Ctx, "bad shard", 0))
	require.NoError(t, c.DeleteJob(c.Ctx, "bad job"))
	c.Await(2, on("b"), of("bad shard"), shard(0))
	c.Await(2, on("b"), of("bad job"))
	c.Until("the warnings are gone", func() bool { return len(b.Health().Warnings) == 0 })
}

func TestStoppingDoesNotBlameAHandlerThatWaitsForItsCheckpoint(t *testing.T) {
	c := newCluster(t)
	hold, open := c.gate()
	save := func(ctx context.Context, run job.Run) error {
		_ = hold(ctx, run)
		return job.SaveCheckpoint(ctx, "half")
	}
	a := c.NewNode("a", func(c *rota.Config) { c.LeaseTTL, c.DrainTimeout = time.Minute, 2*time.Second }).With(once("export"), save)
	a.StartWithQueue(job.Queue{Name: "orders", Partitions: 1}, save)
	c.submit(job.Task{ID: "order-7"})
	c.Await(2)
	a.Link.Cut(true)
	open()
	require.NoError(t, a.Stop())
	require.Len(t, c.Attempts(ended), 2)
}
