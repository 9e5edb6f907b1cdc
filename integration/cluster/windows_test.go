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
	open, _ := c.OpenWindows(c.ctx, name, rota.WindowFilter{}) // A job that is not there yet has none.
	for _, r := range open {
		n += r.Count
	}
	return n
}

func (c *cluster) awaitOpen(name string, n int) {
	c.Helper()
	c.until("the count of open windows is right", func() bool { return c.openCount(name) == n })
}

// requireOneWindowForEachID checks the part of P10 that concerns IDs.
func (c *cluster) requireOneWindowForEachID() {
	c.Helper()
	first := map[string]ran{}
	for _, r := range c.all() {
		if before, again := first[r.ID]; again {
			require.True(c, r.Since.Equal(before.Since), "%s began at %v, and then at %v", r.ID, before.Since, r.Since)
		}
		first[r.ID] = r
	}
}

func runIDs(runs []ran) (ids []string) {
	for _, r := range runs {
		ids = append(ids, r.ID)
	}
	return ids
}

// hourly starts a node at half past midnight of day 1, and sets the client's clock by the node's.
func (c *cluster) hourly(spec job.Spec, handler job.Handler) *node {
	spec.Name, spec.Schedule = "pay", "0 * * * *"
	a := c.node("a").with(spec, handler).at(day(1, 0, 30))
	c.Client = c.WithClock(func() time.Time { return time.Now().Add(time.Duration(a.skew.Load())) })
	a.owns(spec.WithDefaults().Shards)
	return a
}

// passTo moves the clock to half past an hour of day 1, and waits until every shard has run for that hour.
func (n *node) passTo(hour int) {
	n.cluster.Helper()
	n.setClock(day(1, hour, 30))
	n.cluster.until("every shard has caught up", func() bool {
		return !slices.ContainsFunc(n.cluster.status("pay").Shards, func(s rota.ShardStatus) bool { return !s.Since.Equal(day(1, hour, 0)) })
	})
}

func TestEveryFailureStaysOpenUntilItIsRerun(t *testing.T) {
	c := newCluster(t)
	fails := func(run job.Run) bool { return run.ScheduledAt.Hour()%4 != 0 }
	handler, fix := failing(fails)
	a := c.hourly(job.Spec{CatchUp: job.CatchUpAll}, handler)
	a.passTo(124)
	require.Equal(t, 93, c.openCount("pay"))
	open, err := c.OpenWindows(c.ctx, "pay", rota.WindowFilter{To: day(1, 2, 0)})
	require.NoError(t, err)
	require.Equal(t, []rota.OpenRange{{Job: "pay", Shards: 1, Since: day(1, 0, 0), First: day(1, 1, 0), Last: day(1, 2, 0), Count: 2}}, open)

	// A rerun that fails leaves its window open, once.
	require.Len(t, c.finished(c.Rerun(c.ctx, "pay", rota.Rerun{At: day(1, 1, 0)})).Failures, 1)
	require.Equal(t, 93, c.openCount("pay"))
	fix()
	c.finished(c.Rerun(c.ctx, "pay", rota.Rerun{Failed: true, To: day(1, 10, 0)}))
	require.Equal(t, 85, c.openCount("pay"))
	c.finished(c.Rerun(c.ctx, "pay", rota.Rerun{Failed: true}))
	require.Zero(t, c.keys("windows/"))
	require.Equal(t, runIDs(c.all(caused(job.Scheduled), func(r ran) bool { return fails(r.Run) })), runIDs(c.all(caused(job.Rerun), recovered))[1:])
	c.requireOneWindowForEachID()
	_, err = c.Rerun(c.ctx, "pay", rota.Rerun{Failed: true})
	require.ErrorIs(t, err, rota.ErrNotFound)
}

func TestAnIDKeepsItsWindowAfterHistoryHasDroppedIt(t *testing.T) {
	c := newCluster(t)
	handler, fix := failing(func(run job.Run) bool {
		return run.ScheduledAt.After(day(1, 4, 0)) && run.ScheduledAt.Before(day(2, 12, 0))
	})
	a := c.hourly(job.Spec{}, handler)
	a.passTo(4) // This catch-up succeeds,
	a.passTo(8) // and this one fails.
	require.NoError(t, a.Unregister("pay"))
	a.with(job.Spec{Name: "pay", Schedule: "0 * * * *", CatchUp: job.CatchUpAll}, handler)
	c.until("the edit is in force", func() bool { return c.status("pay").Spec.CatchUp == job.CatchUpAll })
	a.passTo(120)
	runs, err := c.Runs(c.ctx, rota.RunFilter{Job: "pay", To: day(1, 8, 0)})
	require.NoError(t, err)
	require.Empty(t, runs)
	fix()

	before := c.openCount("pay")
	c.finished(c.Backfill(c.ctx, "pay", rota.Backfill{From: day(1, 5, 0), To: day(1, 7, 0)}))
	require.Equal(t, before, c.openCount("pay"), "no run covered all of the window")
	c.finished(c.Backfill(c.ctx, "pay", rota.Backfill{From: day(1, 3, 0), To: day(1, 8, 0)}))
	require.Equal(t, before-1, c.openCount("pay"))
	c.finished(c.Rerun(c.ctx, "pay", rota.Rerun{At: day(1, 4, 0), All: true}))
	c.finished(c.Rerun(c.ctx, "pay", rota.Rerun{At: day(1, 8, 0), All: true}))
	c.requireOneWindowForEachID()
	require.Empty(t, c.all(func(r ran) bool { return strings.Contains(r.ID, "/since/") }))
}

func TestARunWithAnotherWindowGetsAnotherID(t *testing.T) {
	c := newCluster(t)
	a := c.hourly(job.Spec{}, nil)
	a.passTo(1)
	require.NoError(t, c.Pause(c.ctx, "pay"))
	c.awaitState("pay", 0, rota.ShardPaused)
	a.setClock(day(1, 4, 30))
	c.finished(c.Backfill(c.ctx, "pay", rota.Backfill{From: day(1, 4, 0), To: day(1, 4, 0)}))
	require.NoError(t, c.ResumeAndCatchUp(c.ctx, "pay"))
	a.passTo(4)
	require.Equal(t, c.namespace+"/pay/0/2030-01-01T04:00:00.000Z/since/2030-01-01T01:00:00.000Z", c.all()[2].ID)
	require.True(t, c.all()[2].Recovered)

	// The new schedule shares 06:00 with the old one, but not its window.
	a.passTo(5)
	a.passTo(6)
	require.NoError(t, c.Override(c.ctx, "pay", rota.Override{Schedule: "0 */3 * * *"}))
	c.finished(c.Backfill(c.ctx, "pay", rota.Backfill{From: day(1, 6, 0), To: day(1, 6, 0)}))
	require.True(t, c.all()[5].Since.Equal(day(1, 3, 0)))
	c.requireOneWindowForEachID()
}

func TestOpenWindowsKeepTheirLayoutThroughResizes(t *testing.T) {
	c := newCluster(t)
	handler, fix := failing(func(run job.Run) bool { return run.ShardParam == "west" })
	a := c.hourly(job.Spec{ShardParams: []string{"east", "north", "west"}}, handler)
	a.passTo(1)
	c.finished(c.Trigger(c.ctx, "pay", rota.Trigger{Param: new("eu")}))
	for i := range 10 {
		require.NoError(t, c.Override(c.ctx, "pay", rota.Override{Shards: 1 + i%2, ShardParams: []string{}}))
		c.until("it is resized", func() bool { s := c.status("pay"); return !s.Resizing && len(s.Shards) == 1+i%2 })
	}
	require.Equal(t, 2, c.openCount("pay"))
	fix()
	c.finished(c.Rerun(c.ctx, "pay", rota.Rerun{Failed: true}))
	failed, again := c.all(shard(2), caused(job.Scheduled)), c.all(caused(job.Rerun))
	failed = append(failed, c.all(shard(2), caused(job.Triggered))...)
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
	require.NoError(t, c.Pause(c.ctx, "pay"))
	c.awaitState("pay", 0, rota.ShardPaused)
	a.setClock(day(1, 2, 30))
	require.NoError(t, c.Resume(c.ctx, "pay"))
	require.NoError(t, c.Override(c.ctx, "pay", rota.Override{Shards: 2}))
	a.owns(2)
	a.passTo(3)
	require.True(t, c.all()[0].Since.Equal(day(1, 0, 0)), "%+v", c.all()[0])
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
	a.passTo(5)
	dismissal := rota.Dismissal{WindowFilter: rota.WindowFilter{Shards: []int{1}, From: day(1, 2, 0), To: day(1, 3, 0)}, Reason: "paid by hand"}
	n, err := c.Dismiss(rota.WithActor(c.ctx, "on call"), "pay", dismissal)
	require.NoError(t, err)
	require.Equal(t, 2, n)
	trail, err := c.Audit(c.ctx)
	require.NoError(t, err)
	require.Equal(t, "on call dismiss open windows: 2, from 2030-01-01T02:00:00Z to 2030-01-01T03:00:00Z; reason: paid by hand; shard 1",
		trail[0].Actor+" "+trail[0].Action+" "+trail[0].Detail)
	runs, err := c.Runs(c.ctx, rota.RunFilter{Job: "pay", From: day(1, 3, 0), To: day(1, 3, 0)})
	require.NoError(t, err)
	require.Equal(t, []bool{true, false, false}, []bool{runs[0].Bad(), runs[1].Bad(), runs[1].Mended})
	_, err = c.Dismiss(c.ctx, "pay", dismissal)
	require.ErrorIs(t, err, rota.ErrNotFound)
	_, err = c.Dismiss(c.ctx, "pay", rota.Dismissal{WindowFilter: rota.WindowFilter{Shards: []int{}}})
	require.ErrorContains(t, err, "empty")

	// No window is asked for twice, or dismissed under a rerun.
	first, err := c.Rerun(c.ctx, "pay", rota.Rerun{Failed: true, To: day(1, 4, 0)})
	require.NoError(t, err)
	second, err := c.Rerun(c.ctx, "pay", rota.Rerun{Failed: true})
	require.NoError(t, err)
	require.Equal(t, []int{6, 2}, []int{first.Runs, second.Runs})
	_, err = c.Rerun(c.ctx, "pay", rota.Rerun{Failed: true})
	require.ErrorContains(t, err, "already has a rerun")
	_, err = c.Dismiss(c.ctx, "pay", rota.Dismissal{})
	require.ErrorContains(t, err, "cancel that request first")
	release()
	c.awaitOpen("pay", 0)
	require.Len(t, c.all(caused(job.Rerun)), 8)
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
	a.passTo(3)
	c.finished(c.Trigger(c.ctx, "pay", rota.Trigger{}))
	require.Equal(t, 4, c.openCount("pay"))
	down.Store(false)
	c.finished(c.Rerun(c.ctx, "pay", rota.Rerun{At: day(1, 2, 0)}))
	require.Equal(t, 3, c.openCount("pay"), "a rerun closes only its own window")
	a.passTo(4)
	require.Zero(t, c.openCount("pay"))

	down.Store(true)
	a.passTo(5)
	require.NoError(t, c.Override(c.ctx, "pay", rota.Override{Shards: 2}))
	a.owns(2)
	require.Equal(t, 1, c.openCount("pay"))
	down.Store(false)
	a.passTo(6)
	c.awaitOpen("pay", 0)
}

func TestACancelledFollowUpIsAnOpenWindow(t *testing.T) {
	c := newCluster(t)
	a := c.hourly(job.Spec{}, nil).with(after("report", 2, "pay"), nil)
	a.owns(3)
	require.NoError(t, c.Pause(c.ctx, "report", 1))
	c.awaitState("report", 1, rota.ShardPaused)
	a.passTo(1)
	c.until("shard 0 has run", func() bool { r := c.status("report").Requests; return len(r) == 1 && r[0].Made == 1 })
	require.NoError(t, c.CancelRequest(c.ctx, "report", c.status("report").Requests[0].ID))
	require.Equal(t, 1, c.openCount("report"))
	c.finished(c.Rerun(c.ctx, "report", rota.Rerun{Failed: true}))
	again := c.all(caused(job.Rerun))
	require.True(t, len(again) == 1 && again[0].Shard == 1 && again[0].Since.Equal(day(1, 0, 0)), "%+v", again)
	require.Zero(t, c.openCount("report"))
}

func TestACorruptRecordOfOpenWindowsStaysOpen(t *testing.T) {
	c := newCluster(t)
	handler, _ := failing(func(job.Run) bool { return true })
	a := c.hourly(job.Spec{}, handler)
	c.put("windows/pay/1/0", `{"open":7}`)
	a.passTo(1)
	open, err := c.OpenWindows(c.ctx, "pay", rota.WindowFilter{})
	require.NoError(t, err)
	require.Len(t, open, 2)
	require.Contains(t, open[0].Error, "corrupt record")
	n, err := c.Dismiss(c.ctx, "pay", rota.Dismissal{})
	require.NoError(t, err)
	require.Equal(t, 2, n)
	require.Zero(t, c.keys("windows/"))
}

func TestOneCallRerunsAWeekOfAHundredShards(t *testing.T) {
	c := newCluster(t)
	const shards, week = 100, 7 * 24 * 3600
	c.node("a").with(job.Spec{Name: "pay", Schedule: "* * * * * *", Shards: shards, Paused: true}, nil).start().owns(shards)
	began := time.Now().Add(-8 * 24 * time.Hour).Truncate(time.Second)
	for i := range shards {
		c.put(fmt.Sprint("windows/pay/1/", i), fmt.Sprintf(
			`{"shards":%d,"open":{"timings":[{"schedule":"* * * * * *"}],"ranges":[[%d,%d,1]]}}`, shards, began.UnixMilli(), week*1000))
	}
	request, err := c.Rerun(c.ctx, "pay", rota.Rerun{Failed: true})
	require.NoError(t, err)
	require.Equal(t, shards*week, request.Runs)
	for i, r := range c.await(3, shard(shards-1))[:3] {
		require.True(t, r.Since.Equal(began.Add(time.Duration(i)*time.Second)), "%+v", r)
	}
	require.NoError(t, c.CancelRequest(c.ctx, "pay", request.ID))
	c.until("what has not been rerun is open", func() bool { return c.openCount("pay") == shards*week-len(c.all()) })
}
