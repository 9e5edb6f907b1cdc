package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

// openCount returns how many open windows a job has.
func (c *cluster) openCount(name string) (n int) {
	open, _ := c.OpenWindows(c.Ctx, name, rota.WindowFilter{}) // A job that is not there yet has none.
	for _, r := range open {
		n += r.Count
	}
	return n
}

func (c *cluster) awaitOpen(name string, n int) {
	c.Helper()
	c.Until("the count of open windows is right", func() bool { return c.openCount(name) == n })
}

// requireOneWindowForEachID checks the part of P10 that concerns IDs.
func (c *cluster) requireOneWindowForEachID() {
	c.Helper()
	first := map[string]attempt{}
	for _, r := range c.Attempts() {
		if before, again := first[r.ID]; again {
			require.True(c, r.Since.Equal(before.Since), "%s began at %v, and then at %v", r.ID, before.Since, r.Since)
		}
		first[r.ID] = r
	}
}

func runIDs(runs []attempt) (ids []string) {
	for _, r := range runs {
		ids = append(ids, r.ID)
	}
	return ids
}

// hourly starts a node at half past midnight of day 1, and sets the client's clock by the node's.
func (c *cluster) hourly(spec job.Spec, handler job.Handler) *node {
	spec.Name, spec.Schedule = "pay", "0 * * * *"
	a := c.NewNode("a").With(spec, handler).StartAt(day(1, 0, 30))
	c.Client = c.WithClock(a.Now)
	a.AwaitShards(spec.WithDefaults().Shards)
	return a
}

// advanceTo moves the clock to half past an hour of day 1, and waits until every shard has run for that hour.
func advanceTo(n *node, hour int) {
	n.Cluster.Helper()
	n.SetClock(day(1, hour, 30))
	n.Cluster.Until("every shard has caught up", func() bool {
		return !slices.ContainsFunc(n.Cluster.Status("pay").Shards, func(s rota.ShardStatus) bool { return !s.Since.Equal(day(1, hour, 0)) })
	})
}

func TestEveryFailureStaysOpenUntilItIsRerun(t *testing.T) {
	c := newCluster(t)
	fails := func(run job.Run) bool { return run.ScheduledAt.Hour()%4 != 0 }
	handler, fix := failing(fails)
	a := c.hourly(job.Spec{CatchUp: job.CatchUpAll}, handler)
	advanceTo(a, 124)
	require.Equal(t, 93, c.openCount("pay"))
	open, err := c.OpenWindows(c.Ctx, "pay", rota.WindowFilter{To: day(1, 2, 0)})
	require.NoError(t, err)
	require.Equal(t, []rota.OpenRange{{Job: "pay", Shards: 1, Since: day(1, 0, 0), First: day(1, 1, 0), Last: day(1, 2, 0), Count: 2}}, open)

	// A rerun that fails leaves its window open, once.
	require.Len(t, c.AwaitRequest(c.Rerun(c.Ctx, "pay", rota.Rerun{At: day(1, 1, 0)})).Failures, 1)
	require.Equal(t, 93, c.openCount("pay"))
	fix()
	c.AwaitRequest(c.Rerun(c.Ctx, "pay", rota.Rerun{Failed: true, To: day(1, 10, 0)}))
	require.Equal(t, 85, c.openCount("pay"))
	c.AwaitRequest(c.Rerun(c.Ctx, "pay", rota.Rerun{Failed: true}))
	require.Zero(t, c.CountKeys("windows/"))
	require.Equal(t, runIDs(c.Attempts(caused(job.Scheduled), func(r attempt) bool { return fails(r.Run) })), runIDs(c.Attempts(caused(job.Rerun), recovered))[1:])
	c.requireOneWindowForEachID()
	_, err = c.Rerun(c.Ctx, "pay", rota.Rerun{Failed: true})
	require.ErrorIs(t, err, rota.ErrNotFound)
}

func TestAnIDKeepsItsWindowAfterHistoryHasDroppedIt(t *testing.T) {
	c := newCluster(t)
	handler, fix := failing(func(run job.Run) bool {
		return run.ScheduledAt.After(day(1, 4, 0)) && run.ScheduledAt.Before(day(2, 12, 0))
	})
	a := c.hourly(job.Spec{}, handler)
	advanceTo(a, 4) // This catch-up succeeds,
	advanceTo(a, 8) // and this one fails.
	require.NoError(t, a.Unregister("pay"))
	a.With(job.Spec{Name: "pay", Schedule: "0 * * * *", CatchUp: job.CatchUpAll}, handler)
	c.Until("the edit is in force", func() bool { return c.Status("pay").Spec.CatchUp == job.CatchUpAll })
	advanceTo(a, 120)
	runs, err := c.Runs(c.Ctx, rota.RunFilter{Job: "pay", To: day(1, 8, 0)})
	require.NoError(t, err)
	require.Empty(t, runs)
	fix()

	before := c.openCount("pay")
	c.AwaitRequest(c.Backfill(c.Ctx, "pay", rota.Backfill{From: day(1, 5, 0), To: day(1, 7, 0)}))
	require.Equal(t, before, c.openCount("pay"), "no run covered all of the window")
	c.AwaitRequest(c.Backfill(c.Ctx, "pay", rota.Backfill{From: day(1, 3, 0), To: day(1, 8, 0)}))
	require.Equal(t, before-1, c.openCount("pay"))
	c.AwaitRequest(c.Rerun(c.Ctx, "pay", rota.Rerun{At: day(1, 4, 0), All: true}))
	c.AwaitRequest(c.Rerun(c.Ctx, "pay", rota.Rerun{At: day(1, 8, 0), All: true}))
	c.requireOneWindowForEachID()
	require.Empty(t, c.Attempts(func(r attempt) bool { return strings.Contains(r.ID, "/since/") }))
}

func TestARunWithAnotherWindowGetsAnotherID(t *testing.T) {
	c := newCluster(t)
	a := c.hourly(job.Spec{}, nil)
	advanceTo(a, 1)
	require.NoError(t, c.Pause(c.Ctx, "pay"))
	c.AwaitState("pay", 0, rota.ShardPaused)
	a.SetClock(day(1, 4, 30))
	c.AwaitRequest(c.Backfill(c.Ctx, "pay", rota.Backfill{From: day(1, 4, 0), To: day(1, 4, 0)}))
	require.NoError(t, c.ResumeAndCatchUp(c.Ctx, "pay"))
	advanceTo(a, 4)
	require.Equal(t, c.Namespace+"/pay/0/2030-01-01T04:00:00.000Z/since/2030-01-01T01:00:00.000Z", c.Attempts()[2].ID)
	require.True(t, c.Attempts()[2].Recovered)

	// The new schedule shares 06:00 with the old one, but not its window.
	advanceTo(a, 5)
	advanceTo(a, 6)
	require.NoError(t, c.Override(c.Ctx, "pay", rota.Override{Schedule: "0 */3 * * *"}))
	c.AwaitRequest(c.Backfill(c.Ctx, "pay", rota.Backfill{From: day(1, 6, 0), To: day(1, 6, 0)}))
	require.True(t, c.Attempts()[5].Since.Equal(day(1, 3, 0)))
	c.requireOneWindowForEachID()
}

func TestOpenWindowsKeepTheirLayoutThroughResizes(t *testing.T) {
	c := newCluster(t)
	handler, fix := failing(func(run job.Run) bool { return run.ShardParam == "west" })
	a := c.hourly(job.Spec{ShardParams: []string{"east", "north", "west"}}, handler)
	advanceTo(a, 1)
	c.AwaitRequest(c.Trigger(c.Ctx, "pay", rota.Trigger{Param: new("eu")}))
	for i := range 10 {
		require.NoError(t, c.Override(c.Ctx, "pay", rota.Override{Shards: 1 + i%2, ShardParams: []string{}}))
		c.Until("it is resized", func() bool { s := c.Status("pay"); return !s.Resizing && len(s.Shards) == 1+i%2 })
	}
	require.Equal(t, 2, c.openCount("pay"))
	fix()
	c.AwaitRequest(c.Rerun(c.Ctx, "pay", rota.Rerun{Failed: true}))
	failed, again := c.Attempts(shard(2), caused(job.Scheduled)), c.Attempts(caused(job.Rerun))
	failed = append(failed, c.Attempts(shard(2), caused(job.Triggered))...)
	require.Equal(t, runIDs(failed), runIDs(again))
	for i, r := range again {
		require.Equal(t, []string{"west", failed[i].Param}, []string{r.ShardParam, r.Param})
		require.Equal(t, 3, r.Shards)
	}
	require.Zero(t, c.openCount("pay"))
}

func TestAResizeBeforeTheFirstRunLeavesNoGap(t *testing.T) {
	c := newCluster(t)
	a := c.hourly(job.Spec{}, nil)
	require.NoError(t, c.Pause(c.Ctx, "pay"))
	c.AwaitState("pay", 0, rota.ShardPaused)
	a.SetClock(day(1, 2, 30))
	require.NoError(t, c.Resume(c.Ctx, "pay"))
	require.NoError(t, c.Override(c.Ctx, "pay", rota.Override{Shards: 2}))
	a.AwaitShards(2)
	advanceTo(a, 3)
	require.True(t, c.Attempts()[0].Since.Equal(day(1, 0, 0)), "%+v", c.Attempts()[0])
}

func TestDismissClosesWindowsAndIsAudited(t *testing.T) {
	c := newCluster(t)
	wait, release := c.gate()
	a := c.hourly(job.Spec{Shards: 2, CatchUp: job.CatchUpAll}, func(ctx context.Context, run job.Run) error {
		if run.Cause == job.Rerun {
			return wait(ctx, run)
		}
		return errors.New("bank is down")
	})
	advanceTo(a, 5)
	dismissal := rota.Dismissal{WindowFilter: rota.WindowFilter{Shards: []int{1}, From: day(1, 2, 0), To: day(1, 3, 0)}, Reason: "paid by hand"}
	n, err := c.Dismiss(rota.WithActor(c.Ctx, "on call"), "pay", dismissal)
	require.NoError(t, err)
	require.Equal(t, 2, n)
	trail, err := c.Audit(c.Ctx)
	require.NoError(t, err)
	require.Equal(t, "on call dismiss open windows: 2, from 2030-01-01T02:00:00Z to 2030-01-01T03:00:00Z; reason: paid by hand; shard 1",
		trail[0].Actor+" "+trail[0].Action+" "+trail[0].Detail)
	runs, err := c.Runs(c.Ctx, rota.RunFilter{Job: "pay", From: day(1, 3, 0), To: day(1, 3, 0)})
	require.NoError(t, err)
	require.Equal(t, []bool{true, false, false}, []bool{runs[0].Bad(), runs[1].Bad(), runs[1].Mended})
	_, err = c.Dismiss(c.Ctx, "pay", dismissal)
	require.ErrorIs(t, err, rota.ErrNotFound)
	_, err = c.Dismiss(c.Ctx, "pay", rota.Dismissal{WindowFilter: rota.WindowFilter{Shards: []int{}}})
	require.ErrorContains(t, err, "empty")

	// No window is asked for twice, or dismissed under a rerun.
	first, err := c.Rerun(c.Ctx, "pay", rota.Rerun{Failed: true, To: day(1, 4, 0)})
	require.NoError(t, err)
	second, err := c.Rerun(c.Ctx, "pay", rota.Rerun{Failed: true})
	require.NoError(t, err)
	require.Equal(t, []int{6, 2}, []int{first.Runs, second.Runs})
	_, err = c.Rerun(c.Ctx, "pay", rota.Rerun{Failed: true})
	require.ErrorContains(t, err, "already has a rerun")
	_, err = c.Dismiss(c.Ctx, "pay", rota.Dismissal{})
	require.ErrorContains(t, err, "cancel that request first")
	release()
	c.awaitOpen("pay", 0)
	require.Len(t, c.Attempts(caused(job.Rerun)), 8)
}

func TestSupersedeLetsALaterSuccessCloseFailures(t *testing.T) {
	c := newCluster(t)
	var down atomic.Bool
	a := c.hourly(job.Spec{Supersede: true, CatchUp: job.CatchUpAll}, func(context.Context, job.Run) error {
		if down.Load() {
			return errors.New("cache is down")
		}
		return nil
	})
	down.Store(true)
	advanceTo(a, 3)
	c.AwaitRequest(c.Trigger(c.Ctx, "pay", rota.Trigger{}))
	require.Equal(t, 4, c.openCount("pay"))
	down.Store(false)
	c.AwaitRequest(c.Rerun(c.Ctx, "pay", rota.Rerun{At: day(1, 2, 0)}))
	require.Equal(t, 3, c.openCount("pay"), "a rerun closes only its own window")
	advanceTo(a, 4)
	require.Zero(t, c.openCount("pay"))

	down.Store(true)
	advanceTo(a, 5)
	require.NoError(t, c.Override(c.Ctx, "pay", rota.Override{Shards: 2}))
	a.AwaitShards(2)
	require.Equal(t, 1, c.openCount("pay"))
	down.Store(false)
	advanceTo(a, 6)
	c.awaitOpen("pay", 0)
}

func TestACancelledFollowUpIsAnOpenWindow(t *testing.T) {
	c := newCluster(t)
	a := c.hourly(job.Spec{}, nil).With(after("report", 2, "pay"), nil)
	a.AwaitShards(3)
	require.NoError(t, c.Pause(c.Ctx, "report", 1))
	c.AwaitState("report", 1, rota.ShardPaused)
	advanceTo(a, 1)
	c.Until("shard 0 has run", func() bool { r := c.Status("report").Requests; return len(r) == 1 && r[0].Made == 1 })
	require.NoError(t, c.CancelRequest(c.Ctx, "report", c.Status("report").Requests[0].ID))
	require.Equal(t, 1, c.openCount("report"))
	c.AwaitRequest(c.Rerun(c.Ctx, "report", rota.Rerun{Failed: true}))
	again := c.Attempts(caused(job.Rerun))
	require.True(t, len(again) == 1 && again[0].Shard == 1 && again[0].Since.Equal(day(1, 0, 0)), "%+v", again)
	require.Zero(t, c.openCount("report"))
}

func TestACorruptRecordOfOpenWindowsStaysOpen(t *testing.T) {
	c := newCluster(t)
	handler, _ := failing(func(job.Run) bool { return true })
	a := c.hourly(job.Spec{}, handler)
	c.Put("windows/pay/1/0", `{"open":7}`)
	advanceTo(a, 1)
	open, err := c.OpenWindows(c.Ctx, "pay", rota.WindowFilter{})
	require.NoError(t, err)
	require.Len(t, open, 2)
	require.Contains(t, open[0].Error, "corrupt record")
	n, err := c.Dismiss(c.Ctx, "pay", rota.Dismissal{})
	require.NoError(t, err)
	require.Equal(t, 2, n)
	require.Zero(t, c.CountKeys("windows/"))
}

func TestOneCallRerunsAWeekOfAHundredShards(t *testing.T) {
	c := newCluster(t)
	const shards, week = 100, 7 * 24 * 3600
	c.NewNode("a").With(job.Spec{Name: "pay", Schedule: "* * * * * *", Shards: shards, Paused: true}, nil).Start().AwaitShards(shards)
	began := time.Now().Add(-8 * 24 * time.Hour).Truncate(time.Second)
	for i := range shards {
		c.Put(fmt.Sprint("windows/pay/1/", i), fmt.Sprintf(
			`{"shards":%d,"open":{"timings":[{"schedule":"* * * * * *"}],"ranges":[[%d,%d,1]]}}`, shards, began.UnixMilli(), week*1000))
	}
	request, err := c.Rerun(c.Ctx, "pay", rota.Rerun{Failed: true})
	require.NoError(t, err)
	require.Equal(t, shards*week, request.Runs)
	for i, r := range c.Await(3, shard(shards-1))[:3] {
		require.True(t, r.Since.Equal(began.Add(time.Duration(i)*time.Second)), "%+v", r)
	}
	require.NoError(t, c.CancelRequest(c.Ctx, "pay", request.ID))
	c.Until("what has not been rerun is open", func() bool { return c.openCount("pay") == shards*week-len(c.Attempts()) })
}
