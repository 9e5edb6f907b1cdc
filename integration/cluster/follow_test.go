package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

func after(name string, shards int, upstreams ...string) job.Spec {
	return job.Spec{Name: name, Shards: shards, After: upstreams}
}

func setResultOne(ctx context.Context, _ job.Run) error { return job.SetResult(ctx, "1") }

// sums adds up each run's results.
type sums struct{ sync.Map }

func (s *sums) handler(ctx context.Context, run job.Run) error {
	results, err := job.Results(ctx)
	sum := 0
	for _, result := range results {
		n, _ := strconv.Atoi(result.Value)
		sum += n
	}
	s.Store(run.ID, sum)
	return errors.Join(err, job.SetResult(ctx, strconv.Itoa(sum)))
}

func (s *sums) of(r attempt) any { sum, _ := s.Load(r.ID); return sum }

func TestDiamondFollowsEachFireOnceThroughALeaderCrash(t *testing.T) {
	c := newCluster(t)
	var sums sums
	declare := func(name string) *node {
		return c.NewNode(name).With(after("end", 1, "left", "right"), sums.handler).With(frequent("top", 3), setResultOne).
			With(after("left", 2, "top"), sums.handler).With(after("right", 1, "top"), sums.handler).Start()
	}
	a := declare("a")
	declare("b")
	c.Await(3, of("end"))
	a.Crash()
	c.AwaitMore(10, of("end"), on("b"))
	require.NoError(t, c.Pause(c.Ctx, "top"))
	// The pause may stop some shards ahead of others. The records of their extra runs stay.
	var common time.Time
	c.Until("all but the last whole fire is cleared away", func() bool {
		shards := c.Status("top").Shards
		common = slices.MinFunc(shards, func(a, b rota.ShardStatus) int { return a.Since.Compare(b.Since) }).Since
		ahead := c.Attempts(of("top"), func(r attempt) bool { return r.ScheduledAt.After(common) })
		return len(c.Attempts(of("end"), ended, func(r attempt) bool { return r.ScheduledAt.Equal(common) })) > 0 &&
			c.CountKeys("flow/") <= 3+3+2+1+len(ahead) && c.CountKeys("pending/") == 0
	})

	c.requireContiguous()
	ends := map[int64]bool{}
	for _, r := range c.Attempts(of("end"), on("b"), ended) {
		require.Equal(t, job.FollowUp, r.Cause)
		require.Equal(t, 9, sums.of(r))
	}
	for _, r := range c.Attempts(of("end")) {
		ends[r.ScheduledAt.UnixMilli()] = true
	}
	for _, r := range c.Attempts(of("top")) {
		require.True(t, ends[r.ScheduledAt.UnixMilli()] || r.ScheduledAt.After(common), "nothing followed %s", r.ID)
	}
}

func TestFailedShardHoldsOnlyItsOwnFireUntilARerun(t *testing.T) {
	c := newCluster(t)
	var first atomic.Int64
	handler, fix := failing(func(run job.Run) bool {
		// A whole second is the hard case for Why, which may take it for any fire in that second.
		at := run.ScheduledAt.UnixMilli()
		return run.Shard == 1 && at%1000 == 0 && (first.CompareAndSwap(0, at) || first.Load() == at)
	})
	c.NewNode("a").With(frequent("settle", 2), handler).With(after("sum", 1, "settle"), nil).Start()
	c.Until("a run has failed", func() bool { return first.Load() != 0 })
	held := time.UnixMilli(first.Load())
	c.Await(3, of("sum"), func(r attempt) bool { return r.ScheduledAt.After(held) })
	forHeld := func(r attempt) bool { return r.ScheduledAt.Equal(held) }
	require.Empty(t, c.Attempts(of("sum"), forHeld))

	why, err := c.Why(c.Ctx, "sum", rota.Question{At: held})
	require.NoError(t, err)
	require.Contains(t, why.Findings[0].Text, `The run waits for shard 1 of "settle", which failed`)
	require.Equal(t, []rota.Upstream{{Job: "settle", Verdict: rota.VerdictFailed, Failed: []int{1}}}, why.Upstreams)
	require.Equal(t, []string{"sum"}, c.Status("settle").Followers)
	require.Equal(t, rota.JobBlocked, c.Status("sum").Health)

	fix()
	c.AwaitRequest(c.Rerun(c.Ctx, "settle", rota.Rerun{}))
	released := c.Await(1, of("sum"), forHeld)[0]
	require.Equal(t, 100*time.Millisecond, released.ScheduledAt.Sub(released.Since))

	// Another rerun of the upstream does not make a second follow-up.
	c.AwaitRequest(c.Rerun(c.Ctx, "settle", rota.Rerun{At: held, All: true}))
	c.AwaitMore(2, of("sum"))
	c.awaitOK("sum")
	require.Len(t, c.Attempts(of("sum"), forHeld), 1)
}

func TestFollowUpSpansFoldedFiresAndResizes(t *testing.T) {
	c := newCluster(t)
	var sums sums
	count := func(ctx context.Context, run job.Run) error {
		if run.Shard == 0 && run.ScheduledAt.UnixMilli()%250 == 0 {
			time.Sleep(120 * time.Millisecond)
		}
		return job.SetResult(ctx, strconv.Itoa((run.Folded+1)*6/run.Shards))
	}
	c.NewNode("a").With(job.Spec{Name: "top", Schedule: "@every 50ms", Shards: 2}, count).With(after("sum", 1, "top"), sums.handler).Start()
	c.Await(5, of("sum"))
	require.NoError(t, c.Override(c.Ctx, "top", rota.Override{Shards: 3}))
	require.NoError(t, c.Override(c.Ctx, "sum", rota.Override{Shards: 2}))
	c.Await(6, of("sum"), shard(1), ended)
	c.Await(1, of("sum"), ended, func(r attempt) bool { return r.ScheduledAt.Sub(r.Since) > 50*time.Millisecond })

	var end time.Time
	for _, r := range c.Attempts(of("sum"), shard(0), ended) {
		require.True(t, end.IsZero() || r.Since.Equal(end), "%s follows %v", r.ID, end)
		// On a busy machine the shards' windows may rarely end together. A run then crosses the window's edge.
		crossing := c.Attempts(of("top"), func(top attempt) bool {
			return slices.ContainsFunc([]time.Time{r.Since, r.ScheduledAt}, func(edge time.Time) bool { return top.Since.Before(edge) && top.ScheduledAt.After(edge) })
		})
		if len(crossing) == 0 {
			require.Equal(t, 6*int(r.ScheduledAt.Sub(r.Since)/(50*time.Millisecond)), sums.of(r))
		}
		end = r.ScheduledAt
	}
}

func TestFanOutIsIdempotentAndAwaited(t *testing.T) {
	c := newCluster(t)
	const n = 600
	var sums sums
	split := func(ctx context.Context, run job.Run) error {
		tasks := make([]job.Task, n)
		for i := range tasks {
			tasks[i] = job.Task{ID: fmt.Sprint("part-", i)}
		}
		if err := job.FanOut(ctx, "orders", tasks[:n/2*run.Attempt]...); err != nil || run.Attempt == 2 {
			return err
		}
		c.Await(n/2, of("orders"), ended)
		return errors.New("halfway")
	}
	broken, fix := failing(func(run job.Run) bool { return run.TaskID[len(run.TaskID)-7:] == "/part-7" })
	spec := manual("split", 1)
	spec.Retries, spec.Backoff = 1, job.Backoff{Min: 50 * time.Millisecond}
	a := c.NewNode("a").With(spec, split).With(after("sum", 1, "split"), sums.handler)
	a.StartWithQueue(job.Queue{Name: "orders", Retries: job.NoRetries}, func(ctx context.Context, run job.Run) error {
		return errors.Join(setResultOne(ctx, run), broken(ctx, run))
	})
	c.awaitJob("split")
	require.Empty(t, c.AwaitRequest(c.Trigger(c.Ctx, "split", rota.Trigger{})).Failures)
	c.awaitCounts(rota.TaskCounts{Failed: 1})
	require.Len(t, c.Attempts(of("orders")), n)
	require.Zero(t, c.CountKeys("fanned/"))

	why, err := c.Why(c.Ctx, "sum", rota.Question{})
	require.NoError(t, err)
	require.Regexp(t, `waits for sub-tasks on "orders", and "split/.*/0/part-7" has failed: bank is down`, why.Findings[0].Text)
	require.Empty(t, c.Attempts(of("sum")))
	page, err := c.ListTasks(c.Ctx, "orders", rota.TaskFilter{})
	require.NoError(t, err)
	fix()
	require.NoError(t, c.RetryTask(c.Ctx, "orders", page.Tasks[0].ID))
	require.Equal(t, n, sums.of(c.Await(1, of("sum"), ended)[0]))
}

func TestResultsGoWhenNobodyNeedsThem(t *testing.T) {
	c := newCluster(t)
	var sums sums
	a := c.NewNode("a").With(manual("top", 2), setResultOne).With(after("sum", 1, "top"), sums.handler).Start()
	a.AwaitShards(3)
	for i := range 2 {
		c.AwaitRequest(c.Trigger(c.Ctx, "top", rota.Trigger{}))
		c.Await(i+1, of("sum"), ended)
	}
	runs := c.Attempts(of("sum"))
	c.Until("one fire's receipts and the state are left", func() bool { return c.CountKeys("flow/") == 3 })
	require.Empty(t, c.AwaitRequest(c.Rerun(c.Ctx, "sum", rota.Rerun{At: runs[1].ScheduledAt, All: true})).Failures)
	require.Equal(t, 2, sums.of(runs[1]))
	failures := c.AwaitRequest(c.Rerun(c.Ctx, "sum", rota.Rerun{At: runs[0].ScheduledAt, All: true})).Failures
	require.Contains(t, failures[0].Error, "cleaned up")

	direct, err := c.Trigger(c.Ctx, "sum", rota.Trigger{})
	require.Empty(t, c.AwaitRequest(direct, err).Failures)
	require.Empty(t, c.AwaitRequest(c.Rerun(c.Ctx, "sum", rota.Rerun{At: direct.First, All: true})).Failures)

	require.NoError(t, a.Unregister("sum"))
	require.NoError(t, c.DeleteJob(c.Ctx, "sum"))
	c.Until("nothing is left", func() bool { return c.CountKeys("flow/") == 0 && len(c.Status("top").Followers) == 0 })
}

func TestGraphsThatCannotFireAreRefused(t *testing.T) {
	c := newCluster(t)
	daily := func(name, schedule string) job.Spec { return job.Spec{Name: name, Schedule: schedule} }
	a := c.NewNode("a").With(after("a", 1, "b"), nil).With(after("b", 1, "c"), nil).With(after("both", 1, "two", "three"), nil).
		With(daily("often", "@every 10s"), nil).
		With(daily("two", "0 2 * * *"), nil).With(daily("hourly", "0 * * * *"), nil).With(after("fine", 1, "two", "hourly"), nil).
		With(job.Spec{Name: "drift", Schedule: "@delay 1h", Shards: 2}, nil).With(job.Spec{Name: "all", Schedule: "@daily", Broadcast: true}, nil)
	for want, spec := range map[string]job.Spec{
		`a cycle: "c" runs after "a" runs after "b" runs after "c"`:                         after("c", 1, "a"),
		`"both" could never run: "two" (0 2 * * *, UTC) and "three" (0 3 * * *, UTC) never`: daily("three", "0 3 * * *"),
		`each shard of "drift"`:    after("x", 1, "drift"),
		`meet too rarely`:          after("x", 1, "two", "often"),
		`"all" is a broadcast`:     after("x", 1, "all"),
		`Schedule: has no meaning`: {Name: "x", Schedule: "@daily", After: []string{"two"}},
	} {
		require.ErrorContains(t, a.Register(spec, setResultOne), want)
	}
	a.Start()
	c.Until("a missing upstream is named", func() bool { return c.Status("a").Invalid == `it can never run: there is no job "c"` })
	require.ErrorContains(t, c.Override(c.Ctx, "hourly", rota.Override{Schedule: "30 * * * *"}), `follow-up "fine" could never run`)
}

func TestBroadcastRunsOnEveryNodeWithOrWithoutEtcd(t *testing.T) {
	c := newCluster(t)
	spec := job.Spec{Name: "refresh", Schedule: "@every 50ms", Broadcast: true}
	a, b := c.NewNode("a", shortLease).With(spec, nil).Start(), c.NewNode("b").With(spec, nil).Start()
	c.Until("both show", func() bool { return len(c.Status("refresh").Shards) == 2 })
	require.Regexp(t, "/refresh/node/b/", c.Await(1, on("b"))[0].ID)

	require.NoError(t, c.Pause(c.Ctx, "refresh"))
	c.AwaitState("refresh", 0, rota.ShardPaused)
	c.AwaitState("refresh", 1, rota.ShardPaused)
	c.AwaitRequest(c.Trigger(c.Ctx, "refresh", rota.Trigger{}))
	require.Len(t, c.Attempts(caused(job.Triggered)), 2)
	require.NoError(t, c.Resume(c.Ctx, "refresh"))
	c.AwaitMore(1, on("a"))

	a.Link.Cut(true)
	c.Until("its lease is gone", func() bool { return len(c.Status("refresh").Shards) == 1 })
	c.AwaitMore(3, on("a"))
	require.Empty(t, c.Attempts(cancelled))
	require.Zero(t, c.requireContiguous(on("a"), caused(job.Scheduled)))
	require.NoError(t, b.Unregister("refresh"))
	c.Until("no node shows", func() bool { return len(c.Status("refresh").Shards) == 0 })
	_, err := c.Trigger(c.Ctx, "refresh", rota.Trigger{})
	require.ErrorContains(t, err, "no live node")
	require.NoError(t, c.DeleteJob(c.Ctx, "refresh"))

	alone := c.NewNode("alone").With(spec, nil)
	alone.Link.Cut(true)
	alone.Launch()
	c.Await(2, on("alone"))
}
