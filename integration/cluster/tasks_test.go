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

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

var orders = job.Queue{Name: "orders", Partitions: 4, Backoff: job.Backoff{Min: 10 * time.Millisecond}}

// serving starts the node with a queue, and returns once that takes tasks.
func (n *node) serving(queue job.Queue, handler job.Handler) *node {
	c := n.cluster
	require.NoError(c, n.RegisterQueue(queue, n.recording(handler)))
	n.start()
	c.until("the queue exists", func() bool { _, err := c.CountTasks(c.ctx, queue.Name); return err == nil })
	return n
}

func (c *cluster) submit(tasks ...job.Task) { require.NoError(c, c.PutTasks(c.ctx, "orders", tasks)) }

func (c *cluster) awaitCounts(want rota.TaskCounts) {
	c.Helper()
	c.until(fmt.Sprintf("the counts are %+v", want), func() bool {
		counts, err := c.CountTasks(c.ctx, "orders")
		return err == nil && counts == want
	})
}

func task(id string) func(ran) bool { return func(r ran) bool { return r.TaskID == id } }

func manyTasks(n int, at time.Time) []job.Task {
	tasks := make([]job.Task, n)
	for i := range tasks {
		tasks[i] = job.Task{ID: fmt.Sprintf("order-%04d", i), At: at}
	}
	return tasks
}

var tomorrow = time.Now().Add(24 * time.Hour)

func TestATaskRunsOnceWithItsParameterIntact(t *testing.T) {
	c := newCluster(t)
	c.node("a").serving(orders, nil)
	at := time.Now().Add(200*time.Millisecond + 123).UTC()
	params := map[string]string{"订单/7": "\xff\x00<b>\r\n\uFEFF", "text": `{"a":"é"}`, "large": strings.Repeat("\x01", job.MaxParam)}
	for id, param := range params {
		c.submit(job.Task{ID: id, At: at, Param: param})
	}
	c.awaitCounts(rota.TaskCounts{})

	require.Len(t, c.all(), len(params))
	for _, r := range c.all() {
		require.Equal(t, params[r.TaskID], r.Param)
		require.Equal(t, at, r.ScheduledAt)
		require.False(t, r.start.Before(at))
	}
	require.Equal(t, c.namespace+"/orders/task/订单%2F7/"+at.Format("2006-01-02T15:04:05.000Z"), c.all(task("订单/7"))[0].ID)
}

func TestEditingAndCancellingATask(t *testing.T) {
	c := newCluster(t)
	wait, open := c.gate()
	c.node("a").serving(orders, wait)
	c.submit(job.Task{ID: "paid", At: tomorrow}, job.Task{ID: "unpaid", At: tomorrow, Param: "old"})
	require.NoError(t, c.CancelTask(c.ctx, "orders", "paid"))
	require.ErrorIs(t, c.CancelTask(c.ctx, "orders", "paid"), rota.ErrNotFound)

	c.submit(job.Task{ID: "unpaid", Param: "new"})
	require.Equal(t, "new", c.await(1)[0].Param)
	c.awaitCounts(rota.TaskCounts{Running: 1})
	require.ErrorIs(t, c.CancelTask(c.ctx, "orders", "unpaid"), rota.ErrTooLate)
	require.ErrorIs(t, c.DeleteTask(c.ctx, "orders", "unpaid"), rota.ErrTooLate)
	err := c.PutTasks(c.ctx, "orders", []job.Task{{ID: "unpaid"}, {ID: "other", At: tomorrow}})
	require.ErrorIs(t, err, rota.ErrTooLate)
	require.ErrorContains(t, err, `"unpaid"`)

	open()
	c.awaitCounts(rota.TaskCounts{Pending: 1})
	_, err = c.GetTask(c.ctx, "orders", "unpaid")
	require.ErrorIs(t, err, rota.ErrNotFound)
	require.Len(t, c.all(), 1)
}

func TestACancelRacingTheDueTimeWinsOrLoses(t *testing.T) {
	c := newCluster(t)
	c.node("a").serving(orders, nil)
	c.node("b").serving(orders, nil).owns(2)
	var wg sync.WaitGroup
	won := make([]bool, 300)
	for i := range won {
		wg.Go(func() {
			id := fmt.Sprint(i)
			at := time.Now().Add(time.Duration(300+i) * time.Millisecond)
			assert.NoError(t, c.PutTask(c.ctx, "orders", job.Task{ID: id, At: at}))
			time.Sleep(time.Until(at) + time.Duration(i%30-20)*time.Millisecond)
			err := c.CancelTask(c.ctx, "orders", id)
			won[i] = err == nil
			assert.True(t, won[i] || errors.Is(err, rota.ErrTooLate) || errors.Is(err, rota.ErrNotFound), "%v", err)
		})
	}
	wg.Wait()
	c.awaitCounts(rota.TaskCounts{})
	for i, cancelled := range won {
		require.Len(t, c.all(task(fmt.Sprint(i))), map[bool]int{true: 0, false: 1}[cancelled], "task %d", i)
	}
}

func TestOverdueTasksStayCancellableUntilClaimed(t *testing.T) {
	c := newCluster(t)
	queue := orders
	queue.MaxPerNode = 2
	wait, open := c.gate()
	c.node("a").serving(queue, wait)
	tasks := manyTasks(20, time.Time{})
	c.submit(tasks...)
	c.await(2)
	for _, task := range tasks {
		if len(c.all(func(r ran) bool { return r.TaskID == task.ID })) == 0 {
			require.NoError(t, c.CancelTask(c.ctx, "orders", task.ID))
		}
	}
	open()
	c.awaitCounts(rota.TaskCounts{})
	require.Len(t, c.all(), 2)
}

func TestAQueueRegisteredAgainKeepsToMaxPerNode(t *testing.T) {
	c := newCluster(t)
	queue := orders
	queue.MaxPerNode = 2
	wait, open := c.gate()
	a := c.node("a").serving(queue, wait)
	c.submit(manyTasks(10, time.Time{})...)
	c.await(2)
	require.NoError(t, a.Unregister("orders"))
	a.owns(0)
	require.NoError(t, a.RegisterQueue(queue, a.recording(wait)))
	a.with(often("clock", 1), nil).owns(5)
	c.await(5, of("clock"))
	require.Len(t, c.all(of("orders")), 2)
	open()
	c.awaitCounts(rota.TaskCounts{})
	require.Len(t, c.all(of("orders")), 10)
}

func TestATaskCutOffInACheckpointIsInterruptedAndNotStuck(t *testing.T) {
	c := newCluster(t)
	wait, open := c.gate()
	a := c.node("a", shortLease).serving(orders, func(ctx context.Context, run job.Run) error {
		return errors.Join(wait(ctx, run), job.SaveCheckpoint(ctx, "never stored"))
	})
	c.submit(job.Task{ID: "order-7"})
	c.await(1)
	a.link.Cut(true)
	open()
	require.ErrorIs(t, c.await(1, ended)[0].cause, job.ErrLeaseLost)
	require.NoError(t, a.stop())

	c.node("b").serving(orders, nil)
	again := c.await(1, on("b"))[0]
	require.True(t, again.Recovered)
	require.Empty(t, again.Checkpoint)
}

func TestATaskThatExhaustsItsRetriesStays(t *testing.T) {
	c := newCluster(t)
	queue := orders
	queue.Retries = 2
	var mended atomic.Bool
	c.node("a").serving(queue, func(ctx context.Context, run job.Run) error {
		switch {
		case mended.Load():
			return nil
		case run.TaskID == "hopeless":
			return job.Permanent(errors.New("no such order"))
		}
		return errors.Join(job.SaveCheckpoint(ctx, fmt.Sprint("row ", run.Attempt)), errors.New("bank is down"))
	})
	c.submit(job.Task{ID: "flaky"}, job.Task{ID: "hopeless"}, job.Task{ID: "later", At: tomorrow})
	c.awaitCounts(rota.TaskCounts{Pending: 1, Failed: 2})
	require.Len(t, c.all(task("hopeless")), 1)
	tries := c.all(task("flaky"))
	require.Len(t, tries, 3)
	require.Equal(t, "row 2", tries[2].Checkpoint)

	page, err := c.ListTasks(c.ctx, "orders", rota.TaskFilter{State: rota.TaskFailed})
	require.NoError(t, err)
	require.Len(t, page.Tasks, 2)
	require.Equal(t, "bank is down", page.Tasks[0].Error)
	require.Equal(t, 3, page.Tasks[0].Failures)
	require.ErrorIs(t, c.CancelTask(c.ctx, "orders", "flaky"), rota.ErrTooLate)
	require.ErrorContains(t, c.RetryTask(c.ctx, "orders", "later"), "only a failed task")

	mended.Store(true)
	require.NoError(t, c.RetryTask(c.ctx, "orders", "flaky"))
	require.NoError(t, c.DeleteTask(c.ctx, "orders", "hopeless"))
	c.awaitCounts(rota.TaskCounts{Pending: 1})
	require.Equal(t, tries[0].ID, c.all(task("flaky"))[3].ID)
	require.Zero(t, c.keys("failed/"))
}

func TestARecurringTaskRunsUntilCancelled(t *testing.T) {
	c := newCluster(t)
	wait, open := c.gate()
	var calls atomic.Int64
	c.node("a").serving(orders, func(ctx context.Context, run job.Run) error {
		switch calls.Add(1) {
		case 2:
			return job.Permanent(errors.New("a bad night"))
		case 4:
			return wait(ctx, run)
		}
		return nil
	})
	c.submit(job.Task{ID: "tenant-7", Schedule: "@every 50ms", TimeZone: "Asia/Tokyo"})
	require.Equal(t, "Asia/Tokyo", c.await(4)[0].ScheduledAt.Location().String())

	require.NoError(t, c.CancelTask(c.ctx, "orders", "tenant-7"))
	open()
	c.until("it has no run left", func() bool { return c.taskStatus("tenant-7").State == rota.TaskFailed })
	require.NoError(t, c.DeleteTask(c.ctx, "orders", "tenant-7"))
	c.awaitCounts(rota.TaskCounts{})
	require.Zero(t, c.keys("windows/"))
	require.Len(t, c.all(), 4)
	require.Zero(t, c.requireTiled())
}

func TestListingTasks(t *testing.T) {
	c := newCluster(t)
	c.node("a").serving(job.Queue{Name: "orders"}, nil)
	tasks := manyTasks(700, tomorrow)
	c.submit(append(tasks, job.Task{ID: "refund-1", At: tomorrow})...)

	var ids []string
	for filter := (rota.TaskFilter{Prefix: "order-", State: rota.TaskPending, Limit: 33}); ; {
		page, err := c.ListTasks(c.ctx, "orders", filter)
		require.NoError(t, err)
		for _, task := range page.Tasks {
			ids = append(ids, task.ID)
		}
		if filter.After = page.Next; page.Next == "" {
			break
		}
		require.Len(t, page.Tasks, 33)
	}
	require.Len(t, ids, len(tasks))
	for i, task := range tasks {
		require.Equal(t, task.ID, ids[i])
	}
	page, err := c.ListTasks(c.ctx, "orders", rota.TaskFilter{State: rota.TaskRunning})
	require.NoError(t, err)
	require.Equal(t, rota.TaskPage{}, page)
}

func TestBadTasksStoreNothing(t *testing.T) {
	c := newCluster(t)
	c.node("a").with(often("a job", 1), nil).serving(orders, nil)
	for want, bad := range map[string]job.Task{
		"ID: must not be empty":             {},
		"ID: is 257 bytes long":             {ID: strings.Repeat("x", 257)},
		"Param: is 65537 bytes long":        {ID: "x", Param: strings.Repeat("x", job.MaxParam+1)},
		"At: the year 12000":                {ID: "x", At: time.Date(12000, 1, 1, 0, 0, 0, 0, time.UTC)},
		"Schedule: ":                        {ID: "x", Schedule: "often"},
		"has no fire to come":               {ID: "x", Schedule: "@manual"},
		"TimeZone: has no meaning":          {ID: "x", TimeZone: "UTC"},
		`"good": ID: is in the batch twice`: {ID: "good"},
	} {
		require.ErrorContains(t, c.PutTasks(c.ctx, "orders", []job.Task{{ID: "good", At: tomorrow}, bad}), want)
	}
	require.ErrorIs(t, c.PutTask(c.ctx, "odrers", job.Task{ID: "x"}), rota.ErrNotFound)
	require.ErrorIs(t, c.PutTask(c.ctx, "a job", job.Task{ID: "x"}), rota.ErrNotFound)
	require.Zero(t, c.keys("tasks/"))
}

func TestPartitionsAreFixedOnceCreated(t *testing.T) {
	c := newCluster(t)
	a := c.node("a").serving(orders, nil)
	a.owns(4)
	other := job.Queue{Name: "orders", Partitions: 8}
	const why = "Partitions: is 8, but the queue was created with 4"

	early := c.node("early")
	require.NoError(t, early.RegisterQueue(other, untilCancelled))
	require.ErrorContains(t, early.Run(c.ctx), why)
	late := c.node("late").start()
	require.ErrorContains(t, late.RegisterQueue(other, untilCancelled), why)
	require.ErrorContains(t, late.Register(often("orders", 4), untilCancelled), "the other kind")

	stale, err := rota.NewClient(c.etcd, c.namespace)
	require.NoError(t, err)
	require.NoError(t, stale.PutTasks(c.ctx, "orders", manyTasks(10, tomorrow)))
	require.NoError(t, a.Unregister("orders"))
	require.NoError(t, c.DeleteJob(c.ctx, "orders"))
	require.Zero(t, c.keys("tasks/"))
	require.ErrorIs(t, c.PutTask(c.ctx, "orders", job.Task{ID: "x"}), rota.ErrNotFound)
	c.until("the queue can be made anew", func() bool { return late.RegisterQueue(other, late.recording(nil)) == nil })
	late.owns(8)
	c.submit(manyTasks(10, tomorrow)...)
	for _, task := range manyTasks(10, tomorrow) {
		require.NoError(t, stale.CancelTask(c.ctx, "orders", task.ID))
	}
	c.submit(manyTasks(10, time.Time{})...)
	c.await(10)
}

func TestReschedulingNeverBringsATaskBack(t *testing.T) {
	c := newCluster(t)
	hold, open := c.gate()
	c.node("a").serving(job.Queue{Name: "orders"}, hold)
	later := time.Now().Add(time.Hour)
	c.submit(job.Task{ID: "paid", At: later}, job.Task{ID: "unpaid", At: later, Param: "\xff"})
	require.NoError(t, c.CancelTask(c.ctx, "orders", "paid"))
	require.ErrorIs(t, c.RescheduleTask(c.ctx, "orders", "paid", time.Now()), rota.ErrNotFound)
	require.NoError(t, c.RescheduleTask(c.ctx, "orders", "unpaid", time.Now()))
	require.Equal(t, "\xff", c.await(1)[0].Param)
	require.ErrorIs(t, c.RescheduleTask(c.ctx, "orders", "unpaid", later), rota.ErrTooLate)
	open()
	c.awaitCounts(rota.TaskCounts{})
	require.Len(t, c.all(), 1)
}
