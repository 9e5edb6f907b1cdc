package cluster

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

func ofLayout(shards int) func(attempt) bool {
	return func(r attempt) bool { return r.Shards == shards }
}
func withParam(p string) func(attempt) bool { return func(r attempt) bool { return r.ShardParam == p } }

func (c *cluster) awaitLayout(name string, shards int) {
	c.Helper()
	c.Until(fmt.Sprintf("%s has %d shards", name, shards), func() bool {
		s := c.Status(name)
		return len(s.Shards) == shards && !s.Resizing
	})
}

func TestHistorySurvivesResizes(t *testing.T) {
	for _, rolling := range []bool{false, true} {
		t.Run(fmt.Sprint("rolling=", rolling), func(t *testing.T) {
			c := newCluster(t)
			var last *node
			for i, shards := range []int{4, 8, 2, 3, 4} {
				name := fmt.Sprint("build-", i)
				if last != nil && !rolling {
					require.NoError(t, last.Stop())
				}
				next := c.NewNode(name).With(frequent("work", shards), nil).Start()
				if last != nil {
					require.NoError(t, last.Stop())
				}
				last = next
				c.awaitLayout("work", shards)
				c.AwaitMore(2*shards, ofLayout(shards))
			}
			require.NoError(t, last.Stop())

			history, err := c.Runs(c.Ctx, rota.RunFilter{Job: "work", Limit: 10_000})
			require.NoError(t, err)
			// On a slow machine, a shard may have made more runs than history holds.
			const kept = 56
			for i := range 8 {
				runs := c.Attempts(shard(i))
				for _, r := range runs[max(0, len(runs)-kept):] {
					require.True(t, slices.ContainsFunc(history, func(h rota.RunRecord) bool {
						return h.Shard == i && h.Shards == r.Shards && h.ScheduledAt.Equal(r.ScheduledAt)
					}), "history lacks %s", r.ID)
				}
			}
		})
	}
}

func TestAPauseStaysWithItsParameter(t *testing.T) {
	c := newCluster(t)
	tenants := func(params ...string) job.Spec {
		spec := frequent("work", len(params))
		spec.ShardParams = params
		return spec
	}
	old := c.NewNode("old").With(tenants("acme", "bolt", "frozen", "dune"), nil).Start()
	c.Await(1, withParam("frozen"))
	require.NoError(t, c.Pause(c.Ctx, "work", 2))
	c.AwaitState("work", 2, rota.ShardPaused)
	require.ErrorContains(t, c.Override(c.Ctx, "work", rota.Override{Shards: 3, ShardParams: []string{"bolt", "frozen", "dune"}}),
		`shard 2 is paused, and this would move or remove its parameter "frozen"`)

	require.NoError(t, old.Stop())
	c.NewNode("new").With(tenants("bolt", "frozen", "dune"), nil).Start()
	c.Until("health says why the deploy waits", func() bool {
		return slices.ContainsFunc(c.Status("work").Reasons, func(r rota.Reason) bool { return r.Kind == rota.ReasonResizeBlocked })
	})
	c.AwaitMore(5, on("new"), withParam("dune"))
	require.Empty(t, c.Attempts(on("new"), withParam("frozen")))

	require.NoError(t, c.Resume(c.Ctx, "work", 2))
	for _, param := range []string{"bolt", "frozen", "dune"} {
		c.Await(2, ofLayout(3), withParam(param))
		runs := c.Attempts(withParam(param))
		for i := range runs[1:] {
			require.Equal(t, runs[i].ScheduledAt, runs[i+1].Since, "the windows of %s", param)
		}
	}
}

func TestAPausedShardDoesNotStopTheOthersDuringAResize(t *testing.T) {
	c := newCluster(t)
	c.NewNode("a").With(frequent("work", 2), nil).Start()
	c.Await(1, shard(1))
	require.NoError(t, c.Pause(c.Ctx, "work", 1))
	c.AwaitMore(3, shard(0))
	require.NoError(t, c.Override(c.Ctx, "work", rota.Override{Shards: 3}))
	paused := len(c.Attempts(shard(1)))
	c.AwaitMore(5, shard(0))
	require.Len(t, c.Attempts(shard(1)), paused)
	_, err := c.Trigger(c.Ctx, "work", rota.Trigger{Shards: []int{0}})
	require.NoError(t, err, "requests are not held up either")

	require.NoError(t, c.Restore(c.Ctx, "work"))
	require.False(t, c.Status("work").Resizing)
	require.NoError(t, c.Override(c.Ctx, "work", rota.Override{Shards: 3}))
	require.NoError(t, c.Resume(c.Ctx, "work", 1))
	begins := c.Await(1, ofLayout(3))[0].Since
	scheduled := func(r attempt) bool { return r.Cause == job.Scheduled }
	for i := range 2 {
		runs := c.Attempts(ofLayout(2), shard(i), scheduled)
		require.Equal(t, begins, runs[len(runs)-1].ScheduledAt)
	}
	require.Zero(t, c.requireContiguous(scheduled))
}

func TestAShardInALongBackOffDoesNotStopTheOthersDuringAResize(t *testing.T) {
	c := newCluster(t)
	spec := frequent("work", 2)
	spec.Retries, spec.Backoff = 1, job.Backoff{Min: time.Hour, Max: time.Hour}
	c.NewNode("a").With(spec, func(_ context.Context, run job.Run) error {
		if run.Shard == 1 && len(c.Attempts(shard(1))) == 1 {
			return context.DeadlineExceeded
		}
		return nil
	}).Start()
	c.AwaitState("work", 1, rota.ShardRetrying)
	require.NoError(t, c.Override(c.Ctx, "work", rota.Override{Shards: 3}))
	c.AwaitMore(5, shard(0))
	require.NoError(t, c.KillRun(c.Ctx, "work", 1))
	c.Await(1, ofLayout(3))
}

func TestAnEndlessStreamMovesToTheNewLayout(t *testing.T) {
	c := newCluster(t)
	stream := job.Dataflow[int]{
		Streaming: true,
		Fetch:     func(context.Context, job.Run) ([]int, error) { return []int{1}, nil },
		Process:   func(context.Context, job.Run, []int) error { time.Sleep(10 * time.Millisecond); return nil },
	}
	a := c.NewNode("a").With(job.Spec{Name: "work", Schedule: "@every 1s"}, stream.Handle).Start()
	first := c.Await(1)[0]
	require.NoError(t, c.Override(c.Ctx, "work", rota.Override{Shards: 2}))
	c.Await(1, recovered)
	a.Skew.Store(int64(5 * time.Second)) // Its last run in the old layout has ended.

	require.Equal(t, first.ScheduledAt, c.Await(2, ofLayout(2))[0].Since)
	require.Len(t, c.Attempts(ofLayout(1)), 2)
	open, err := c.OpenWindows(c.Ctx, "work", rota.WindowFilter{})
	require.NoError(t, err)
	require.Len(t, open, 1)
	require.Equal(t, first.ScheduledAt, open[0].Last)
	require.Contains(t, open[0].Error, "yielded to a resize")
}
