package cluster

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

func TestFailedTasksAreDeletedInBulk(t *testing.T) {
	c := newCluster(t)
	a := c.NewNode("a").StartWithQueue(job.Queue{Name: "orders", Partitions: 2, Retries: job.NoRetries},
		func(context.Context, job.Run) error { return errors.New("declined") })
	old, now := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC), time.Now()
	tasks := []job.Task{
		{ID: "pending", At: tomorrow}, {ID: "recurring", At: now, Schedule: "@every 24h"}, {ID: "other", At: old}, {ID: "x-new", At: now},
	}
	const many = 1002 // More than a batch.
	for i := range many {
		tasks = append(tasks, job.Task{ID: fmt.Sprintf("x-%04d", i), At: old})
	}
	require.NoError(t, c.PutTasks(c.Ctx, "orders", tasks))
	c.awaitCounts(rota.TaskCounts{Pending: 1, Failed: many + 3})
	require.NoError(t, a.Stop())

	deleted, err := c.DeleteFailedTasks(rota.WithActor(c.Ctx, "on-call"), "orders", rota.FailedTaskFilter{Prefix: "x-", Before: now})
	require.NoError(t, err)
	require.Equal(t, many, deleted)
	trail, err := c.Audit(c.Ctx)
	require.NoError(t, err)
	var details []string
	for _, entry := range trail {
		details = append(details, entry.Actor+": "+entry.Detail)
	}
	require.ElementsMatch(t, []string{"on-call: failed tasks from x-0000 to x-0999: 1000", "on-call: failed tasks from x-1000 to x-1001: 2"}, details)

	deleted, err = c.DeleteFailedTasks(c.Ctx, "orders", rota.FailedTaskFilter{})
	require.NoError(t, err)
	require.Equal(t, 2, deleted)
	c.awaitCounts(rota.TaskCounts{Pending: 1, Failed: 1})
	recurring, err := c.GetTask(c.Ctx, "orders", "recurring")
	require.NoError(t, err)
	require.Equal(t, 1, recurring.OpenWindows)

	_, err = c.DeleteFailedTasks(c.Ctx, "absent", rota.FailedTaskFilter{})
	require.ErrorIs(t, err, rota.ErrNotFound)
}
