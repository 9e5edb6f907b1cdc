package rota_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
	"github.com/rota/rota/rotatest"
)

func TestAFollowUpThatHangsPastItsNextRunIsOverdue(t *testing.T) {
	t.Parallel()
	c := rotatest.Start(t, 1, func(n *rota.Node) error {
		return errors.Join(
			n.Register(job.Spec{Name: "settle", Schedule: "@yearly"}, func(context.Context, job.Run) error { return nil }),
			n.Register(job.Spec{Name: "report", After: []string{"settle"}}, untilCancelled))
	})
	report := func() rota.JobStatus {
		status, err := c.Client.Job(t.Context(), "report")
		require.NoError(t, err)
		return status
	}
	c.AdvanceToFire("settle")
	c.WaitUntil("the report runs", func() bool { return report().Shards[0].State == rota.ShardRunning })
	c.Advance(time.Hour)
	require.Equal(t, rota.JobOK, report().Health)

	c.AdvanceToFire("settle")
	c.WaitUntil("the next report is released", func() bool { return len(report().Requests) == 2 })
	c.Advance(time.Minute)
	require.Equal(t, rota.JobOverdue, report().Health)
}
