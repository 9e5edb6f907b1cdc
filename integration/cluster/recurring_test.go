package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
)

// audited returns the details of an action's entries, newest first.
func (c *cluster) audited(action string) (details []string) {
	trail, err := c.Audit(c.Ctx)
	require.NoError(c, err)
	for _, entry := range trail {
		if entry.Action == action {
			details = append(details, entry.Detail)
		}
	}
	return details
}

func TestARecurringTaskIsEditedAndCancelledWhileItRuns(t *testing.T) {
	c := newCluster(t)
	wait, open := c.gate()
	c.NewNode("a").StartWithQueue(orders, wait)
	c.submit(job.Task{ID: "slowed", Schedule: "@every 50ms"}, job.Task{ID: "cancelled", Schedule: "@every 50ms"}, job.Task{ID: "one-off"})
	c.Await(3)

	ctx := rota.WithActor(c.Ctx, "ann")
	err := c.PutTasks(ctx, "orders", []job.Task{{ID: "one-off"}, {ID: "slowed", Schedule: "@every 24h", At: tomorrow.Add(time.Hour), Param: "new"}})
	require.ErrorIs(t, err, rota.ErrTooLate)
	require.NotContains(t, err.Error(), "slowed")
	require.NoError(t, c.CancelTask(ctx, "orders", "cancelled"))
	require.Equal(t, []string{"slowed"}, c.audited("put task"))
	require.Equal(t, []string{"cancelled"}, c.audited("cancel task"))

	open()
	c.awaitCounts(rota.TaskCounts{Pending: 1})
	// The counts take a task for pending until its node has reported it.
	c.Until("its run has ended", func() bool { return c.taskStatus("slowed").State == rota.TaskPending })
	status, err := c.GetTask(c.Ctx, "orders", "slowed")
	require.NoError(t, err)
	require.Equal(t, job.Task{ID: "slowed", Schedule: "@every 24h", At: tomorrow.Add(time.Hour).UTC(), Param: "new"}, status.Task)
	require.Len(t, c.Attempts(), 3)
}

func TestActionsOnTasksPushNoOthersOutOfTheAuditTrail(t *testing.T) {
	c := newCluster(t)
	c.NewNode("a").StartWithQueue(orders, nil)
	require.NoError(t, c.Pause(c.Ctx, "orders"))
	require.NoError(t, c.PutTasks(rota.WithActor(c.Ctx, "ann"), "orders", manyTasks(3, tomorrow)))

	// Earlier deletions are stored in bulk, as a thousand calls take too long.
	for range store.AuditKept / 100 {
		var entries store.Edit
		for range 100 {
			entries = entries.And(store.PutAudit(store.AuditEntry{At: time.Now().UTC(), Action: store.DeleteTaskAction}))
		}
		_, err := store.NewStore(c.Etcd, c.Namespace, nil).Apply(c.Ctx, entries)
		require.NoError(t, err)
	}
	require.NoError(t, c.DeleteTask(c.Ctx, "orders", "order-0001"))
	require.Contains(t, c.audited("delete task"), "order-0001")
	require.Len(t, c.audited("delete task"), store.AuditKept)
	require.Len(t, c.audited("pause"), 1)
	require.Equal(t, []string{"order-0000 and 2 more"}, c.audited("put task"))
}

func (c *cluster) taskStatus(id string) rota.TaskStatus {
	status, err := c.GetTask(c.Ctx, "orders", id)
	require.NoError(c, err)
	return status
}

func TestTheFailedRunsOfARecurringTaskStayOpenUntilRerunOrDismissed(t *testing.T) {
	c := newCluster(t)
	var calls, going atomic.Int64
	c.NewNode("a").StartWithQueue(orders, func(_ context.Context, run job.Run) error {
		assert.EqualValues(t, 1, going.Add(1), "two runs of one task at once")
		defer going.Add(-1)
		if n := calls.Add(1); n <= 6 && n != 3 {
			return job.Permanent(fmt.Errorf("bad night %d", n))
		}
		return nil
	})
	c.submit(job.Task{ID: "tenant/7", Schedule: "@every 50ms", TimeZone: "Asia/Tokyo"})
	runs := c.Await(8)
	failed := []attempt{runs[0], runs[1], runs[3], runs[4], runs[5]}

	status := c.taskStatus("tenant/7")
	require.Equal(t, 5, status.OpenWindows)
	require.Equal(t, "bad night 6", status.Error)
	c.awaitCounts(rota.TaskCounts{Failed: 1})
	page, err := c.ListTasks(c.Ctx, "orders", rota.TaskFilter{State: rota.TaskFailed})
	require.NoError(t, err)
	require.Len(t, page.Tasks, 1)
	open, err := c.OpenWindows(c.Ctx, "orders", rota.WindowFilter{})
	require.NoError(t, err)
	require.Equal(t, "tenant/7", open[0].TaskID)
	require.True(t, open[0].Since.Equal(runs[0].Since))
	require.Equal(t, "bad night 6", open[len(open)-1].Error)

	dismissed, err := c.Dismiss(c.Ctx, "orders", rota.Dismissal{WindowFilter: rota.WindowFilter{To: failed[0].ScheduledAt}})
	require.NoError(t, err)
	require.Equal(t, 1, dismissed)
	request, err := c.Rerun(c.Ctx, "orders", rota.Rerun{Failed: true, To: failed[2].ScheduledAt})
	require.NoError(t, err)
	require.Equal(t, 2, request.Runs)
	c.Until("the rerun is done", func() bool {
		progress, err := c.Progress(c.Ctx, "orders", request.ID)
		return err == nil && progress.Done && len(progress.Failures) == 0
	})
	require.Equal(t, 2, c.taskStatus("tenant/7").OpenWindows)

	require.NoError(t, c.CancelTask(c.Ctx, "orders", "tenant/7"))
	c.Until("it has no run left", func() bool { return c.taskStatus("tenant/7").State == rota.TaskFailed })
	require.NoError(t, c.RetryTask(c.Ctx, "orders", "tenant/7"))
	c.awaitCounts(rota.TaskCounts{})
	require.Zero(t, c.CountKeys("windows/")+c.CountKeys("failed/"))

	reruns := c.Attempts(recovered)
	require.Len(t, reruns, 4)
	for i, again := range reruns {
		first := failed[i+1]
		require.Equal(t, first.ID, again.ID)
		require.Equal(t, []string{first.Since.String(), first.ScheduledAt.String()}, []string{again.Since.String(), again.ScheduledAt.String()})
	}
	require.Zero(t, c.requireContiguous(func(r attempt) bool { return !r.Recovered }))
	require.Len(t, c.audited("rerun"), 1)
	_, err = c.Rerun(c.Ctx, "orders", rota.Rerun{Failed: true})
	require.ErrorIs(t, err, rota.ErrNotFound)
}

func TestARerunOfAQueueReportsTheTasksThatFailAgain(t *testing.T) {
	c := newCluster(t)
	c.NewNode("a").StartWithQueue(orders, func(context.Context, job.Run) error { return job.Permanent(errors.New("bank is down")) })
	tasks := manyTasks(3, time.Now())
	for i := range tasks {
		tasks[i].Schedule = "@yearly"
	}
	c.submit(tasks...)
	c.awaitCounts(rota.TaskCounts{Failed: 3})

	require.NoError(t, c.Pause(c.Ctx, "orders"))
	request, err := c.Rerun(c.Ctx, "orders", rota.Rerun{Failed: true})
	require.NoError(t, err)
	_, err = c.Rerun(c.Ctx, "orders", rota.Rerun{Failed: true})
	require.ErrorContains(t, err, "waiting already")
	_, err = c.Dismiss(c.Ctx, "orders", rota.Dismissal{WindowFilter: rota.WindowFilter{TaskID: tasks[0].ID}})
	require.ErrorContains(t, err, "cancel its request first")
	_, err = c.Progress(c.Ctx, "orders", 12)
	require.ErrorIs(t, err, rota.ErrNotFound)
	require.NoError(t, c.DeleteTask(c.Ctx, "orders", tasks[0].ID))
	progress, err := c.Progress(c.Ctx, "orders", request.ID)
	require.NoError(t, err)
	require.Equal(t, rota.Progress{Runs: 2, Held: "the queue is paused"}, progress)

	require.NoError(t, c.Resume(c.Ctx, "orders"))
	c.Until("the rerun is done", func() bool {
		progress, err = c.Progress(c.Ctx, "orders", request.ID)
		return err == nil && progress.Done
	})
	require.Len(t, progress.Failures, 2)
	require.Len(t, c.Attempts(recovered), 2)
	c.awaitCounts(rota.TaskCounts{Failed: 2})
}

func TestTheMigrationOpensTheFailureThatARecurringTaskCarried(t *testing.T) {
	c := newCluster(t)
	c.Put("format", `{"version":1}`)
	c.Put("jobs/orders", `{"spec":{"name":"orders","schedule":"@manual","shards":1,"queue":true},"generation":1}`)
	c.Put("tasks/orders/0/tenant", `{"state":"pending","at":"2100-01-01T00:00:00Z","since":"2020-01-02T00:00:00Z",`+
		`"schedule":"@daily","recurred":true,"error":"a bad night"}`)
	c.NewNode("a").StartWithQueue(job.Queue{Name: "orders", Partitions: 1}, nil)
	c.awaitCounts(rota.TaskCounts{Failed: 1})
	require.Contains(t, c.taskStatus("tenant").Error, "a bad night")

	require.NoError(t, c.RetryTask(c.Ctx, "orders", "tenant"))
	c.awaitCounts(rota.TaskCounts{Pending: 1})
	run := c.Await(1)[0]
	require.Equal(t, "2020-01-01 2020-01-02", run.Since.Format(time.DateOnly)+" "+run.ScheduledAt.Format(time.DateOnly))
}
