package rota_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

// With no node nothing compacts, so each edit leaves a whole copy of what it changes.
func TestEditsWithNoNodeCannotFillEtcd(t *testing.T) {
	c := withQuota(t, 3<<20)
	a := c.node("a", c.told).with(bulky("large", 20, "x"), nil).serving(orders, nil)
	c.awaitOK("large")
	require.NoError(t, a.stop())
	large := job.Task{At: tomorrow, Param: strings.Repeat("x", 15<<10)}
	stored := c.fill(8, large)

	refused := func(edit func(i int) error) {
		var err error
		for i := 1; err == nil; i++ {
			err = edit(i)
		}
		require.ErrorIs(t, err, rota.ErrFull)
		c.measure()
	}
	refused(func(i int) error {
		return c.RescheduleTask(c.ctx, "orders", fmt.Sprint(i%stored), tomorrow.Add(time.Duration(i)*time.Second))
	})
	refused(func(i int) error {
		large.ID, large.At = "0", tomorrow.Add(-time.Duration(i)*time.Second)
		return c.PutTask(c.ctx, "orders", large)
	})
	refused(func(i int) error { return c.Override(c.ctx, "large", rota.Override{Param: new(fmt.Sprint(i))}) })
	require.NoError(t, c.Pause(c.ctx, "orders"))
	require.NoError(t, c.CancelTask(c.ctx, "orders", "0"))
}

func TestTasksCancelledWithNoNodeMakeRoom(t *testing.T) {
	c := withQuota(t, 3<<20)
	a := c.node("a", c.told).serving(orders, nil)
	large := job.Task{At: tomorrow, Param: strings.Repeat("x", 15<<10)}
	stored := c.fill(8, large)
	c.until("the leader has stored its count", func() bool { return c.keys("space") > 0 })
	require.NoError(t, a.stop())
	for i := range stored {
		require.NoError(t, c.CancelTask(c.ctx, "orders", fmt.Sprint(i)))
	}

	c.node("b", c.told).serving(orders, nil)
	again := make([]job.Task, stored/2)
	for i := range again {
		again[i] = job.Task{ID: fmt.Sprint(i), At: tomorrow, Param: large.Param}
	}
	c.until("there is room again", func() bool { return c.PutTasks(c.ctx, "orders", again) == nil })
	c.measure()
}

// A removal is a few bytes to send, but the compaction that follows copies the task's pages.
func TestABacklogOfLargeTasksRunsWithoutFillingEtcd(t *testing.T) {
	c := withQuota(t, 4<<20)
	require.NoError(t, c.node("a", c.told).serving(orders, nil).stop())
	stored := c.fill(4, job.Task{At: time.Now(), Param: strings.Repeat("x", 15<<10)})
	c.node("b", c.told).serving(orders, nil)
	for left := stored; left > 0; {
		before := left
		c.until("more tasks have run", func() bool {
			c.measure()
			left = c.keys("tasks/")
			return left < before
		})
	}
}
