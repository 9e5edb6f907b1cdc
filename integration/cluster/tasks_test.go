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

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

var orders = job.Queue{Name: "orders", Partitions: 4, Backoff: job.Backoff{Min: 10 * time.Millisecond}}

func (c *cluster) submit(tasks ...job.Task) { require.NoError(c, c.PutTasks(c.Ctx, "orders", tasks)) }

func (c *cluster) awaitCounts(want rota.TaskCounts) {
	c.Helper()
	c.Until(fmt.Sprintf("the counts are %+v", want), func() bool {
		counts, err := c.CountTasks(c.Ctx, "orders")
		return err == nil && counts == want
	})
}

func task(id string) func(attempt) bool { return func(r attempt) bool { return r.TaskID == id } }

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
	c.NewNode("a").StartWithQueue(orders, nil)
	at := time.Now().Add(200*time.Millisecond + 123).UTC()
	params := map[string]string{"订单/7": "\xff\x00<b>\r\n\uFEFF", "text": `{"a":"é"}`, "large": strings.Repeat("\x01", job.MaxParam)}
	for id, param := range params {
		c.submit(job.Task{ID: id, At: at, Param: param})
	}
	c.awaitCounts(rota.TaskCounts{})

	require.Len(t, c.Attempts(), len(params))
	for _, r := range c.Attempts() {
		require.Equal(t, params[r.TaskID], r.Param)
		require.Equal(t, at, r.ScheduledAt)
		require.False(t, r.Start.Before(at))
	}
	require.Equal(t, c.Namespace+"/orders/task/订单%2F7/"+at.Format("2006-01-02T15:04:05.000Z"), c.Attempts(task("订单/7"))[0].ID)
}

func TestEditingAndCancellingATask(t *testing.T) {
	c := newCluster(t)
	wait, open := c.gate()
	c.NewNode("a").StartWithQueue(orders, wait)
	c.submit(job.Task{ID: "paid", At: tomorrow}, job.Task{ID: "unpaid", At: tomorrow, Param: "old"})
	require.NoError(t, c.CancelTask(c.Ctx, "orders", "paid"))
	require.ErrorIs(t, c.CancelTask(c.Ctx, "orders", "paid"), rota.ErrNotFound)

	c.submit(job.Task{ID: "unpaid", Param: "new"})
	require.Equal(t, "new", c.Await(1)[0].Param)
	c.awaitCounts(rota.TaskCounts{Running: 1})
	require.ErrorIs(t, c.CancelTask(c.Ctx, "orders", "unpaid"), rota.ErrTooLate)
	require.ErrorIs(t, c.DeleteTask(c.Ctx, "orders", "unpaid"), rota.ErrTooLate)
	err := c.PutTasks(c.Ctx, "orders", []job.Task{{ID: "unpaid"}, {ID: "other", At: tomorrow}})
	require.ErrorIs(t, err, rota.ErrTooLate)
	require.ErrorContains(t, err, `"unpaid"`)

	open()
	c.awaitCounts(rota.TaskCounts{Pending: 1})
	_, err = c.GetTask(c.Ctx, "orders", "unpaid")
	require.ErrorIs(t, err, rota.ErrNotFound)
	require.Len(t, c.Attempts(), 1)
}

func TestOverdueTasksStayCancellableUntilClaimed(t *testing.T) {
	c := newCluster(t)
	queue := orders
	queue.MaxPerNode = 2
	wait, open := c.gate()
	c.NewNode("a").StartWithQueue(queue, wait)
	tasks := manyTasks(20, time.Time{})
	c.submit(tasks...)
	c.Await(2)
	for _, task := range tasks {
		if len(c.Attempts(func(r attempt) bool { return r.TaskID == task.ID })) == 0 {
			require.NoError(t, c.CancelTask(c.Ctx, "orders", task.ID))
		}
	}
	open()
	c.awaitCounts(rota.TaskCounts{})
	require.Len(t, c.Attempts(), 2)
}

func TestAQueueRegisteredAgainKeepsToMaxPerNode(t *testing.T) {
	c := newCluster(t)
	queue := orders
	queue.MaxPerNode = 2
	wait, open := c.gate()
	a := c.NewNode("a").StartWithQueue(queue, wait)
	c.submit(manyTasks(10, time.Time{})...)
	c.Await(2)
	require.NoError(t, a.Unregister("orders"))
	a.AwaitShards(0)
	require.NoError(t, a.RegisterQueue(queue, a.Recording(wait)))
	a.With(frequent("clock", 1), nil).AwaitShards(5)
	c.Await(5, of("clock"))
	require.Len(t, c.Attempts(of("orders")), 2)
	open()
	c.awaitCounts(rota.TaskCounts{})
	require.Len(t, c.Attempts(of("orders")), 10)
}

func TestATaskCutOffInACheckpointIsInterruptedAndNotStuck(t *testing.T) {
	c := newCluster(t)
	wait, open := c.gate()
	a := c.NewNode("a", shortLease).StartWithQueue(orders, func(ctx context.Context, run job.Run) error {
		return errors.Join(wait(ctx, run), job.SaveCheckpoint(ctx, "never stored"))
	})
	c.submit(job.Task{ID: "order-7"})
	c.Await(1)
	a.Link.Cut(true)
	open()
	require.ErrorIs(t, c.Await(1, ended)[0].CancelCause, job.ErrLeaseLost)
	require.NoError(t, a.Stop())

	c.NewNode("b").StartWithQueue(orders, nil)
	again := c.Await(1, on("b"))[0]
	require.True(t, again.Recovered)
	require.Empty(t, again.Checkpoint)
}

func TestATaskThatExhaustsItsRetriesStays(t *testing.T) {
	c := newCluster(t)
	queue := orders
	queue.Retries = 2
	var fixed atomic.Bool
	c.NewNode("a").StartWithQueue(queue, func(ctx context.Context, run job.Run) error {
		switch {
		case fixed.Load():
			return nil
		case run.TaskID == "hopeless":
			return job.Permanent(errors.New("no such order"))
		}
		return errors.Join(job.SaveCheckpoint(ctx, fmt.Sprint("row ", run.Attempt)), errors.New("bank is down"))
	})
	c.submit(job.Task{ID: "flaky"}, job.Task{ID: "hopeless"}, job.Task{ID: "later", At: tomorrow})
	c.awaitCounts(rota.TaskCounts{Pending: 1, Failed: 2})
	require.Len(t, c.Attempts(task("hopeless")), 1)
	tries := c.Attempts(task("flaky"))
	require.Len(t, tries, 3)
	require.Equal(t, "row 2", tries[2].Checkpoint)

	page, err := c.ListTasks(c.Ctx, "orders", rota.TaskFilter{State: rota.TaskFailed})
	require.NoError(t, err)
	require.Len(t, page.Tasks, 2)
	require.Equal(t, "bank is down", page.Tasks[0].Error)
	require.Equal(t, 3, page.Tasks[0].Failures)
	require.ErrorIs(t, c.CancelTask(c.Ctx, "orders", "flaky"), rota.ErrTooLate)
	require.ErrorContains(t, c.RetryTask(c.Ctx, "orders", "later"), "only a failed task")

	fixed.Store(true)
	require.NoError(t, c.RetryTask(c.Ctx, "orders", "flaky"))
	require.NoError(t, c.DeleteTask(c.Ctx, "orders", "hopeless"))
	c.awaitCounts(rota.TaskCounts{Pending: 1})
	require.Equal(t, tries[0].ID, c.Attempts(task("flaky"))[3].ID)
	require.Zero(t, c.CountKeys("failed/"))
}

func TestARecurringTaskRunsUntilCancelled(t *testing.T) {
	c := newCluster(t)
	wait, open := c.gate()
	var calls atomic.Int64
	c.NewNode("a").StartWithQueue(orders, func(ctx context.Context, run job.Run) error {
		switch calls.Add(1) {
		case 2:
			return job.Permanent(errors.New("a bad night"))
		case 4:
			return wait(ctx, run)
		}
		return nil
	})
	c.submit(job.Task{ID: "tenant-7", Schedule: "@every 50ms", TimeZone: "Asia/Tokyo"})
	require.Equal(t, "Asia/Tokyo", c.Await(4)[0].ScheduledAt.Location().String())

	require.NoError(t, c.CancelTask(c.Ctx, "orders", "tenant-7"))
	open()
	c.Until("it has no run left", func() bool { return c.taskStatus("tenant-7").State == rota.TaskFailed })
	require.NoError(t, c.DeleteTask(c.Ctx, "orders", "tenant-7"))
	c.awaitCounts(rota.TaskCounts{})
	require.Zero(t, c.CountKeys("windows/"))
	require.Len(t, c.Attempts(), 4)
	require.Zero(t, c.requireContiguous())
}

func TestListingTasks(t *testing.T) {
	c := newCluster(t)
	c.NewNode("a").StartWithQueue(job.Queue{Name: "orders"}, nil)
	tasks := manyTasks(700, tomorrow)
	c.submit(append(tasks, job.Task{ID: "refund-1", At: tomorrow})...)

	var ids []string
	for filter := (rota.TaskFilter{Prefix: "order-", State: rota.TaskPending, Limit: 33}); ; {
		page, err := c.ListTasks(c.Ctx, "orders", filter)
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
	page, err := c.ListTasks(c.Ctx, "orders", rota.TaskFilter{State: rota.TaskRunning})
	require.NoError(t, err)
	require.Equal(t, rota.TaskPage{}, page)
}

func TestBadTasksStoreNothing(t *testing.T) {
	c := newCluster(t)
	c.NewNode("a").With(frequent("a job", 1), nil).StartWithQueue(orders, nil)
	for want, bad := range map[string]job.Task{
		"ID: must not be empty":               {},
		"ID: is 257 bytes long":               {ID: strings.Repeat("x", 257)},
		"Param: is 65537 bytes long":          {ID: "x", Param: strings.Repeat("x", job.MaxParam+1)},
		"At: the year 12000":                  {ID: "x", At: time.Date(12000, 1, 1, 0, 0, 0, 0, time.UTC)},
		"Schedule: ":                          {ID: "x", Schedule: "often"},
		"has no scheduled time in the future": {ID: "x", Schedule: "@manual"},
		"TimeZone: has no meaning":            {ID: "x", TimeZone: "UTC"},
		`"good": ID: is in the batch twice`:   {ID: "good"},
	} {
		require.ErrorContains(t, c.PutTasks(c.Ctx, "orders", []job.Task{{ID: "good", At: tomorrow}, bad}), want)
	}
	require.ErrorIs(t, c.PutTask(c.Ctx, "odrers", job.Task{ID: "x"}), rota.ErrNotFound)
	require.ErrorIs(t, c.PutTask(c.Ctx, "a job", job.Task{ID: "x"}), rota.ErrNotFound)
	require.Zero(t, c.CountKeys("tasks/"))
}

func TestPartitionsAreFixedOnceCreated(t *testing.T) {
	c := newCluster(t)
	a := c.NewNode("a").StartWithQueue(orders, nil)
	a.AwaitShards(4)
	other := job.Queue{Name: "orders", Partitions: 8}
	const why = "Partitions: is 8, but the queue was created with 4"

	early := c.NewNode("early")
	require.NoError(t, early.RegisterQueue(other, untilCancelled))
	require.ErrorContains(t, early.Run(c.Ctx), why)
	late := c.NewNode("late").Start()
	require.ErrorContains(t, late.RegisterQueue(other, untilCancelled), why)
	require.ErrorContains(t, late.Register(frequent("orders", 4), untilCancelled), "the other kind")

	stale, err := rota.NewClient(c.Etcd, c.Namespace)
	require.NoError(t, err)
	require.NoError(t, stale.PutTasks(c.Ctx, "orders", manyTasks(10, tomorrow)))
	require.NoError(t, a.Unregister("orders"))
	require.NoError(t, c.DeleteJob(c.Ctx, "orders"))
	require.Zero(t, c.CountKeys("tasks/"))
	require.ErrorIs(t, c.PutTask(c.Ctx, "orders", job.Task{ID: "x"}), rota.ErrNotFound)
	c.Until("the queue can be made anew", func() bool { return late.RegisterQueue(other, late.Recording(nil)) == nil })
	late.AwaitShards(8)
	c.submit(manyTasks(10, tomorrow)...)
	for _, task := range manyTasks(10, tomorrow) {
		require.NoError(t, stale.CancelTask(c.Ctx, "orders", task.ID))
	}
	c.submit(manyTasks(10, time.Time{})...)
	c.Await(10)
}

func TestReschedulingNeverBringsATaskBack(t *testing.T) {
	c := newCluster(t)
	hold, open := c.gate()
	c.NewNode("a").StartWithQueue(job.Queue{Name: "orders"}, hold)
	later := time.Now().Add(time.Hour)
	c.submit(job.Task{ID: "paid", At: later}, job.Task{ID: "unpaid", At: later, Param: "\xff"})
	require.NoError(t, c.CancelTask(c.Ctx, "orders", "paid"))
	require.ErrorIs(t, c.RescheduleTask(c.Ctx, "orders", "paid", time.Now()), rota.ErrNotFound)
	require.NoError(t, c.RescheduleTask(c.Ctx, "orders", "unpaid", time.Now()))
	require.Equal(t, "\xff", c.Await(1)[0].Param)
	require.ErrorIs(t, c.RescheduleTask(c.Ctx, "orders", "unpaid", later), rota.ErrTooLate)
	open()
	c.awaitCounts(rota.TaskCounts{})
	require.Len(t, c.Attempts(), 1)
}
