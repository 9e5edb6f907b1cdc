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
	spec := often("work", 2)
	spec.Param = v
	return spec
}

func (c *cluster) awaitSpec(param string, disputed bool) {
	c.Helper()
	c.until(fmt.Sprintf("%s is in force (disputed: %v)", param, disputed), func() bool {
		s := c.status("work")
		return s.Spec.Param == param && s.Disputed == disputed
	})
}

func TestASpecChangesOnlyWhenAllNodesAgree(t *testing.T) {
	c := newCluster(t)
	start := func(name, v string) *node { return c.node(name).with(version(v), nil).start() }
	old := start("old", "v1")
	c.awaitSpec("v1", false)
	require.NoError(t, c.Override(c.ctx, "work", rota.Override{Schedule: "@every 50ms"}))
	next := start("new", "v2")
	c.awaitSpec("v1", true)
	require.Equal(t, "v1", c.await(1, on("new"))[0].Param)
	next.warns("different specs")

	require.NoError(t, old.stop())
	c.awaitSpec("v2", false)
	restarted := start("old again", "v1")
	c.awaitSpec("v2", true)
	require.Equal(t, "v2", c.await(1, on("old again"))[0].Param)

	require.NoError(t, c.Pause(c.ctx, "work"))
	require.NoError(t, next.stop())
	c.awaitSpec("v1", false)
	require.True(t, c.status("work").Paused)
	require.Equal(t, "@every 50ms", c.status("work").Spec.Schedule)

	require.NoError(t, c.Restore(c.ctx, "work"))
	require.NoError(t, c.Resume(c.ctx, "work"))
	require.Equal(t, version("v1"), c.status("work").Spec)
	restarted.owns(2)
	c.more(4)
	require.Zero(t, c.requireTiled())
}

func TestTheFirstNodeBackFromAnOutageDoesNotPassForAll(t *testing.T) {
	c := newCluster(t)
	next := c.node("new").with(version("v2"), nil).start()
	c.awaitSpec("v2", false)
	old := c.node("old").with(version("v1"), nil).start()
	c.awaitSpec("v2", true)

	old.link.Cut(true)
	next.link.Cut(true)
	old.revoke()
	next.revoke()
	old.link.Cut(false)
	c.until("old is back, alone", func() bool { h := old.Health(); return h.Leader && h.Shards == 2 })
	require.Equal(t, "v2", c.status("work").Spec.Param)
}

func TestAnOldLeaderKeepsFieldsThatItDoesNotKnow(t *testing.T) {
	c := newCluster(t)
	c.put("jobs/work", `{"spec":{"name":"work","schedule":"@every 1h","shards":1,"novel":1},"generation":1,`+
		`"created":"2020-01-01T00:00:00Z","override":{"fancy":[2]},"future":{"x":3}}`)
	require.NoError(t, c.Pause(c.ctx, "work"))
	stored := func() string {
		resp, err := c.etcd.Get(c.ctx, c.key("jobs/work"))
		require.NoError(t, err)
		return string(resp.Kvs[0].Value)
	}
	require.Contains(t, stored(), `"novel":1`)

	c.node("a").with(version("v1"), nil).start().owns(2)
	require.Contains(t, stored(), `"future":{"x":3}`)
	require.Contains(t, stored(), `"fancy":[2]`)
}

func TestAnEditNeverFiresThePast(t *testing.T) {
	c := newCluster(t)
	a := c.node("a").with(job.Spec{Name: "daily", Schedule: "0 23 * * *"}, nil).at(day(1, 12, 0))
	a.owns(1)
	require.NoError(t, a.stop())
	b := c.node("b").with(job.Spec{Name: "daily", Schedule: "0 5 * * *"}, nil).at(day(1, 12, 1))
	c.until("05:00 tomorrow is next", func() bool { return c.status("daily").Shards[0].Next.Equal(day(2, 5, 0)) })

	b.setClock(day(2, 5, 0))
	require.Equal(t, day(2, 5, 0), c.await(1)[0].ScheduledAt)
}

func TestAJobCanStartPaused(t *testing.T) {
	c := newCluster(t)
	spec := often("work", 1)
	spec.Paused = true
	c.node("a").with(spec, nil).with(often("clock", 1), nil).start()
	c.awaitState("work", 0, rota.ShardPaused)
	c.more(3, of("clock"))
	require.Empty(t, c.all(of("work")))
	require.NoError(t, c.Resume(c.ctx, "work"))
	require.Zero(t, c.await(1, of("work"))[0].Folded)
}

func TestResizesKeepOneLayoutForEachFire(t *testing.T) {
	c := newCluster(t)
	c.node("a").with(often("work", 3), nil).start()
	c.node("b").with(often("work", 3), nil).start()
	sized := func(n int) func(ran) bool { return func(r ran) bool { return r.Shards == n } }
	c.await(6)
	require.NoError(t, c.Override(c.ctx, "work", rota.Override{Shards: 5}))
	c.await(10, sized(5))
	require.ErrorContains(t, c.Override(c.ctx, "work", rota.Override{Shards: 1, ShardParams: []string{"x", "y"}}), "ShardParams")
	require.NoError(t, c.Override(c.ctx, "work", rota.Override{Shards: 2, ShardParams: []string{"x", "y"}}))
	last := c.await(6, sized(2))[0]
	require.NotEmpty(t, last.ShardParam)
	require.Equal(t, 2, c.keys("shards/"))

	byFire := map[time.Time][]ran{}
	for _, r := range c.all() {
		byFire[r.ScheduledAt] = append(byFire[r.ScheduledAt], r)
	}
	first := slices.MinFunc(c.all(), func(a, b ran) int { return a.ScheduledAt.Compare(b.ScheduledAt) })
	for fire := first.ScheduledAt; fire.Before(last.ScheduledAt); fire = fire.Add(100 * time.Millisecond) {
		require.NotEmpty(t, byFire[fire], "no run for %v", fire)
		for _, r := range byFire[fire] {
			require.Len(t, byFire[fire], r.Shards, "the runs of %v", fire)
		}
	}
	require.Zero(t, c.requireTiled())
}

func TestAJobDeletedAndMadeAgainWhileItRuns(t *testing.T) {
	c := newCluster(t)
	wait, open := c.gate()
	c.node("a").with(once("work"), wait).start()
	c.await(1)
	deleted := make(chan error, 1)
	go func() { deleted <- c.DeleteJob(c.ctx, "work") }()
	c.until("it is marked", func() bool { return c.status("work").Deleting })
	require.Equal(t, 1, c.keys("shards/"), "the record has a live owner")

	open()
	require.NoError(t, <-deleted)
	runs := c.await(2)
	require.False(t, runs[1].Recovered, "the new job knows nothing of the old")
	require.Greater(t, runs[1].Token, runs[0].Token)
	require.ErrorIs(t, c.DeleteJob(c.ctx, "never was"), rota.ErrNotFound)
}

func TestDeletingNeedsNoNode(t *testing.T) {
	c := newCluster(t)
	a := c.node("a").with(often("work", 2), nil).start()
	c.await(2)
	require.NoError(t, a.stop())
	require.NoError(t, c.DeleteJob(c.ctx, "work"))
	require.Equal(t, 3, c.keys("")-c.keys("seq/")-c.keys("audit/"), "only the format, the token base and the signal are left")
}

func TestWideJobCarriesOnFromItsSheets(t *testing.T) {
	c := newCluster(t)
	const shards = 40
	a := c.node("a").with(often("wide", shards), nil).start()
	c.until("it has a sheet", func() bool { return c.keys("shards/wide/1/+") > 0 })
	c.more(5 * shards)
	a.crash()
	c.node("b").with(often("wide", shards), nil).start().owns(shards)
	c.more(3 * shards)
	require.LessOrEqual(t, c.requireTiled(), shards)
	require.NoError(t, c.Override(c.ctx, "wide", rota.Override{Shards: 2}))
	c.await(1, func(r ran) bool { return r.Shards == 2 })
	require.Zero(t, c.keys("shards/wide/1/"))
}
