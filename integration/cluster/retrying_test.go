package cluster

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

func TestWorkIsRetryingFromItsFirstFailedAttemptToItsEnd(t *testing.T) {
	c := newCluster(t)
	wait, open := c.gate()
	flaky := func(ctx context.Context, run job.Run) error {
		if run.Attempt == 1 {
			return errors.New("bank is down")
		}
		return wait(ctx, run)
	}
	spec := once("settle")
	spec.Retries, spec.Backoff = 1, orders.Backoff
	c.NewNode("a").With(spec, flaky).StartWithQueue(orders, flaky)
	// These fill the sample that is read of a queue.
	c.submit(manyTasks(420, tomorrow)...)
	c.submit(job.Task{ID: "zebra"})
	c.Await(2, task("zebra"))
	c.AwaitState("settle", 0, rota.ShardRunning)
	require.Equal(t, rota.JobRetrying, c.Status("settle").Health)
	c.Until("the queue is retrying", func() bool { return c.Status("orders").Health == rota.JobRetrying })
	why, err := c.Why(c.Ctx, "orders", rota.Question{})
	require.NoError(t, err)
	require.Contains(t, why.Findings[0].Text, `"zebra"`)

	open()
	c.Until("both are ok", func() bool { return c.Status("orders").Health == rota.JobOK && c.Status("settle").Health == rota.JobOK })
}

func TestTasksThatAnOldBuildLeftAreMarkedAsRetryingOrNot(t *testing.T) {
	c := newCluster(t)
	c.Put("format", `{"version":2,"migrated":"`+time.Now().Add(-time.Hour).UTC().Format(time.RFC3339)+`"}`)
	c.Put("jobs/orders", `{"spec":{"name":"orders","schedule":"@manual","shards":1,"queue":true},"generation":1,"created":"2020-01-01T00:00:00Z"}`)
	c.Put("tasks/orders/0/waits", `{"state":"pending","notBefore":"2100-01-01T00:00:00Z","at":"2020-01-01T00:00:00Z","failed":3}`)
	c.Put("tasks/orders/0/yearly", `{"state":"pending","at":"2100-01-01T00:00:00Z","since":"2099-01-01T00:00:00Z","schedule":"@yearly"}`)
	c.Put("retrying/orders/deleted", `{}`)
	c.Put("repeating/orders/deleted", `{}`)
	c.NewNode("a").StartWithQueue(job.Queue{Name: "orders", Partitions: 1}, nil)
	c.Until("the markers are right", func() bool { return c.CountKeys("retrying/orders/waits") == 1 && c.CountKeys("retrying/") == 1 })
	c.Until("room is reserved for what recurs", func() bool { return c.CountKeys("repeating/orders/yearly") == 1 && c.CountKeys("repeating/") == 1 })
	require.NoError(t, c.DeleteTask(c.Ctx, "orders", "waits"))
	c.Until("the queue is ok", func() bool { return c.Status("orders").Health == rota.JobOK })
}

func TestAQueueSaysThatARecurringTaskIsStopped(t *testing.T) {
	c := newCluster(t)
	c.NewNode("a").StartWithQueue(job.Queue{Name: "orders", Partitions: 1}, nil).AwaitShards(1)
	c.Put("tasks/orders/0/tenant", `{"state":"running","owner":"dead","at":"2020-01-01T00:00:00Z","since":"2019-01-01T00:00:00Z",`+
		`"schedule":"@yearly","crashes":3,"alone":true}`)
	c.awaitCounts(rota.TaskCounts{Failed: 1})
	_, err := c.Dismiss(c.Ctx, "orders", rota.Dismissal{})
	require.NoError(t, err)
	status := c.Status("orders")
	require.Equal(t, rota.JobParked, status.Health)
	require.Len(t, status.Reasons, 1)
	require.Equal(t, `1 recurring task is stopped, and makes no runs until it is retried: "tenant"`, status.Reasons[0].Text)

	require.NoError(t, c.RetryTask(c.Ctx, "orders", "tenant"))
	c.Until("the queue is ok", func() bool { return c.Status("orders").Health == rota.JobOK })
}
