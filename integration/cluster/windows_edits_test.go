package cluster

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

func TestACatchUpClosesABackfillThatFailedInThePause(t *testing.T) {
	c := newCluster(t)
	a := c.hourly(job.Spec{}, func(_ context.Context, run job.Run) error {
		if run.Cause == job.Backfill {
			return errors.New("bank is down")
		}
		return nil
	})
	require.NoError(t, c.Pause(c.Ctx, "pay"))
	c.AwaitState("pay", 0, rota.ShardPaused)
	a.SetClock(day(1, 4, 30))
	c.AwaitRequest(c.Backfill(c.Ctx, "pay", rota.Backfill{From: day(1, 3, 0), To: day(1, 3, 0)}))
	require.Equal(t, 1, c.openCount("pay"))
	require.NoError(t, c.ResumeAndCatchUp(c.Ctx, "pay"))
	advanceTo(a, 4)
	require.Zero(t, c.openCount("pay"))
}

func TestARerunAndABackfillAgreeAfterAnExcludedDate(t *testing.T) {
	c := newCluster(t)
	c.hourly(job.Spec{Exclude: []string{"2029-12-31"}}, nil)
	c.AwaitRequest(c.Backfill(c.Ctx, "pay", rota.Backfill{From: day(1, 0, 0), To: day(1, 0, 0)}))
	c.AwaitRequest(c.Rerun(c.Ctx, "pay", rota.Rerun{At: day(1, 0, 0), All: true}))
	require.Equal(t, c.Attempts()[0].ID, c.Attempts()[1].ID)
	c.requireOneWindowForEachID()
}
