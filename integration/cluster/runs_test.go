package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

func day(d, hour, minute int) time.Time { return time.Date(2030, 1, d, hour, minute, 0, 0, time.UTC) }

func TestCatchUpPoliciesAfterAnOutage(t *testing.T) {
	c := newCluster(t)
	declare := func(n *node) *node {
		for _, policy := range []job.CatchUp{job.CatchUpOnce, job.CatchUpAll, job.CatchUpNone} {
			n.With(job.Spec{Name: string(policy), Schedule: "0 2 * * *", CatchUp: policy}, nil)
		}
		return n.With(job.Spec{Name: "fresh", Schedule: "0 2 * * *", CatchUp: job.CatchUpAll, MaxLateness: 30 * time.Hour}, nil)
	}
	a := declare(c.NewNode("a")).StartAt(day(1, 1, 0))
	a.AwaitShards(4)
	require.NoError(t, a.Stop())

	b := declare(c.NewNode("b")).StartAt(day(3, 3, 0))
	c.Await(1 + 3 + 0 + 2)
	skip := c.awaitUnsuccessful("none", 1)[0]
	require.Equal(t, job.Missed, skip.Outcome)
	require.Equal(t, day(3, 2, 0), skip.ScheduledAt)
	require.Equal(t, 3, skip.Fires)
	require.Contains(t, c.awaitUnsuccessful("fresh", 1)[0].Error, "maximum lateness")
	b.SetClock(day(4, 2, 0).Add(-500 * time.Millisecond))
	c.Await(6 + 4)

	windows := func(name string) (text []string) {
		for _, r := range c.Attempts(of(name)) {
			text = append(text, fmt.Sprintf("%d-%d+%d", r.Since.Day()%31, r.ScheduledAt.Day(), r.Folded))
		}
		return text
	}
	require.Equal(t, []string{"0-3+2", "3-4+0"}, windows("once"))
	require.Equal(t, []string{"0-1+0", "1-2+0", "2-3+0", "3-4+0"}, windows("all"))
	require.Equal(t, []string{"0-4+3"}, windows("none"))
	require.Equal(t, []string{"0-2+1", "2-3+0", "3-4+0"}, windows("fresh"))
}

func TestRetriesSurviveFailoverAndThenGiveUp(t *testing.T) {
	c := newCluster(t)
	spec := once("pay")
	spec.Retries, spec.Backoff = 2, job.Backoff{Min: 20 * time.Millisecond}
	a := c.NewNode("a").With(spec, func(ctx context.Context, run job.Run) error {
		if run.Attempt == 2 {
			return untilCancelled(ctx, run)
		}
		return errors.New("first")
	}).Start()
	tries := c.Await(2)
	require.GreaterOrEqual(t, tries[1].Start.Sub(tries[0].End), 10*time.Millisecond)
	c.NewNode("b").With(spec, func(context.Context, job.Run) error { return errors.New("bank is down") }).Start()
	a.Crash()

	incident := c.awaitUnsuccessful("pay", 1)[0]
	require.Equal(t, "bank is down", incident.Error)
	require.Equal(t, 3, incident.Attempts)
	var attempts []int
	for _, r := range c.Attempts() {
		attempts = append(attempts, r.Attempt)
	}
	require.Equal(t, []int{1, 2, 2, 3}, attempts)
}

func TestEachCancellationHasItsCause(t *testing.T) {
	c := newCluster(t)
	timed := once("timeout")
	timed.Timeout = 20 * time.Millisecond
	killed := once("kill")
	killed.Retries = 5
	c.NewNode("a").With(timed, untilCancelled).With(killed, untilCancelled).
		With(job.Spec{Name: "overrun", Schedule: "@every 100ms", CancelOverrun: true}, untilCancelled).Start()
	c.Await(1, of("kill"))
	require.NoError(t, c.KillRun(c.Ctx, "kill", 0))

	for name, cause := range map[string]error{"timeout": job.ErrTimeout, "kill": job.ErrKilled, "overrun": job.ErrOverrun} {
		require.Contains(t, c.awaitUnsuccessful(name, 1)[0].Error, cause.Error())
		require.ErrorIs(t, c.Attempts(of(name))[0].CancelCause, cause)
	}
	c.Until("the order is gone", func() bool { return c.CountKeys("orders/") == 0 })
	require.ErrorIs(t, c.KillRun(c.Ctx, "kill", 0), rota.ErrNotFound)
	require.ErrorContains(t, c.KillRun(c.Ctx, "kill", 1), "has shards 0 to 0")
	require.Len(t, c.Attempts(of("kill")), 1)
	c.Await(3, of("overrun"))
	require.Zero(t, c.requireContiguous())
}

func TestAtMostOnceLosesTheRunInProgressButNotOneThatNeverStarted(t *testing.T) {
	c := newCluster(t)
	declare := func(n *node, handler job.Handler) *node {
		return n.With(job.Spec{Name: "started", Schedule: "0 2 * * *", AtMostOnce: true}, handler).
			With(job.Spec{Name: "not yet", Schedule: "0 3 * * *", AtMostOnce: true, CatchUp: job.CatchUpNone}, handler)
	}
	a := declare(c.NewNode("a"), untilCancelled).StartAt(day(1, 1, 0))
	a.AwaitShards(2)
	a.SetClock(day(1, 2, 0))
	c.Await(1)
	a.Crash()

	declare(c.NewNode("b"), nil).StartAt(day(1, 3, 1))
	require.EqualValues(t, "lost", c.awaitUnsuccessful("started", 1)[0].Outcome)
	late := c.Await(1, of("not yet"))[0]
	require.Equal(t, day(1, 3, 0), late.ScheduledAt)
	require.False(t, late.Recovered)
	require.Len(t, c.Attempts(of("started")), 1)
}

func TestACheckpointComesBackAfterARetryOrCrashAndIsThenCleared(t *testing.T) {
	c := newCluster(t)
	spec := frequent("scan", 1)
	spec.Retries, spec.Backoff = 1, job.Backoff{Min: time.Millisecond}
	saved, fenced := make(chan struct{}), make(chan error, 1)
	a := c.NewNode("a").With(spec, func(ctx context.Context, run job.Run) error {
		if run.Attempt == 1 {
			assert.ErrorContains(t, job.SaveCheckpoint(ctx, strings.Repeat("x", 4097)), "limit is 4096")
			return errors.Join(job.SaveCheckpoint(ctx, "row 1"), errors.New("again"))
		}
		assert.NoError(t, job.SaveCheckpoint(ctx, "\xff\x00row 2"))
		close(saved)
		<-ctx.Done()
		fenced <- job.SaveCheckpoint(context.WithoutCancel(ctx), "too late")
		return ctx.Err()
	})
	a.Start()
	<-saved
	c.NewNode("b").With(spec, nil).Start()
	a.RevokeLease()

	runs := c.Await(4)
	for i, want := range []string{"", "row 1", "\xff\x00row 2", ""} {
		require.Equal(t, want, runs[i].Checkpoint)
	}
	require.ErrorIs(t, <-fenced, job.ErrLeaseLost)
}

func TestMaxPerNodeQueuesShardsAndLetsThemMove(t *testing.T) {
	c := newCluster(t)
	spec := once("heavy")
	spec.Shards, spec.MaxPerNode = 6, 2
	wait, open := c.gate()
	a := c.NewNode("a").With(spec, wait).Start()
	c.Await(2)
	waiting := func() (n int) {
		for _, s := range c.Status("heavy").Shards {
			if s.State == rota.ShardWaiting {
				n++
			}
		}
		return n
	}
	c.Until("four shards wait", func() bool { return waiting() == 4 })
	require.Equal(t, 2, a.Health().Running)

	// Of the three shards that move, at least one is not running.
	c.NewNode("b").With(spec, nil).Start()
	c.Await(1, on("b"))
	require.Len(t, c.Attempts(on("a")), 2)
	open()
	c.Await(6, ended)
	require.Zero(t, c.requireContiguous())
}

func TestAFixedDelayCountsFromTheEndOfTheRunAcrossNodes(t *testing.T) {
	c := newCluster(t)
	spec := job.Spec{Name: "poll", Schedule: "@delay 150ms"}
	work := func(context.Context, job.Run) error { time.Sleep(40 * time.Millisecond); return nil }
	a := c.NewNode("a").With(spec, work).Start()
	c.NewNode("b").With(spec, work).Start()
	c.Await(2, ended)
	require.NoError(t, a.Stop())
	c.Await(2, on("b"))

	runs := c.Attempts()
	for i, r := range runs[1:] {
		require.GreaterOrEqual(t, r.Start.Sub(runs[i].End), 150*time.Millisecond)
	}
	require.Zero(t, c.requireContiguous())
}

func TestJitterAndBoundsShiftAndLimitFires(t *testing.T) {
	c := newCluster(t)
	a := c.NewNode("a").With(job.Spec{
		Name: "report", Schedule: "0 2 * * *", Shards: 8, Jitter: time.Hour, CatchUp: job.CatchUpAll,
		Start: day(2, 0, 0), End: day(4, 2, 0), Exclude: []string{"2030-01-03"},
	}, nil).StartAt(day(1, 1, 0))
	a.AwaitShards(8)

	a.SetClock(day(2, 2, 30))
	c.Await(2)
	require.Less(t, len(c.Attempts()), 7, "half the jitter has passed")
	a.SetClock(day(9, 0, 0))
	for _, r := range c.Await(16) {
		require.Contains(t, []time.Time{day(2, 2, 0), day(4, 2, 0)}, r.ScheduledAt)
	}
	c.Until("the schedule has ended", func() bool { return c.Status("report").Shards[0].Next.IsZero() })
}

func TestAStreamingDataflowYieldsToTheNextOwner(t *testing.T) {
	c := newCluster(t)
	var left atomic.Int64
	left.Store(1 << 40)
	flow := job.Dataflow[int64]{
		Streaming: true,
		Fetch: func(context.Context, job.Run) ([]int64, error) {
			if left.Load() <= 0 {
				return nil, nil
			}
			return []int64{left.Add(-1)}, nil
		},
		Process: func(context.Context, job.Run, []int64) error { time.Sleep(time.Millisecond); return nil },
	}
	a := c.NewNode("a", func(c *rota.Config) { c.DrainTimeout = time.Hour }).With(once("outbox"), flow.Handle).Start()
	c.Await(1)
	c.NewNode("b").With(once("outbox"), flow.Handle).Start()
	require.NoError(t, a.Stop())
	c.Await(1, on("b"))
	left.Store(0)

	runs := c.Await(2, ended)
	require.NoError(t, runs[0].CancelCause)
	require.Equal(t, runs[0].ID, runs[1].ID)
	require.Equal(t, 1, runs[1].Attempt)
}

func TestMiddlewareAndEvents(t *testing.T) {
	c := newCluster(t)
	var mu sync.Mutex
	var seen []string
	note := func(text string) {
		mu.Lock()
		defer mu.Unlock()
		seen = append(seen, text)
	}
	layer := func(name string) job.Middleware {
		return func(next job.Handler) job.Handler {
			return func(ctx context.Context, run job.Run) error {
				return fmt.Errorf("%s(%w)", name, next(ctx, run))
			}
		}
	}
	stale := once("stale")
	stale.MaxLateness = time.Hour
	a := c.NewNode("a", func(c *rota.Config) {
		c.Middleware = []job.Middleware{layer("outer"), layer("inner")}
		c.OnEvent = func(e job.Event) {
			note(fmt.Sprint(e.Run.Job, " ", e.Kind, " ", e.Err))
			panic("a hook may even panic")
		}
	}).With(once("pay"), func(context.Context, job.Run) error { return errors.New("handler") }).With(stale, nil).Start()
	c.awaitUnsuccessful("pay", 1)
	c.awaitUnsuccessful("stale", 1)
	require.NoError(t, a.Stop())

	require.Contains(t, seen, "stale skipped <nil>")
	require.Equal(t,
		[]string{"pay acquired <nil>", "pay started <nil>", "pay ended outer(inner(handler))", "pay released <nil>"},
		slices.DeleteFunc(seen, func(s string) bool { return !strings.HasPrefix(s, "pay") }))
}

func TestHistoryIsBounded(t *testing.T) {
	c := newCluster(t)
	c.NewNode("a").With(job.Spec{Name: "broken", Schedule: "@every 10ms"}, func(context.Context, job.Run) error {
		return errors.New(strings.Repeat("long ", 1<<18))
	}).Start()
	c.Await(30)
	unsuccessful := c.awaitUnsuccessful("broken", 20)
	require.Len(t, unsuccessful, 20)
	require.Len(t, unsuccessful[0].Error, 2048)
}
