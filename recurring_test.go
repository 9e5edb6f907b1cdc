package rota_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
	"github.com/rota/rota/registry"
)

// audited returns the details of an action's entries, newest first.
func (c *cluster) audited(action string) (details []string) {
	trail, err := c.Audit(c.ctx)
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
	c.node("a").serving(orders, wait)
	c.submit(job.Task{ID: "slowed", Schedule: "@every 50ms"}, job.Task{ID: "cancelled", Schedule: "@every 50ms"}, job.Task{ID: "one-off"})
	c.await(3)

	ctx := rota.WithActor(c.ctx, "ann")
	err := c.PutTasks(ctx, "orders", []job.Task{{ID: "one-off"}, {ID: "slowed", Schedule: "@every 24h", At: tomorrow.Add(time.Hour), Param: "new"}})
	require.ErrorIs(t, err, rota.ErrTooLate)
	require.NotContains(t, err.Error(), "slowed")
	require.NoError(t, c.CancelTask(ctx, "orders", "cancelled"))
	require.Equal(t, []string{"slowed"}, c.audited("put task"))
	require.Equal(t, []string{"cancelled"}, c.audited("cancel task"))

	open()
	c.awaitCounts(rota.TaskCounts{Pending: 1})
	status, err := c.GetTask(c.ctx, "orders", "slowed")
	require.NoError(t, err)
	require.Equal(t, job.Task{ID: "slowed", Schedule: "@every 24h", At: tomorrow.Add(time.Hour).UTC(), Param: "new"}, status.Task)
	require.Len(t, c.all(), 3)
}

func TestActionsOnTasksPushNoOthersOutOfTheAuditTrail(t *testing.T) {
	c := newCluster(t)
	c.node("a").serving(orders, nil)
	require.NoError(t, c.Pause(c.ctx, "orders"))
	tasks := manyTasks(registry.AuditKept+10, tomorrow)
	require.NoError(t, c.PutTasks(rota.WithActor(c.ctx, "ann"), "orders", tasks))

	var wg sync.WaitGroup
	for _, task := range tasks[1:] {
		wg.Go(func() { assert.NoError(t, c.DeleteTask(c.ctx, "orders", task.ID)) })
	}
	wg.Wait()
	require.NoError(t, c.DeleteTask(c.ctx, "orders", tasks[0].ID))
	require.Len(t, c.audited("delete task"), registry.AuditKept)
	require.Len(t, c.audited("pause"), 1)
	require.Equal(t, []string{"order-0000 and 1009 more"}, c.audited("put task"))
}
