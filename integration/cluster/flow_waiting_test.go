package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/job"
)

// awaitReason waits until a job is not ok, for a reason that has this text.
func (c *cluster) awaitReason(name, text string) {
	c.Helper()
	c.Until(name+" "+text, func() bool {
		status := c.Status(name)
		return status.Health != rota.JobOK && slices.ContainsFunc(status.Reasons, func(r rota.Reason) bool { return strings.Contains(r.Text, text) })
	})
}

func (c *cluster) awaitOK(name string) {
	c.Helper()
	c.Until(name+" is ok", func() bool { return c.Status(name).Health == rota.JobOK })
}

func (c *cluster) awaitFollowed(names ...string) {
	c.Helper()
	for _, name := range names {
		c.Until(name+" is followed", func() bool { return strings.Contains(c.Value("jobs/"+name), `"followed":true`) })
	}
}

func hours(runs []attempt) (windows []string) {
	for _, r := range runs {
		windows = append(windows, fmt.Sprintf("%d-%d", r.Since.Hour(), r.ScheduledAt.Hour()))
	}
	return windows
}

// failsAtTwo starts "pay", which is hourly and fails at 02:00, and "sum" after it, and runs until 03:30.
func (c *cluster) failsAtTwo(spec job.Spec, sum *reader) (_ *node, fix func()) {
	broken, fix := failing(func(run job.Run) bool { return run.ScheduledAt.Equal(day(1, 2, 0)) })
	spec.CatchUp = job.CatchUpAll
	a := c.hourly(spec, func(ctx context.Context, run job.Run) error {
		return errors.Join(setResultOne(ctx, run), broken(ctx, run))
	})
	a.With(after("sum", 2, "pay"), sum.handler).AwaitShards(3)
	c.awaitFollowed("pay")
	advanceTo(a, 3)
	c.Await(4, of("sum"), ended)
	return a, fix
}

func (c *cluster) requireGivenUp(why string) {
	c.Helper()
	c.awaitOpen("sum", 2)
	open, err := c.OpenWindows(c.Ctx, "sum", rota.WindowFilter{})
	require.NoError(c, err)
	for _, r := range open {
		require.True(c, r.Since.Equal(day(1, 1, 0)) && r.Last.Equal(day(1, 2, 0)), "%+v", r)
		require.Contains(c, r.Error, why)
	}
	require.NotEqual(c, rota.JobOK, c.Status("sum").Health)
}

func TestADismissedUpstreamFailureOpensTheFollowUpsWindow(t *testing.T) {
	c := newCluster(t)
	var sum reader
	a, fix := c.failsAtTwo(job.Spec{}, &sum)
	c.awaitReason("sum", `waits for a failed run of "pay"`)
	_, err := c.Dismiss(c.Ctx, "pay", rota.Dismissal{})
	require.NoError(t, err)
	c.requireGivenUp("dismissed or superseded")

	failures := c.AwaitRequest(c.Rerun(c.Ctx, "sum", rota.Rerun{Failed: true})).Failures
	require.Contains(t, failures[0].Error, "rerun the upstream job")
	// What the upstream's rerun leaves must outlast later rounds.
	fix()
	c.AwaitRequest(c.Backfill(c.Ctx, "pay", rota.Backfill{From: day(1, 2, 0), To: day(1, 2, 0)}))
	advanceTo(a, 5)
	c.Await(4+2+4, of("sum"), ended)
	require.Empty(t, c.AwaitRequest(c.Rerun(c.Ctx, "sum", rota.Rerun{Failed: true})).Failures)
	require.Equal(t, 1, sum.nth(c, 12).sum())
	c.awaitOK("sum")
	c.requireOneWindowForEachID()
	c.Until("only the last round's receipt and the state are left", func() bool { return c.CountKeys("flow/") == 2 })
}

func TestAnOldWindowIsRepeatedByRerunningItsUpstreamFirst(t *testing.T) {
	c := newCluster(t)
	var sum reader
	c.failsAtTwo(job.Spec{}, &sum)
	c.Until("the first round is cleaned up", func() bool { return c.CountKeys("flow/pay/2030-01-01T01") == 0 })
	first := rota.Rerun{At: day(1, 1, 0), Shards: []int{0}}
	require.Contains(t, c.AwaitRequest(c.Rerun(c.Ctx, "sum", first)).Failures[0].Error, "cleaned up")

	c.AwaitRequest(c.Rerun(c.Ctx, "pay", first))
	c.Until("the leader keeps the result", func() bool { return strings.Contains(c.Value("flow/sum/state"), "incomplete") })
	require.Empty(t, c.AwaitRequest(c.Rerun(c.Ctx, "sum", rota.Rerun{Failed: true})).Failures)
	require.Equal(t, 1, sum.nth(c, 6).sum())
}

func TestASupersededUpstreamFailureOpensTheFollowUpsWindow(t *testing.T) {
	c := newCluster(t)
	c.failsAtTwo(job.Spec{Supersede: true}, &reader{})
	c.requireGivenUp("dismissed or superseded")
}

func TestDeletingAnUpstreamOpensTheWindowsThatWaited(t *testing.T) {
	c := newCluster(t)
	a, _ := c.failsAtTwo(job.Spec{}, &reader{})
	require.NoError(t, a.Unregister("pay"))
	require.NoError(t, c.DeleteJob(c.Ctx, "pay"))
	c.requireGivenUp(`"pay" was deleted`)
}

func redeploy(n *node, spec job.Spec, handler job.Handler) {
	n.Cluster.Helper()
	require.NoError(n.Cluster, n.Unregister(spec.Name))
	n.With(spec, handler)
	n.Cluster.Until("the new spec is in force", func() bool {
		status := n.Cluster.Status(spec.Name)
		return !status.Resizing && slices.Equal(status.Spec.After, spec.After) && len(status.Shards) == spec.Shards
	})
}

func TestAScheduleInPlaceOfAfterOpensTheWindowsThatWaited(t *testing.T) {
	c := newCluster(t)
	a, _ := c.failsAtTwo(job.Spec{}, &reader{})
	redeploy(a, job.Spec{Name: "sum", Schedule: "@hourly", Shards: 2}, nil)
	c.requireGivenUp("After was changed")
	advanceTo(a, 4)
	require.Equal(t, []string{"0-1", "2-3", "3-4"}, hours(c.Await(3, of("sum"), shard(0))))
	c.Until("nothing is left", func() bool { return c.CountKeys("flow/") == 0 })
}

func TestWaitingWindowsRunOnceTheBrokenUpstreamIsRemoved(t *testing.T) {
	c := newCluster(t)
	var sum reader
	broken, _ := failing(func(job.Run) bool { return true })
	a := c.hourly(job.Spec{CatchUp: job.CatchUpAll}, setResultOne)
	a.With(job.Spec{Name: "rates", Schedule: "@hourly"}, broken).With(after("sum", 1, "pay", "rates"), sum.handler).AwaitShards(3)
	c.awaitFollowed("pay", "rates")
	advanceTo(a, 3)
	c.awaitReason("sum", `waits for a failed run of "rates"`)

	redeploy(a, after("sum", 1, "pay"), sum.handler)
	require.Equal(t, []string{"0-1", "1-2", "2-3"}, hours(c.Await(3, of("sum"), ended)))
	require.Equal(t, 1, sum.nth(c, 3).sum())
	c.awaitOK("sum")
}

func TestWindowsLeaveNoGapThroughChangesBetweenScheduleAndAfter(t *testing.T) {
	c := newCluster(t)
	quarterPast := func(shards int) job.Spec { return job.Spec{Name: "sum", Schedule: "15 * * * *", Shards: shards} }
	a := c.hourly(job.Spec{}, nil).With(quarterPast(2), nil)
	a.AwaitShards(3)
	for i, spec := range []job.Spec{quarterPast(2), after("sum", 2, "pay"), after("sum", 3, "pay"), quarterPast(3), after("sum", 1, "pay"), quarterPast(2)} {
		redeploy(a, spec, nil)
		c.awaitFollowed(spec.After...)
		advanceTo(a, i+1)
		c.Await(i+1, of("sum"), shard(0), ended)
	}

	var got []string
	for _, r := range c.Attempts(of("sum"), shard(0)) {
		got = append(got, r.Since.Format("15:04-")+r.ScheduledAt.Format("15:04"))
	}
	require.Equal(t, []string{"00:15-01:15", "01:15-02:00", "02:00-03:00", "03:00-04:15", "04:15-05:00", "05:00-06:15"}, got)
	c.awaitOK("sum")
}

func TestAPausedUpstreamShardShowsInTheFollowUpsHealth(t *testing.T) {
	c := newCluster(t)
	a := c.hourly(job.Spec{Shards: 2}, nil)
	a.With(after("sum", 1, "pay"), nil).With(after("mail", 1, "sum"), nil).AwaitShards(4)
	c.awaitFollowed("pay", "sum")
	require.NoError(t, c.Pause(c.Ctx, "pay", 1))
	a.SetClock(day(1, 1, 30))
	c.awaitReason("sum", `waits for "pay", which has not run on every shard`)
	c.awaitReason("mail", `waits for "sum"`)

	require.NoError(t, c.Resume(c.Ctx, "pay", 1))
	advanceTo(a, 2)
	require.Equal(t, []string{"0-2"}, hours(c.Await(1, of("mail"))))
	c.awaitOK("sum")
	c.awaitOK("mail")
}

func TestWindowsPastTheRetentionLimitStayOpen(t *testing.T) {
	c := newCluster(t)
	sum := after("sum", 1, "pay")
	sum.Paused = true
	a := c.hourly(job.Spec{CatchUp: job.CatchUpAll, End: day(1, 7, 0)}, nil).With(sum, nil)
	a.AwaitShards(2)
	c.awaitFollowed("pay")
	advanceTo(a, 7)
	// The age of a fire counts from when the leader saw it, so the clock may have to move again.
	for range 10 {
		a.Skew.Add(int64(flow.MaxAge + 48*time.Hour))
		c.AwaitRequest(c.Trigger(c.Ctx, "sum", rota.Trigger{}))
		if c.openCount("sum") == 3 {
			break
		}
	}
	c.awaitOpen("sum", 3)
	c.Until("the newest four are left", func() bool { return c.CountKeys("flow/pay/") == 4 })

	require.NoError(t, c.ResumeAndCatchUp(c.Ctx, "sum"))
	c.Await(4, of("sum"), caused(job.FollowUp), ended)
	c.AwaitRequest(c.Rerun(c.Ctx, "sum", rota.Rerun{Failed: true}))
	require.Equal(t, []string{"3-4", "4-5", "5-6", "6-7", "0-1", "1-2", "2-3"}, hours(c.Attempts(of("sum"), func(r attempt) bool { return r.Cause != job.Triggered })))
	c.awaitOK("sum")
}
