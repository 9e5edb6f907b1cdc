package cluster

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

func version(v string) job.Spec {
	spec := frequent("work", 2)
	spec.Param = v
	return spec
}

func (c *cluster) awaitSpec(param string, disputed bool) {
	c.Helper()
	c.Until(fmt.Sprintf("%s is in force (disputed: %v)", param, disputed), func() bool {
		s := c.Status("work")
		return s.Spec.Param == param && s.Disputed == disputed
	})
}

func TestASpecChangesOnlyWhenAllNodesAgree(t *testing.T) {
	c := newCluster(t)
	start := func(name, v string) *node { return c.NewNode(name).With(version(v), nil).Start() }
	old := start("old", "v1")
	c.awaitSpec("v1", false)
	require.NoError(t, c.Override(c.Ctx, "work", rota.Override{Schedule: "@every 50ms"}))
	next := start("new", "v2")
	c.awaitSpec("v1", true)
	require.Equal(t, "v1", c.Await(1, on("new"))[0].Param)
	next.AwaitWarning("different specs")

	require.NoError(t, old.Stop())
	c.awaitSpec("v2", false)
	restarted := start("old again", "v1")
	c.awaitSpec("v2", true)
	require.Equal(t, "v2", c.Await(1, on("old again"))[0].Param)

	require.NoError(t, c.Pause(c.Ctx, "work"))
	require.NoError(t, next.Stop())
	c.awaitSpec("v1", false)
	require.True(t, c.Status("work").Paused)
	require.Equal(t, "@every 50ms", c.Status("work").Spec.Schedule)

	require.NoError(t, c.Restore(c.Ctx, "work"))
	require.NoError(t, c.Resume(c.Ctx, "work"))
	require.Equal(t, version("v1"), c.Status("work").Spec)
	restarted.AwaitShards(2)
	c.AwaitMore(4)
	require.Zero(t, c.requireContiguous())
}

func TestTheFirstNodeBackFromAnOutageCannotChangeASpecAlone(t *testing.T) {
	c := newCluster(t)
	next := c.NewNode("new").With(version("v2"), nil).Start()
	c.awaitSpec("v2", false)
	old := c.NewNode("old").With(version("v1"), nil).Start()
	c.awaitSpec("v2", true)

	old.Link.Cut(true)
	next.Link.Cut(true)
	old.RevokeLease()
	next.RevokeLease()
	old.Link.Cut(false)
	c.Until("old is back, alone", func() bool { h := old.Health(); return h.Leader && h.Shards == 2 })
	require.Equal(t, "v2", c.Status("work").Spec.Param)
}

func TestAnOldLeaderKeepsFieldsThatItDoesNotKnow(t *testing.T) {
	c := newCluster(t)
	c.Put("jobs/work", `{"spec":{"name":"work","schedule":"@every 1h","shards":1,"novel":1},"generation":1,`+
		`"created":"2020-01-01T00:00:00Z","override":{"fancy":[2]},"future":{"x":3}}`)
	require.NoError(t, c.Pause(c.Ctx, "work"))
	stored := func() string {
		resp, err := c.Etcd.Get(c.Ctx, c.Key("jobs/work"))
		require.NoError(t, err)
		return string(resp.Kvs[0].Value)
	}
	require.Contains(t, stored(), `"novel":1`)

	c.NewNode("a").With(version("v1"), nil).Start().AwaitShards(2)
	require.Contains(t, stored(), `"future":{"x":3}`)
	require.Contains(t, stored(), `"fancy":[2]`)
}

func TestAnEditNeverFiresThePast(t *testing.T) {
	c := newCluster(t)
	a := c.NewNode("a").With(job.Spec{Name: "daily", Schedule: "0 23 * * *"}, nil).StartAt(day(1, 12, 0))
	a.AwaitShards(1)
	require.NoError(t, a.Stop())
	b := c.NewNode("b").With(job.Spec{Name: "daily", Schedule: "0 5 * * *"}, nil).StartAt(day(1, 12, 1))
	c.Until("05:00 tomorrow is next", func() bool { return c.Status("daily").Shards[0].Next.Equal(day(2, 5, 0)) })

	b.SetClock(day(2, 5, 0))
	require.Equal(t, day(2, 5, 0), c.Await(1)[0].ScheduledAt)
}

func TestAJobCanStartPaused(t *testing.T) {
	c := newCluster(t)
	spec := frequent("work", 1)
	spec.Paused = true
	c.NewNode("a").With(spec, nil).With(frequent("clock", 1), nil).Start()
	c.AwaitState("work", 0, rota.ShardPaused)
	c.AwaitMore(3, of("clock"))
	require.Empty(t, c.Attempts(of("work")))
	require.NoError(t, c.Resume(c.Ctx, "work"))
	require.Zero(t, c.Await(1, of("work"))[0].Folded)
}

func TestResizesKeepOneLayoutForEachFire(t *testing.T) {
	c := newCluster(t)
	c.NewNode("a").With(frequent("work", 3), nil).Start()
	c.NewNode("b").With(frequent("work", 3), nil).Start()
	sized := func(n int) func(attempt) bool { return func(r attempt) bool { return r.Shards == n } }
	c.Await(6)
	require.NoError(t, c.Override(c.Ctx, "work", rota.Override{Shards: 5}))
	c.Await(10, sized(5))
	require.ErrorContains(t, c.Override(c.Ctx, "work", rota.Override{Shards: 1, ShardParams: []string{"x", "y"}}), "ShardParams")
	require.NoError(t, c.Override(c.Ctx, "work", rota.Override{Shards: 2, ShardParams: []string{"x", "y"}}))
	last := c.Await(6, sized(2))[0]
	require.NotEmpty(t, last.ShardParam)
	require.Equal(t, 2, c.CountKeys("shards/"))

	byFire := map[time.Time][]attempt{}
	for _, r := range c.Attempts() {
		byFire[r.ScheduledAt] = append(byFire[r.ScheduledAt], r)
	}
	first := slices.MinFunc(c.Attempts(), func(a, b attempt) int { return a.ScheduledAt.Compare(b.ScheduledAt) })
	for fire := first.ScheduledAt; fire.Before(last.ScheduledAt); fire = fire.Add(100 * time.Millisecond) {
		require.NotEmpty(t, byFire[fire], "no run for %v", fire)
		for _, r := range byFire[fire] {
			require.Len(t, byFire[fire], r.Shards, "the runs of %v", fire)
		}
	}
	require.Zero(t, c.requireContiguous())
}

func TestAJobDeletedAndMadeAgainWhileItRuns(t *testing.T) {
	c := newCluster(t)
	wait, open := c.gate()
	c.NewNode("a").With(once("work"), wait).Start()
	c.Await(1)
	deleted := make(chan error, 1)
	go func() { deleted <- c.DeleteJob(c.Ctx, "work") }()
	c.Until("it is marked", func() bool { return c.Status("work").Deleting })
	require.Equal(t, 1, c.CountKeys("shards/"), "the record has a live owner")

	open()
	require.NoError(t, <-deleted)
	runs := c.Await(2)
	require.False(t, runs[1].Recovered, "the new job knows nothing of the old")
	require.Greater(t, runs[1].Token, runs[0].Token)
	require.ErrorIs(t, c.DeleteJob(c.Ctx, "never was"), rota.ErrNotFound)
}

func TestDeletingNeedsNoNode(t *testing.T) {
	c := newCluster(t)
	a := c.NewNode("a").With(frequent("work", 2), nil).Start()
	c.Await(2)
	require.NoError(t, a.Stop())
	require.NoError(t, c.DeleteJob(c.Ctx, "work"))
	require.Equal(t, 3, c.CountKeys("")-c.CountKeys("seq/")-c.CountKeys("audit/"), "only the format, the token base and the signal are left")
}

func TestAWideJobResumesFromItsPackedRecords(t *testing.T) {
	c := newCluster(t)
	const shards = 40
	a := c.NewNode("a").With(frequent("wide", shards), nil).Start()
	c.Until("it has packed records", func() bool { return c.CountKeys("shards/wide/1/+") > 0 })
	c.AwaitMore(5 * shards)
	a.Crash()
	c.NewNode("b").With(frequent("wide", shards), nil).Start().AwaitShards(shards)
	c.AwaitMore(3 * shards)
	require.LessOrEqual(t, c.requireContiguous(), shards)
	require.NoError(t, c.Override(c.Ctx, "wide", rota.Override{Shards: 2}))
	c.Await(1, func(r attempt) bool { return r.Shards == 2 })
	require.Zero(t, c.CountKeys("shards/wide/1/"))
}
