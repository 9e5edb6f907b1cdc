package cluster

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

// With no node running, nothing compacts, so each edit leaves a whole copy of what it changes.
func TestEditsWithNoNodeCannotFillEtcd(t *testing.T) {
	c := withQuota(t, 2<<20)
	a := c.NewNode("a", c.setQuota).With(jobOfSize("large", 20, "x"), nil).StartWithQueue(orders, nil)
	c.awaitOK("large")
	require.NoError(t, a.Stop())
	large := job.Task{At: tomorrow, Param: strings.Repeat("x", 15<<10)}
	stored := c.fill(4, large)

	refused := func(edit func(i int) error) {
		var err error
		for i := 1; err == nil; i++ {
			err = edit(i)
		}
		require.ErrorIs(t, err, rota.ErrFull)
		c.measure()
	}
	refused(func(i int) error {
		return c.RescheduleTask(c.Ctx, "orders", fmt.Sprint(i%stored), tomorrow.Add(time.Duration(i)*time.Second))
	})
	refused(func(i int) error {
		large.ID, large.At = "0", tomorrow.Add(-time.Duration(i)*time.Second)
		return c.PutTask(c.Ctx, "orders", large)
	})
	refused(func(i int) error { return c.Override(c.Ctx, "large", rota.Override{Param: new(fmt.Sprint(i))}) })
	require.NoError(t, c.Pause(c.Ctx, "orders"))
	require.NoError(t, c.CancelTask(c.Ctx, "orders", "0"))
}

func TestTasksCancelledWithNoNodeMakeRoom(t *testing.T) {
	c := withQuota(t, 2<<20)
	a := c.NewNode("a", c.setQuota).StartWithQueue(orders, nil)
	large := job.Task{At: tomorrow, Param: strings.Repeat("x", 15<<10)}
	stored := c.fill(4, large)
	c.Until("the leader has stored its count", func() bool { return c.CountKeys("space") > 0 })
	require.NoError(t, a.Stop())
	for i := range stored {
		require.NoError(t, c.CancelTask(c.Ctx, "orders", fmt.Sprint(i)))
	}

	c.NewNode("b", c.setQuota).StartWithQueue(orders, nil)
	again := make([]job.Task, stored/2)
	for i := range again {
		again[i] = job.Task{ID: fmt.Sprint(i), At: tomorrow, Param: large.Param}
	}
	c.Until("there is room again", func() bool { return c.PutTasks(c.Ctx, "orders", again) == nil })
	c.measure()
}

// A removal is a few bytes to send, but the compaction that follows copies the task's pages.
func TestOneRevisionRemovesFewLargeTasks(t *testing.T) {
	c := withQuota(t, 4<<20)
	a := c.NewNode("a", c.setQuota)
	var crowded atomic.Bool
	a.Link.OnTxn(func(ctx context.Context, txn *etcdserverpb.TxnRequest, send func(context.Context) error) error {
		removed := 0
		for _, op := range txn.Success {
			if strings.HasPrefix(string(op.GetRequestDeleteRange().GetKey()), c.Key("tasks/")) {
				removed++
			}
		}
		if removed > 2 { // Two take a 128th of the quota.
			crowded.Store(true)
		}
		return send(ctx)
	})
	wait, open := c.gate()
	a.StartWithQueue(orders, wait)
	tasks := make([]job.Task, 24)
	for i := range tasks {
		tasks[i] = job.Task{ID: fmt.Sprint(i), Param: strings.Repeat("x", 15<<10)}
	}
	c.submit(tasks...)
	c.Await(len(tasks))
	open()
	c.Until("all have been removed", func() bool { return c.CountKeys("tasks/") == 0 })
	require.False(t, crowded.Load())
}
