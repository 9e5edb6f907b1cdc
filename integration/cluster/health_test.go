package cluster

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

func TestWhyFindsTheOpenWindowThatAFireWasFoldedInto(t *testing.T) {
	t.Parallel()
	hour := func(h int) time.Time { return time.Date(2030, 1, 1, h, 0, 0, 0, time.UTC) }
	c := rotatest.Options{Time: hour(0).Add(30 * time.Minute)}.Start(t, 1, func(n *rota.Node) error {
		return n.Register(job.Spec{Name: "settle", Schedule: "@hourly"}, func(_ context.Context, run job.Run) error {
			if run.ScheduledAt.Equal(hour(5)) {
				return errors.New("declined")
			}
			return nil
		})
	})
	c.AdvanceToFire("settle")
	c.WaitEnded(1)
	c.Nodes()[0].Stop()
	c.AdvanceTo(hour(5).Add(time.Minute))
	c.Add()
	c.WaitEnded(2)
	why := func(h int) rota.Finding {
		e, err := c.Client.Why(t.Context(), "settle", rota.Question{At: hour(h)})
		require.NoError(t, err)
		return e.Findings[0]
	}
	require.Equal(t, rota.VerdictSucceeded, why(1).Verdict)
	folded := why(3)
	require.Equal(t, rota.VerdictFailed, folded.Verdict)
	require.Equal(t, hour(5), folded.RerunAt)

	_, err := c.Client.Dismiss(t.Context(), "settle", rota.Dismissal{})
	require.NoError(t, err)
	require.Equal(t, []rota.Verdict{rota.VerdictSkipped, rota.VerdictClosed}, []rota.Verdict{why(3).Verdict, why(5).Verdict})
}
