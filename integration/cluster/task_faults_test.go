package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/clustertest"
	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/job"
)

func TestTasksOfADeadNodeRunElsewhere(t *testing.T) {
	c := newCluster(t)
	queue := orders
	queue.MaxPerNode = 3
	a := c.NewNode("a").StartWithQueue(queue, untilCancelled)
	c.submit(manyTasks(500, time.Time{})...)
	interrupted := c.Await(3)
	c.NewNode("b").StartWithQueue(queue, nil)
	a.Crash()

	c.awaitCounts(rota.TaskCounts{})
	require.Len(t, c.Attempts(on("b")), 500)
	require.Len(t, c.Attempts(recovered), 3)
	for _, r := range interrupted {
		again := c.Attempts(on("b"), task(r.TaskID))[0]
		require.True(t, again.Recovered)
		require.Equal(t, r.ID, again.ID)
		require.Greater(t, again.Token, r.Token)
	}
}

func TestASlowTaskHoldsUpNeitherItsPartitionNorAStop(t *testing.T) {
	c := newCluster(t)
	queue := job.Queue{Name: "orders", Partitions: 1}
	a := c.NewNode("a").StartWithQueue(queue, func(ctx context.Context, run job.Run) error {
		<-ctx.Done()
		return errors.Join(job.SaveCheckpoint(ctx, "half"), ctx.Err())
	})
	c.submit(job.Task{ID: "slow"})
	c.Await(1)
	b := c.NewNode("b").StartWithQueue(queue, nil)

	a.BeginStop()
	b.AwaitShards(1)
	c.submit(job.Task{ID: "quick"})
	require.NoError(t, a.Stop())
	c.awaitCounts(rota.TaskCounts{})
	slow := c.Attempts(task("slow"))
	require.Len(t, slow, 2)
	require.ErrorIs(t, slow[0].CancelCause, job.ErrShutdown)
	require.False(t, slow[1].Start.Before(slow[0].End))
	require.Equal(t, "half", slow[1].Checkpoint)
	require.Equal(t, 1, slow[1].Attempt)
}

func TestARollingRestartRepeatsNoTask(t *testing.T) {
	c := newCluster(t)
	patient := func(c *rota.Config) { c.DrainTimeout = clustertest.WaitLimit }
	work := func(context.Context, job.Run) error { time.Sleep(20 * time.Millisecond); return nil }
	n := c.NewNode("n0", patient).StartWithQueue(orders, work)
	tasks := manyTasks(1000, time.Time{})
	for i := range tasks {
		tasks[i].At = time.Now().Add(time.Duration(2*i) * time.Millisecond)
	}
	c.submit(tasks...)
	for i := 1; i <= 3; i++ {
		c.Await(100 * i)
		next := c.NewNode(fmt.Sprint("n", i), patient).StartWithQueue(orders, work)
		require.NoError(t, n.Stop())
		n = next
	}
	c.awaitCounts(rota.TaskCounts{})
	require.Len(t, c.Attempts(), len(tasks))
	require.Empty(t, c.Attempts(recovered))
}

func TestTasksSurviveASilentWatchAndAPause(t *testing.T) {
	c := newCluster(t)
	a := c.NewNode("a").StartWithQueue(orders, nil)
	c.submit(manyTasks(20, time.Time{})...)
	c.awaitCounts(rota.TaskCounts{})

	a.Link.SilenceWatches()
	c.submit(job.Task{ID: "unseen"})
	c.Await(1, task("unseen"))

	require.NoError(t, c.Pause(c.Ctx, "orders"))
	c.submit(job.Task{ID: "held"})
	a.With(frequent("clock", 1), nil)
	c.Await(5, of("clock"))
	require.Empty(t, c.Attempts(task("held")))
	require.NoError(t, c.Resume(c.Ctx, "orders"))
	c.Await(1, task("held"))
}

func TestASubmissionThatIsSentTwiceRunsOnce(t *testing.T) {
	c := newCluster(t)
	c.NewNode("a").StartWithQueue(orders, nil)
	var link etcdtest.Link
	client, err := rota.NewClient(etcdtest.Client(t, c.Endpoints, link.Options()...), c.Namespace)
	require.NoError(t, err)

	// The reply is lost, and the task has run and been removed before the client tries again.
	var lost atomic.Bool
	link.OnTxn(func(ctx context.Context, txn *etcdserverpb.TxnRequest, send func(context.Context) error) error {
		if len(txn.Success) == 0 || !strings.Contains(string(txn.Success[0].GetRequestPut().GetKey()), "/tasks/") || lost.Swap(true) {
			return send(ctx)
		}
		if err := send(c.Ctx); err != nil { // A learner refuses it.
			lost.Store(false)
			return err
		}
		c.awaitCounts(rota.TaskCounts{})
		return etcdtest.Hang(ctx)
	})
	require.NoError(t, client.PutTask(c.Ctx, "orders", job.Task{ID: "order-7"}))
	require.True(t, lost.Load())
	c.awaitCounts(rota.TaskCounts{})
	require.Len(t, c.Attempts(), 1)
}

func TestASubmissionThatItsCallerGaveUpOnCannotUndoALaterCancel(t *testing.T) {
	c := newCluster(t)
	c.NewNode("a").StartWithQueue(orders, nil)
	var link etcdtest.Link
	client, err := rota.NewClient(etcdtest.Client(t, c.Endpoints, link.Options()...), c.Namespace)
	require.NoError(t, err)
	require.NoError(t, client.PutTask(c.Ctx, "orders", job.Task{ID: "first", At: tomorrow}))

	ctx, giveUp := context.WithCancel(c.Ctx)
	defer giveUp()
	var held atomic.Pointer[etcdserverpb.TxnRequest]
	link.OnTxn(func(ctx context.Context, txn *etcdserverpb.TxnRequest, send func(context.Context) error) error {
		if len(txn.Compare) == 0 || !held.CompareAndSwap(nil, txn) {
			return send(ctx)
		}
		giveUp()
		return etcdtest.Hang(ctx)
	})
	order := job.Task{ID: "order-7", At: tomorrow}
	require.ErrorContains(t, client.PutTask(ctx, "orders", order), "may or may not")
	require.NoError(t, client.PutTask(c.Ctx, "orders", order))
	require.NoError(t, client.CancelTask(c.Ctx, "orders", order.ID))

	_, err = etcdserverpb.NewKVClient(c.Etcd.ActiveConnection()).Txn(c.Ctx, held.Load())
	require.NoError(t, err)
	_, err = c.GetTask(c.Ctx, "orders", order.ID)
	require.ErrorIs(t, err, rota.ErrNotFound)
}
