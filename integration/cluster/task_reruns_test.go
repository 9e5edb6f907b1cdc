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

func TestARerunOfATaskIsASuccessOnlyIfItRan(t *testing.T) {
	c := newCluster(t)
	c.NewNode("a").StartWithQueue(orders, func(_ context.Context, run job.Run) error {
		if run.Recovered && run.TaskID != "failed, dismissed" {
			return nil
		}
		return job.Permanent(errors.New("bank is down"))
	})
	ids := []string{"cancelled", "deleted", "withdrawn, dismissed", "withdrawn, retried", "failed, dismissed"}
	for _, id := range ids {
		c.submit(job.Task{ID: id, At: time.Now(), Schedule: "@yearly"})
	}
	c.awaitCounts(rota.TaskCounts{Failed: len(ids)})
	require.NoError(t, c.Pause(c.Ctx, "orders"))
	requests := map[string]int64{}
	for _, id := range ids {
		request, err := c.clientWithSkew(24*time.Hour).Rerun(c.Ctx, "orders", rota.Rerun{Failed: true, TaskID: id})
		require.NoError(t, err)
		require.WithinDuration(t, time.Now(), time.UnixMicro(request.ID), time.Hour, "the nodes' clock dates the request")
		requests[id] = request.ID
	}
	dismiss := func(id string) {
		_, err := c.Dismiss(c.Ctx, "orders", rota.Dismissal{WindowFilter: rota.WindowFilter{TaskID: id}})
		require.NoError(t, err)
	}
	result := func(id string) (progress rota.Progress) {
		c.Until("the rerun is done", func() bool {
			progress, _ = c.Progress(c.Ctx, "orders", requests[id])
			return progress.Done
		})
		return progress
	}

	require.NoError(t, c.CancelTask(c.Ctx, "orders", "cancelled"))
	require.NoError(t, c.DeleteTask(c.Ctx, "orders", "deleted"))
	require.NoError(t, c.CancelRequest(c.Ctx, "orders", requests["withdrawn, dismissed"]))
	dismiss("withdrawn, dismissed")
	require.NoError(t, c.CancelRequest(c.Ctx, "orders", requests["withdrawn, retried"]))
	require.NoError(t, c.RetryTask(c.Ctx, "orders", "withdrawn, retried"))
	require.NoError(t, c.Resume(c.Ctx, "orders"))
	result("failed, dismissed")
	dismiss("failed, dismissed")
	c.awaitCounts(rota.TaskCounts{Pending: 3})

	// A cancel ends the schedule, and leaves the reruns.
	require.Equal(t, rota.Progress{Done: true}, result("cancelled"))
	require.Len(t, c.Attempts(task("cancelled"), recovered), 1)
	for _, id := range ids[1:4] {
		require.Equal(t, rota.Progress{Done: true, Cancelled: true}, result(id), id)
	}
	failures := result("failed, dismissed").Failures
	require.Len(t, failures, 1)
	require.Equal(t, `task "failed, dismissed": bank is down`, failures[0].Error)
}
