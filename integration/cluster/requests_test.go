package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

func manual(name string, shards int) job.Spec {
	return job.Spec{Name: name, Schedule: "@manual", Shards: shards}
}

func caused(cause job.Cause) func(ran) bool { return func(r ran) bool { return r.Cause == cause } }

// finished returns how a request ended.
func (c *cluster) finished(request rota.Request, err error) (progress rota.Progress) {
	c.Helper()
	require.NoError(c, err)
	c.until("the request is done", func() bool {
		progress, err = c.Progress(c.ctx, request.Job, request.ID)
		require.NoError(c, err)
		return progress.Done
	})
	return progress
}

func (c *cluster) awaitJob(name string) {
	c.Helper()
	c.until(name+" exists", func() bool { return c.status(name).Spec.Name != "" })
}

// failing fails the runs that it picks, until it is mended.
func failing(picks func(job.Run) bool) (handler job.Handler, mend func()) {
	var mended atomic.Bool
	return func(_ context.Context, run job.Run) error {
		if !mended.Load() && picks(run) {
			return errors.New("bank is down")
		}
		return nil
	}, func() { mended.Store(true) }
}

func TestTriggerRunsEachShardOnceAndLeavesTheScheduleAlone(t *testing.T) {
	c := newCluster(t)
	spec := often("pay", 3)
	spec.Param = "usual"
	var going [3]atomic.Int32
	alone := func(_ context.Context, run job.Run) error {
		defer going[run.Shard].Add(-1)
		if time.Sleep(time.Millisecond); going[run.Shard].Add(1) != 1 {
			t.Error("two runs of one shard overlap")
		}
		time.Sleep(2 * time.Millisecond)
		return nil
	}
	c.node("a").with(spec, alone).start()
	c.node("b").with(spec, alone).start()
	c.await(3)

	var callers sync.WaitGroup
	for range 10 {
		callers.Go(func() {
			_, err := c.Trigger(c.ctx, "pay", rota.Trigger{})
			require.NoError(t, err)
		})
	}
	callers.Wait()
	request, err := c.Trigger(c.ctx, "pay", rota.Trigger{Shards: []int{1}, Param: new("special")})
	require.Equal(t, 1, request.Runs)
	require.Empty(t, c.finished(request, err).Failures)
	c.until("the requests are cleared away", func() bool { return c.keys("pending/") == 0 })

	ids, params := map[string]bool{}, map[string]int{}
	for _, r := range c.all(caused(job.Triggered)) {
		require.True(t, r.Since.Equal(r.ScheduledAt))
		require.False(t, r.Recovered || ids[r.ID])
		require.Regexp(t, `/pay/\d/.*\.\d{6}Z$`, r.ID)
		ids[r.ID] = true
		params[r.Param]++
	}
	require.Equal(t, map[string]int{"usual": 30, "special": 1}, params)
	require.Zero(t, c.requireTiled(caused(job.Scheduled)))
	trail, err := c.Audit(c.ctx)
	require.NoError(t, err)
	require.Len(t, trail, 11)
	require.Contains(t, trail[0].Detail, `shard 1; param "special"`)
}

func TestTriggerOutlastsItsNodes(t *testing.T) {
	c := newCluster(t)
	a := c.node("a").with(manual("pay", 1), nil).start()
	a.owns(1)
	require.NoError(t, a.stop())
	request, err := c.Trigger(c.ctx, "pay", rota.Trigger{})
	require.NoError(t, err)
	progress, err := c.Progress(c.ctx, "pay", request.ID)
	require.NoError(t, err)
	require.Equal(t, rota.Progress{Runs: 1, Held: "shard 0 has no node"}, progress)

	b := c.node("b").with(manual("pay", 1), untilCancelled).start()
	first := c.await(1)[0]
	b.crash()
	c.node("c").with(manual("pay", 1), nil).start()
	require.Empty(t, c.finished(request, nil).Failures)
	runs := c.all()
	require.Len(t, runs, 2)
	require.True(t, runs[1].ID == first.ID && runs[1].Recovered && !first.Recovered)
}

func TestWhyAndRerunMendAFailedShard(t *testing.T) {
	c := newCluster(t)
	spec := job.Spec{Name: "settle", Schedule: "0 2 * * *", ShardParams: []string{"east", "west", "north"}}
	handler, mend := failing(func(run job.Run) bool { return run.Shard == 2 })
	a := c.node("a").with(spec, handler).at(day(1, 1, 0))
	c.Client = c.WithClock(func() time.Time { return time.Now().Add(time.Duration(a.skew.Load())) })
	a.owns(3)
	a.setClock(day(1, 3, 0))
	failed := c.await(1, shard(2))[0]
	c.until("all have ended", func() bool { runs, _ := c.Runs(c.ctx, rota.RunFilter{}); return len(runs) == 3 })
	require.Equal(t, rota.JobFailed, c.status("settle").Health)

	why, err := c.Why(c.ctx, "settle", rota.Question{})
	require.NoError(t, err)
	require.Len(t, why.Findings, 2)
	require.Equal(t, "The run failed: bank is down", why.Findings[0].Text)
	require.Equal(t, fmt.Sprintf("rota rerun settle --shard 2 --at 2030-01-01T02:00:00Z --namespace=%s", c.namespace), why.Findings[0].Command)
	require.Equal(t, []int{0, 1}, why.Findings[1].Shards)

	require.Len(t, c.finished(c.Rerun(c.ctx, "settle", rota.Rerun{})).Failures, 1)

	// The fire keeps its layout, though the job has lost that shard since.
	require.NoError(t, c.Override(c.ctx, "settle", rota.Override{Shards: 2, ShardParams: []string{"x", "y"}}))
	c.until("it is resized", func() bool { return len(c.status("settle").Shards) == 2 })
	mend()
	require.Empty(t, c.finished(c.Rerun(c.ctx, "settle", rota.Rerun{})).Failures)
	again := c.all(caused(job.Rerun))
	require.Len(t, again, 2)
	want := failed.Run
	want.Cause, want.Recovered, want.Token = job.Rerun, true, again[1].Token
	require.Equal(t, want, again[1].Run)

	_, err = c.Rerun(c.ctx, "settle", rota.Rerun{})
	require.ErrorIs(t, err, rota.ErrNotFound)
	_, err = c.Rerun(c.ctx, "settle", rota.Rerun{At: day(2, 2, 0), All: true})
	require.ErrorContains(t, err, "has yet to come")
	_, err = c.Rerun(c.ctx, "settle", rota.Rerun{At: day(1, 2, 30), All: true})
	require.ErrorContains(t, err, "the one before is 2030-01-01T02:00:00Z")
	why, err = c.Why(c.ctx, "settle", rota.Question{})
	require.NoError(t, err)
	require.Equal(t, rota.VerdictSucceeded, why.Findings[0].Verdict)
}

func TestBackfillRunsEachFireInOrder(t *testing.T) {
	c := newCluster(t)
	hold, open := c.gate()
	c.node("a").with(job.Spec{Name: "export", Schedule: "0 2 * * *", Shards: 2}, hold).start().owns(2)
	days := rota.Backfill{From: time.Date(2020, 1, 1, 2, 0, 0, 0, time.UTC), To: time.Date(2020, 1, 5, 2, 0, 0, 0, time.UTC)}
	request, err := c.Backfill(c.ctx, "export", days)
	require.Equal(t, 10, request.Runs)
	_, twice := c.Backfill(c.ctx, "export", days)
	require.ErrorContains(t, twice, "already has a backfill waiting")

	// A resize waits for it, and takes no more meanwhile.
	require.NoError(t, c.Override(c.ctx, "export", rota.Override{Shards: 3}))
	_, refused := c.Trigger(c.ctx, "export", rota.Trigger{})
	require.ErrorContains(t, refused, "being resized")
	open()
	require.Empty(t, c.finished(request, err).Failures)
	require.Len(t, c.all(caused(job.Backfill), recovered), 10)
	require.Zero(t, c.requireTiled(caused(job.Backfill)))
	c.until("it is resized", func() bool { return len(c.status("export").Shards) == 3 })

	days.From = days.From.AddDate(-40, 0, 0)
	_, err = c.Backfill(c.ctx, "export", days)
	require.ErrorContains(t, err, "the limit is 10000")
}

func TestCancelledRequestStopsAfterTheRunInHand(t *testing.T) {
	c := newCluster(t)
	hold, open := c.gate()
	c.node("a").with(job.Spec{Name: "export", Schedule: "0 2 * * *"}, hold).start().owns(1)
	request, err := c.Backfill(c.ctx, "export", rota.Backfill{From: time.Unix(1e9, 0), To: time.Unix(1e9+1e6, 0)})
	require.NoError(t, err)
	c.await(1)
	require.NoError(t, c.CancelRequest(c.ctx, "export", request.ID))
	progress, err := c.Progress(c.ctx, "export", request.ID)
	require.True(t, err == nil && !progress.Done)
	_, err = c.Rerun(c.ctx, "export", rota.Rerun{At: request.First, All: true})
	require.ErrorContains(t, err, "has a backfill waiting or in progress")
	open()
	require.True(t, c.finished(request, nil).Cancelled)
	c.finished(c.Rerun(c.ctx, "export", rota.Rerun{At: request.Last, All: true}))
	require.Equal(t, 24*time.Hour, request.Last.Sub(c.all(caused(job.Rerun))[0].Since))
	c.finished(c.Trigger(c.ctx, "export", rota.Trigger{}))
	require.Len(t, c.all(caused(job.Backfill)), 1)
}

func TestOneShardPausesAndCatchesUpWhenAsked(t *testing.T) {
	c := newCluster(t)
	c.node("a").with(often("pay", 2), nil).start()
	c.await(1, shard(1))
	for _, catchUp := range []bool{true, false} {
		require.NoError(t, c.Pause(c.ctx, "pay", 1))
		c.awaitState("pay", 1, rota.ShardPaused)
		c.finished(c.Trigger(c.ctx, "pay", rota.Trigger{}))
		before, paused := len(c.all(shard(1))), time.Now()
		during := c.await(4, shard(0), func(r ran) bool { return r.ScheduledAt.After(paused) })[2].ScheduledAt
		require.Len(t, c.all(shard(1)), before)

		resume := c.Resume
		if catchUp {
			resume = c.ResumeAndCatchUp
		}
		require.NoError(t, resume(c.ctx, "pay", 1))
		covering := c.await(1, shard(1), caused(job.Scheduled), func(r ran) bool { return !r.ScheduledAt.Before(during) })[0]
		require.Equal(t, catchUp, covering.ScheduledAt.Equal(during))
	}
	require.Zero(t, c.requireTiled(caused(job.Scheduled)))
}

func TestDrainLastsThroughARestart(t *testing.T) {
	c := newCluster(t)
	a, b := c.node("a").with(often("pay", 4), nil).start(), c.node("b").with(often("pay", 4), nil).start()
	a.owns(2)
	require.ErrorIs(t, c.Drain(c.ctx, "nobody"), rota.ErrNotFound)
	require.NoError(t, c.Drain(c.ctx, "a"))
	b.owns(4)
	require.NoError(t, a.stop())
	a = c.node("a").with(often("pay", 4), nil).start()
	c.until("it says so", func() bool { nodes, _ := c.Nodes(c.ctx); return nodes[0].Draining == "drained by an operator" })
	c.more(8)
	nodes, err := c.Nodes(c.ctx)
	require.NoError(t, err)
	require.True(t, nodes[0].Drained && nodes[1].Leader && nodes[1].Planned == 4, "%+v", nodes)
	require.NoError(t, c.Undrain(c.ctx, "a"))
	a.owns(2)
	require.Zero(t, c.requireTiled())
}

func TestHistoryHoldsWhatTheHandlersSaw(t *testing.T) {
	c := newCluster(t)
	spec := job.Spec{Name: "pay", Schedule: "@every 20ms"}
	var calls atomic.Int32
	handler, _ := failing(func(job.Run) bool { return calls.Add(1)%7 == 0 })
	a := c.node("a b").with(spec, handler).start()
	c.await(20)
	require.NoError(t, a.stop())
	b := c.node("b").with(spec, handler).start()
	c.more(20)
	require.NoError(t, b.stop())

	seen := c.all()
	runs, err := c.Runs(c.ctx, rota.RunFilter{Job: "pay", Limit: 35})
	require.NoError(t, err)
	require.Len(t, runs, 35)
	for i, run := range runs {
		r := seen[len(seen)-1-i]
		require.True(t, run.ScheduledAt.Equal(r.ScheduledAt) && run.Since.Equal(r.Since), "%+v for %+v", run, r)
		require.Equal(t, r.node, run.Node)
		require.Equal(t, (len(seen)-i)%7 == 0, run.Bad())
		require.True(t, !run.Started.After(r.start) && run.Late >= 0 && run.Attempts == 1)
	}
}

func TestDoctorNamesWhatIsWrong(t *testing.T) {
	c := newCluster(t)
	gone := c.node("gone").with(often("orphan", 1), nil).start()
	gone.owns(1)
	require.NoError(t, gone.stop())
	c.node("a").with(often("pay", 1), nil).start()
	b := c.node("b").with(often("pay", 2), nil)
	b.skew.Store(int64(5 * time.Second))
	b.start()
	c.until("they disagree", func() bool { return c.status("pay").Disputed })

	checks, err := c.WithClock(func() time.Time { return time.Now().Add(time.Minute) }).Doctor(c.ctx)
	require.NoError(t, err)
	said := map[string]string{}
	for _, check := range checks {
		said[check.Name] = string(check.Level) + ": " + check.Text
	}
	require.Equal(t, `warning: no live node declares "orphan"`, said["declarations"])
	require.Equal(t, `warning: "pay": nodes disagree on shards: a against b`, said["replicas"])
	require.Contains(t, said["shards"], `"orphan" shard 0: overdue`)
	require.Regexp(t, `^warning: a is -(1m0s|5[6-9]).* off.*\nb is -5[1-5]`, said["clocks"])
	require.Equal(t, "ok: 2 running, and all answer", said["nodes"])
	require.Contains(t, said["etcd space"], "MiB in use")
}

func TestPastRunsAreNotMadeTwiceByMistake(t *testing.T) {
	c := newCluster(t)
	began := time.Now()
	night := func(d int) time.Time { return time.Date(2020, 1, d, 2, 0, 0, 0, time.UTC) }
	handler, mend := failing(func(run job.Run) bool { return run.Shard == 2 })
	a := c.node("a").with(job.Spec{Name: "pay", Schedule: "0 2 * * *", Shards: 3}, handler).at(night(1).Add(-time.Hour))
	a.owns(3)
	a.setClock(night(1))
	c.await(3, ended)
	require.NoError(t, c.Override(c.ctx, "pay", rota.Override{Shards: 2}))
	c.until("it is resized", func() bool { return len(c.status("pay").Shards) == 2 })
	c.Client = c.WithClock(func() time.Time { return night(1).Add(time.Since(began)) })

	// A rerun that fails keeps the old layout for the next, which only one of many callers gets.
	require.Len(t, c.finished(c.Rerun(c.ctx, "pay", rota.Rerun{})).Failures, 1)
	mend()
	var callers sync.WaitGroup
	var accepted atomic.Int32
	for range 4 {
		callers.Go(func() {
			if request, err := c.Rerun(c.ctx, "pay", rota.Rerun{}); err == nil && accepted.Add(1) == 1 {
				c.finished(request, nil)
			}
		})
	}
	callers.Wait()
	require.EqualValues(t, 1, accepted.Load())
	last := c.all(caused(job.Rerun))[1]
	require.Equal(t, []int{2, 3}, []int{last.Shard, last.Shards})

	// It stays mended, however many requested runs come after.
	c.finished(c.Backfill(c.ctx, "pay", rota.Backfill{From: night(-30), To: night(0)}))
	_, err := c.Rerun(c.ctx, "pay", rota.Rerun{})
	require.ErrorIs(t, err, rota.ErrNotFound)
	for at, want := range map[time.Time]rota.Verdict{night(1): rota.VerdictSucceeded, night(-30): rota.VerdictUnknown} {
		why, err := c.Why(c.ctx, "pay", rota.Question{At: at, Shard: new(2)})
		require.NoError(t, err)
		require.Equal(t, want, why.Findings[0].Verdict)
	}
}
