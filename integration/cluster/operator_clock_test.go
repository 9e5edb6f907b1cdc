package cluster

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

// laptop returns a client whose clock is off.
func (c *cluster) laptop(off time.Duration) *rota.Client {
	return c.WithClock(func() time.Time { return time.Now().Add(off) })
}

var storedTime = regexp.MustCompile(`"(\d{4}-\d\d-\d\dT[\d:.]+Z)"`)

// timesFarFromNow returns the keys that hold a time over ten minutes from the present.
func (c *cluster) timesFarFromNow() (keys []string) {
	require.NoError(c, c.Dump(c.ctx, func(key string, value []byte) {
		for _, match := range storedTime.FindAllSubmatch(value, -1) {
			if at, _ := time.Parse(time.RFC3339, string(match[1])); time.Since(at).Abs() > 10*time.Minute {
				keys = append(keys, key+": "+string(value))
			}
		}
	}))
	return keys
}

func TestNewcomersThatDisagreeWithTheOnlyNodeTakeNoWork(t *testing.T) {
	c := newCluster(t)
	queue := job.Queue{Name: "orders"}
	cache := job.Spec{Name: "cache", Schedule: "@every 100ms", Broadcast: true}
	a := c.node("a", shortLease).with(often("work", 4), nil).with(cache, nil).serving(queue, nil)
	c.await(4, of("work"))
	var wrong []*node
	for range 2 {
		n := c.node("wrong", shortLease).with(often("work", 4), nil).with(cache, nil)
		n.skew.Store(int64(time.Hour))
		wrong = append(wrong, n.serving(queue, nil))
		c.until("it says why", func() bool { return mentions(n.Health().Problems, "1h0m0s off from its peers") })
	}
	c.more(12, of("work"))
	require.NoError(t, a.Health().Err(), "newcomers do not outvote a working node")
	require.Empty(t, c.timesFarFromNow())

	c.submit(job.Task{ID: "later", At: time.Now().Add(30 * time.Minute)})
	require.NoError(t, a.stop())
	for _, n := range wrong {
		c.until("it stays out", func() bool { return mentions(n.Health().Problems, "the nodes that worked last") })
	}
	require.Zero(t, c.keys("leader"))
	require.Empty(t, c.all(on("wrong")))

	wrong[0].skew.Store(0)
	c.await(4, on("wrong"), of("work"))
	c.await(1, on("wrong"), of("cache"))
	require.Empty(t, c.all(of("orders")))
	require.Zero(t, c.requireTiled(of("work")))
}

func TestARightNodeTakesOverWhenAFastOneHasStopped(t *testing.T) {
	c := newCluster(t)
	spec := job.Spec{Name: "work", Schedule: "@manual"}
	fast := c.node("fast").with(spec, nil).at(time.Now().Add(time.Hour))
	fast.owns(1)
	right := c.node("right", shortLease).with(spec, nil).start()
	c.until("it says why", func() bool { return mentions(right.Health().Problems, "clock") })
	require.NoError(t, fast.stop())
	right.owns(1)
	c.until("it is healthy", func() bool { return right.Health().Err() == nil })
}

func TestStoredTimesDoNotDependOnTheOperatorsClock(t *testing.T) {
	for name, off := range map[string]time.Duration{"fast": 24 * time.Hour, "slow": -24 * time.Hour} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			began, laptop := time.Now(), c.laptop(off)
			a := c.node("a").with(often("work", 2), nil).with(job.Spec{Name: "seldom", Schedule: "@every 3m"}, nil)
			a.serving(job.Queue{Name: "orders", Partitions: 1}, nil).owns(4)
			c.await(2, shard(0))
			c.await(2, shard(1))

			require.NoError(t, laptop.Override(c.ctx, "work", rota.Override{Schedule: "@every 50ms"}))
			require.NoError(t, laptop.Restore(c.ctx, "work"))
			require.NoError(t, laptop.Pause(c.ctx, "work"))
			require.NoError(t, laptop.Pause(c.ctx, "work", 1))
			require.NoError(t, laptop.Resume(c.ctx, "work"))
			require.NoError(t, laptop.Resume(c.ctx, "work", 1))
			require.NoError(t, laptop.Drain(c.ctx, "a"))
			require.Empty(t, c.timesFarFromNow())
			require.NoError(t, laptop.Undrain(c.ctx, "a"))

			require.NoError(t, laptop.PutTask(c.ctx, "orders", job.Task{ID: "now"}))
			require.WithinRange(t, c.await(1, of("orders"))[0].ScheduledAt, began, time.Now())
			trigger, err := laptop.Trigger(c.ctx, "work", rota.Trigger{})
			require.NoError(t, err)
			require.WithinRange(t, time.UnixMicro(trigger.ID), began, time.Now())
			c.await(2, func(r ran) bool { return r.Cause == job.Triggered })

			var backfill rota.Request
			c.until("no scheduled run is in the way", func() bool {
				backfill, err = laptop.Backfill(c.ctx, "seldom", rota.Backfill{From: began.Add(-3 * time.Minute), To: began.Add(time.Hour)})
				return err == nil || !strings.Contains(err.Error(), "has yet to finish")
			})
			require.NoError(t, err)
			require.WithinRange(t, backfill.Last, began.Add(-3*time.Minute), time.Now())
			c.more(4, of("work"), func(r ran) bool { return r.Cause == job.Scheduled })
			require.Empty(t, c.timesFarFromNow())
		})
	}
}

func TestNodesCorrectWhatAFastClockStoredWhileNoneRan(t *testing.T) {
	c := newCluster(t)
	a := c.node("a").with(often("work", 2), nil).start()
	c.await(2)
	require.NoError(t, a.stop())

	laptop := c.laptop(24 * time.Hour)
	require.NoError(t, laptop.Override(c.ctx, "work", rota.Override{Schedule: "@every 50ms"}))
	require.NoError(t, laptop.Pause(c.ctx, "work"))
	require.NoError(t, laptop.Resume(c.ctx, "work"))
	_, err := laptop.Trigger(c.ctx, "work", rota.Trigger{})
	require.NoError(t, err)
	c.put("shards/work/1/1", "corrupt")
	require.NoError(t, laptop.ResetShard(c.ctx, "work", 1))

	c.node("b").with(often("work", 2), nil).start()
	for i := range 2 {
		c.await(3, on("b"), shard(i), func(r ran) bool { return r.Cause == job.Scheduled })
		c.await(1, shard(i), func(r ran) bool { return r.Cause == job.Triggered })
	}
}

func TestASlowClockFiresNothingBeforeTheLastRunWhileNoNodeRuns(t *testing.T) {
	c := newCluster(t)
	a := c.node("a").with(often("work", 1), nil).start()
	c.await(2)
	require.NoError(t, a.stop())
	require.NoError(t, c.laptop(-24*time.Hour).Pause(c.ctx, "work"))
	require.NoError(t, c.laptop(-24*time.Hour).Override(c.ctx, "work", rota.Override{Schedule: "@every 50ms"}))
	for _, key := range c.timesFarFromNow() {
		require.Contains(t, key, "/audit/")
	}
}

func TestAJobThatWasStoppedByAFutureEditRepairsItself(t *testing.T) {
	c := newCluster(t)
	stamp := func(d time.Duration) string { return time.Now().Add(d).UTC().Format(time.RFC3339) }
	c.put("jobs/work", `{"spec":{"catchUp":"all","name":"work","schedule":"@every 100ms","shards":1},"generation":1,`+
		`"created":"`+stamp(0)+`","edited":"`+stamp(24*time.Hour)+`"}`)
	c.node("a").with(often("work", 1), nil).start()
	c.await(2)
}

func TestAnObserverWithAFastClockSeesNothingOverdue(t *testing.T) {
	c := newCluster(t)
	c.node("a").with(often("work", 2), nil).at(time.Now().Add(-time.Hour))
	c.await(2)
	c.until("the node shows its clock", func() bool { return c.keys("pulse/") == 1 })
	status := c.status("work")
	require.False(t, status.Shards[0].Overdue || status.Shards[1].Overdue)
	require.WithinDuration(t, time.Now().Add(-time.Hour), c.Now(), 30*time.Second)
}

func TestAFastClockCannotBackfillTheFutureWhenNoNodeAnswers(t *testing.T) {
	c := newCluster(t)
	a := c.node("a", func(c *rota.Config) { c.LeaseTTL = time.Minute }).with(job.Spec{Name: "work", Schedule: "@hourly"}, nil).start()
	a.owns(1)
	require.NoError(t, c.Pause(c.ctx, "work"))
	c.until("the node shows its clock", func() bool { return c.keys("pulse/") == 1 })
	future := rota.Backfill{From: time.Now().Add(time.Hour), To: time.Now().Add(3 * time.Hour)}
	a.link.Cut(true)
	_, err := c.laptop(24*time.Hour).Backfill(c.ctx, "work", future)
	require.ErrorIs(t, err, rota.ErrNotFound)

	a.crash()
	_, err = c.laptop(24*time.Hour).Backfill(c.ctx, "work", future)
	require.ErrorContains(t, err, "no node is running to confirm")
	_, err = c.laptop(24*time.Hour).Backfill(c.ctx, "work", rota.Backfill{From: time.Now().Add(-3 * time.Hour), To: time.Now().Add(-time.Hour)})
	require.NoError(t, err)
}

func TestAnOperatorDoesNotWaitForANodeThatIsSilent(t *testing.T) {
	c := newCluster(t)
	a := c.node("a", func(c *rota.Config) { c.LeaseTTL = time.Hour }).with(often("work", 1), nil).start()
	c.await(1)
	a.link.Cut(true)
	require.NoError(t, c.Pause(c.ctx, "work"))
}
