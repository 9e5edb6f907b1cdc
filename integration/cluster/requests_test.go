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

func caused(cause job.Cause) func(attempt) bool {
	return func(r attempt) bool { return r.Cause == cause }
}

func (c *cluster) awaitJob(name string) {
	c.Helper()
	c.Until(name+" exists", func() bool { return c.Status(name).Spec.Name != "" })
}

// failing fails the runs that it picks, until fix is called.
func failing(picks func(job.Run) bool) (handler job.Handler, fix func()) {
	var fixed atomic.Bool
	return func(_ context.Context, run job.Run) error {
		if !fixed.Load() && picks(run) {
			return errors.New("bank is down")
		}
		return nil
	}, func() { fixed.Store(true) }
}

func TestTriggerRunsEachShardOnceAndLeavesTheScheduleAlone(t *testing.T) {
	c := newCluster(t)
	spec := frequent("pay", 3)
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
	c.NewNode("a").With(spec, alone).Start()
	c.NewNode("b").With(spec, alone).Start()
	c.Await(3)

	var callers sync.WaitGroup
	for range 10 {
		callers.Go(func() {
			_, err := c.Trigger(c.Ctx, "pay", rota.Trigger{})
			require.NoError(t, err)
		})
	}
	callers.Wait()
	request, err := c.Trigger(c.Ctx, "pay", rota.Trigger{Shards: []int{1}, Param: new("special")})
	require.Equal(t, 1, request.Runs)
	require.Empty(t, c.AwaitRequest(request, err).Failures)
	c.Until("the requests are cleared away", func() bool { return c.CountKeys("pending/") == 0 })

	ids, params := map[string]bool{}, map[string]int{}
	for _, r := range c.Attempts(caused(job.Triggered)) {
		require.True(t, r.Since.Equal(r.ScheduledAt))
		require.False(t, r.Recovered || ids[r.ID])
		require.Regexp(t, `/pay/\d/.*\.\d{6}Z$`, r.ID)
		ids[r.ID] = true
		params[r.Param]++
	}
	require.Equal(t, map[string]int{"usual": 30, "special": 1}, params)
	require.Zero(t, c.requireContiguous(caused(job.Scheduled)))
	trail, err := c.Audit(c.Ctx)
	require.NoError(t, err)
	require.Len(t, trail, 11)
	require.Contains(t, trail[0].Detail, `shard 1; param "special"`)
}

func TestTriggerOutlastsItsNodes(t *testing.T) {
	c := newCluster(t)
	a := c.NewNode("a").With(manual("pay", 1), nil).Start()
	a.AwaitShards(1)
	require.NoError(t, a.Stop())
	request, err := c.Trigger(c.Ctx, "pay", rota.Trigger{})
	require.NoError(t, err)
	progress, err := c.Progress(c.Ctx, "pay", request.ID)
	require.NoError(t, err)
	require.Equal(t, rota.Progress{Runs: 1, Held: "shard 0 has no node"}, progress)

	b := c.NewNode("b").With(manual("pay", 1), untilCancelled).Start()
	first := c.Await(1)[0]
	b.Crash()
	c.NewNode("c").With(manual("pay", 1), nil).Start()
	require.Empty(t, c.AwaitRequest(request, nil).Failures)
	runs := c.Attempts()
	require.Len(t, runs, 2)
	require.True(t, runs[1].ID == first.ID && runs[1].Recovered && !first.Recovered)
}

func TestWhyExplainsAFailedShardAndRerunFixesIt(t *testing.T) {
	c := newCluster(t)
	spec := job.Spec{Name: "settle", Schedule: "0 2 * * *", ShardParams: []string{"east", "west", "north"}}
	handler, fix := failing(func(run job.Run) bool { return run.Shard == 2 })
	a := c.NewNode("a").With(spec, handler).StartAt(day(1, 1, 0))
	c.Client = c.WithClock(a.Now)
	a.AwaitShards(3)
	a.SetClock(day(1, 3, 0))
	failed := c.Await(1, shard(2))[0]
	c.Until("all have ended", func() bool { runs, _ := c.Runs(c.Ctx, rota.RunFilter{}); return len(runs) == 3 })
	require.Equal(t, rota.JobFailed, c.Status("settle").Health)

	why, err := c.Why(c.Ctx, "settle", rota.Question{})
	require.NoError(t, err)
	require.Len(t, why.Findings, 2)
	require.Equal(t, "The run failed: bank is down", why.Findings[0].Text)
	require.Equal(t, fmt.Sprintf("rota rerun settle --shard 2 --at 2030-01-01T02:00:00Z --namespace=%s", c.Namespace), why.Findings[0].Command)
	require.Equal(t, []int{0, 1}, why.Findings[1].Shards)

	require.Len(t, c.AwaitRequest(c.Rerun(c.Ctx, "settle", rota.Rerun{})).Failures, 1)

	// The fire keeps its layout, though the job has lost that shard since.
	require.NoError(t, c.Override(c.Ctx, "settle", rota.Override{Shards: 2, ShardParams: []string{"x", "y"}}))
	c.Until("it is resized", func() bool { return len(c.Status("settle").Shards) == 2 })
	fix()
	require.Empty(t, c.AwaitRequest(c.Rerun(c.Ctx, "settle", rota.Rerun{})).Failures)
	again := c.Attempts(caused(job.Rerun))
	require.Len(t, again, 2)
	want := failed.Run
	want.Cause, want.Recovered, want.Token = job.Rerun, true, again[1].Token
	require.Equal(t, want, again[1].Run)

	_, err = c.Rerun(c.Ctx, "settle", rota.Rerun{})
	require.ErrorIs(t, err, rota.ErrNotFound)
	_, err = c.Rerun(c.Ctx, "settle", rota.Rerun{At: day(2, 2, 0), All: true})
	require.ErrorContains(t, err, "is in the future")
	_, err = c.Rerun(c.Ctx, "settle", rota.Rerun{At: day(1, 2, 30), All: true})
	require.ErrorContains(t, err, "the one before is 2030-01-01T02:00:00Z")
	why, err = c.Why(c.Ctx, "settle", rota.Question{})
	require.NoError(t, err)
	require.Equal(t, rota.VerdictSucceeded, why.Findings[0].Verdict)
}

func TestBackfillRunsEachFireInOrder(t *testing.T) {
	c := newCluster(t)
	hold, open := c.gate()
	c.NewNode("a").With(job.Spec{Name: "export", Schedule: "0 2 * * *", Shards: 2}, hold).Start().AwaitShards(2)
	days := rota.Backfill{From: time.Date(2020, 1, 1, 2, 0, 0, 0, time.UTC), To: time.Date(2020, 1, 5, 2, 0, 0, 0, time.UTC)}
	request, err := c.Backfill(c.Ctx, "export", days)
	require.Equal(t, 10, request.Runs)
	_, twice := c.Backfill(c.Ctx, "export", days)
	require.ErrorContains(t, twice, "already has a backfill waiting")

	// A resize waits for it, and no other request is accepted meanwhile.
	require.NoError(t, c.Override(c.Ctx, "export", rota.Override{Shards: 3}))
	_, refused := c.Trigger(c.Ctx, "export", rota.Trigger{})
	require.ErrorContains(t, refused, "being resized")
	open()
	require.Empty(t, c.AwaitRequest(request, err).Failures)
	require.Len(t, c.Attempts(caused(job.Backfill), recovered), 10)
	require.Zero(t, c.requireContiguous(caused(job.Backfill)))
	c.Until("it is resized", func() bool { return len(c.Status("export").Shards) == 3 })

	days.From = days.From.AddDate(-40, 0, 0)
	_, err = c.Backfill(c.Ctx, "export", days)
	require.ErrorContains(t, err, "the limit is 10000")
}

func TestACancelledRequestStopsAfterTheRunInProgress(t *testing.T) {
	c := newCluster(t)
	hold, open := c.gate()
	c.NewNode("a").With(job.Spec{Name: "export", Schedule: "0 2 * * *"}, hold).Start().AwaitShards(1)
	request, err := c.Backfill(c.Ctx, "export", rota.Backfill{From: time.Unix(1e9, 0), To: time.Unix(1e9+1e6, 0)})
	require.NoError(t, err)
	c.Await(1)
	require.NoError(t, c.CancelRequest(c.Ctx, "export", request.ID))
	progress, err := c.Progress(c.Ctx, "export", request.ID)
	require.True(t, err == nil && !progress.Done)
	_, err = c.Rerun(c.Ctx, "export", rota.Rerun{At: request.First, All: true})
	require.ErrorContains(t, err, "has a backfill waiting or in progress")
	open()
	require.True(t, c.AwaitRequest(request, nil).Cancelled)
	c.AwaitRequest(c.Rerun(c.Ctx, "export", rota.Rerun{At: request.Last, All: true}))
	require.Equal(t, 24*time.Hour, request.Last.Sub(c.Attempts(caused(job.Rerun))[0].Since))
	c.AwaitRequest(c.Trigger(c.Ctx, "export", rota.Trigger{}))
	require.Len(t, c.Attempts(caused(job.Backfill)), 1)
}

func TestOneShardPausesAndCatchesUpWhenAsked(t *testing.T) {
	c := newCluster(t)
	c.NewNode("a").With(frequent("pay", 2), nil).Start()
	c.Await(1, shard(1))
	for _, catchUp := range []bool{true, false} {
		require.NoError(t, c.Pause(c.Ctx, "pay", 1))
		c.AwaitState("pay", 1, rota.ShardPaused)
		c.AwaitRequest(c.Trigger(c.Ctx, "pay", rota.Trigger{}))
		before, paused := len(c.Attempts(shard(1))), time.Now()
		during := c.Await(4, shard(0), func(r attempt) bool { return r.ScheduledAt.After(paused) })[2].ScheduledAt
		require.Len(t, c.Attempts(shard(1)), before)

		resume := c.Resume
		if catchUp {
			resume = c.ResumeAndCatchUp
		}
		require.NoError(t, resume(c.Ctx, "pay", 1))
		covering := c.Await(1, shard(1), caused(job.Scheduled), func(r attempt) bool { return !r.ScheduledAt.Before(during) })[0]
		require.Equal(t, catchUp, covering.ScheduledAt.Equal(during))
	}
	require.Zero(t, c.requireContiguous(caused(job.Scheduled)))
}

func TestDrainLastsThroughARestart(t *testing.T) {
	c := newCluster(t)
	a, b := c.NewNode("a").With(frequent("pay", 4), nil).Start(), c.NewNode("b").With(frequent("pay", 4), nil).Start()
	a.AwaitShards(2)
	require.ErrorIs(t, c.Drain(c.Ctx, "nobody"), rota.ErrNotFound)
	require.NoError(t, c.Drain(c.Ctx, "a"))
	b.AwaitShards(4)
	require.NoError(t, a.Stop())
	a = c.NewNode("a").With(frequent("pay", 4), nil).Start()
	c.Until("it says so", func() bool { nodes, _ := c.Nodes(c.Ctx); return nodes[0].Draining == "drained by an operator" })
	c.AwaitMore(8)
	nodes, err := c.Nodes(c.Ctx)
	require.NoError(t, err)
	require.True(t, nodes[0].Drained && nodes[1].Leader && nodes[1].Planned == 4, "%+v", nodes)
	require.NoError(t, c.Undrain(c.Ctx, "a"))
	a.AwaitShards(2)
	require.Zero(t, c.requireContiguous())
}

func TestHistoryHoldsWhatTheHandlersSaw(t *testing.T) {
	c := newCluster(t)
	spec := job.Spec{Name: "pay", Schedule: "@every 20ms"}
	var calls atomic.Int32
	handler, _ := failing(func(job.Run) bool { return calls.Add(1)%7 == 0 })
	a := c.NewNode("a b").With(spec, handler).Start()
	c.Await(20)
	require.NoError(t, a.Stop())
	b := c.NewNode("b").With(spec, handler).Start()
	c.AwaitMore(20)
	require.NoError(t, b.Stop())

	seen := c.Attempts()
	runs, err := c.Runs(c.Ctx, rota.RunFilter{Job: "pay", Limit: 35})
	require.NoError(t, err)
	require.Len(t, runs, 35)
	for i, run := range runs {
		r := seen[len(seen)-1-i]
		require.True(t, run.ScheduledAt.Equal(r.ScheduledAt) && run.Since.Equal(r.Since), "%+v for %+v", run, r)
		require.Equal(t, r.Node, run.Node)
		require.Equal(t, (len(seen)-i)%7 == 0, run.Bad())
		require.True(t, !run.Started.After(r.Start) && run.Late >= 0 && run.Attempts == 1)
	}
}

func TestDoctorNamesWhatIsWrong(t *testing.T) {
	c := newCluster(t)
	gone := c.NewNode("gone").With(frequent("orphan", 1), nil).Start()
	gone.AwaitShards(1)
	require.NoError(t, gone.Stop())
	c.NewNode("a").With(frequent("pay", 1), nil).Start()
	b := c.NewNode("b").With(frequent("pay", 2), nil)
	b.Skew.Store(int64(5 * time.Second))
	b.Start()
	c.Until("they disagree", func() bool { return c.Status("pay").Disputed })

	checks, err := c.WithClock(func() time.Time { return time.Now().Add(time.Minute) }).Doctor(c.Ctx)
	require.NoError(t, err)
	said := map[string]string{}
	for _, check := range checks {
		said[check.Name] = string(check.Level) + ": " + check.Text
	}
	require.Equal(t, `warning: no live node declares "orphan"`, said["declarations"])
	require.Equal(t, `warning: "pay": nodes disagree on shards: a against b`, said["replicas"])
	require.Contains(t, said["shards"], `"orphan" shard 0: overdue`)
	require.Regexp(t, `^warning: the clock of a differs .* by -(1m0s|5[6-9]).*\nthe clock of b differs .* by -5[1-5]`, said["clocks"])
	require.Equal(t, "ok: 2 running, and all answer", said["nodes"])
	require.Contains(t, said["etcd space"], "MiB in use")
}

func TestPastRunsAreNotMadeTwiceByMistake(t *testing.T) {
	c := newCluster(t)
	began := time.Now()
	night := func(d int) time.Time { return time.Date(2020, 1, d, 2, 0, 0, 0, time.UTC) }
	handler, fix := failing(func(run job.Run) bool { return run.Shard == 2 })
	a := c.NewNode("a").With(job.Spec{Name: "pay", Schedule: "0 2 * * *", Shards: 3}, handler).StartAt(night(1).Add(-time.Hour))
	a.AwaitShards(3)
	a.SetClock(night(1))
	c.Await(3, ended)
	require.NoError(t, c.Override(c.Ctx, "pay", rota.Override{Shards: 2}))
	c.Until("it is resized", func() bool { return len(c.Status("pay").Shards) == 2 })
	c.Client = c.WithClock(func() time.Time { return night(1).Add(time.Since(began)) })

	// A rerun that fails keeps the old layout for the next rerun. Of many callers who ask for that at once, one succeeds.
	require.Len(t, c.AwaitRequest(c.Rerun(c.Ctx, "pay", rota.Rerun{})).Failures, 1)
	fix()
	var callers sync.WaitGroup
	var accepted atomic.Int32
	for range 4 {
		callers.Go(func() {
			if request, err := c.Rerun(c.Ctx, "pay", rota.Rerun{}); err == nil && accepted.Add(1) == 1 {
				c.AwaitRequest(request, nil)
			}
		})
	}
	callers.Wait()
	require.EqualValues(t, 1, accepted.Load())
	last := c.Attempts(caused(job.Rerun))[1]
	require.Equal(t, []int{2, 3}, []int{last.Shard, last.Shards})

	// Its failure stays closed, however many requested runs come after.
	c.AwaitRequest(c.Backfill(c.Ctx, "pay", rota.Backfill{From: night(-30), To: night(0)}))
	_, err := c.Rerun(c.Ctx, "pay", rota.Rerun{})
	require.ErrorIs(t, err, rota.ErrNotFound)
	for at, want := range map[time.Time]rota.Verdict{night(1): rota.VerdictSucceeded, night(-30): rota.VerdictUnknown} {
		why, err := c.Why(c.Ctx, "pay", rota.Question{At: at, Shard: new(2)})
		require.NoError(t, err)
		require.Equal(t, want, why.Findings[0].Verdict)
	}
}
