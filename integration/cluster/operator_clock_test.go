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

// clientWithSkew returns a client whose clock is off.
func (c *cluster) clientWithSkew(off time.Duration) *rota.Client {
	return c.WithClock(func() time.Time { return time.Now().Add(off) })
}

var storedTime = regexp.MustCompile(`"(\d{4}-\d\d-\d\dT[\d:.]+Z)"`)

// timesFarFromNow returns the keys that hold a time over ten minutes from the present.
func (c *cluster) timesFarFromNow() (keys []string) {
	require.NoError(c, c.Dump(c.Ctx, func(key string, value []byte) {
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
	a := c.NewNode("a", shortLease).With(frequent("work", 4), nil).With(cache, nil).StartWithQueue(queue, nil)
	c.Await(4, of("work"))
	var wrong []*node
	for range 2 {
		n := c.NewNode("wrong", shortLease).With(frequent("work", 4), nil).With(cache, nil)
		n.Skew.Store(int64(time.Hour))
		wrong = append(wrong, n.StartWithQueue(queue, nil))
		c.Until("it says why", func() bool { return mentions(n.Health().Problems, "1h0m0s off from its peers") })
	}
	c.AwaitMore(12, of("work"))
	require.NoError(t, a.Health().Err(), "newcomers do not outvote a working node")
	require.Empty(t, c.timesFarFromNow())

	c.submit(job.Task{ID: "later", At: time.Now().Add(30 * time.Minute)})
	require.NoError(t, a.Stop())
	for _, n := range wrong {
		c.Until("it stays out", func() bool { return mentions(n.Health().Problems, "the nodes that worked last") })
	}
	require.Zero(t, c.CountKeys("leader"))
	require.Empty(t, c.Attempts(on("wrong")))

	wrong[0].Skew.Store(0)
	c.Await(4, on("wrong"), of("work"))
	c.Await(1, on("wrong"), of("cache"))
	require.Empty(t, c.Attempts(of("orders")))
	require.Zero(t, c.requireContiguous(of("work")))
}

func TestANodeWithARightClockTakesOverFromOneWithAFastClock(t *testing.T) {
	c := newCluster(t)
	spec := job.Spec{Name: "work", Schedule: "@manual"}
	fast := c.NewNode("fast").With(spec, nil).StartAt(time.Now().Add(time.Hour))
	fast.AwaitShards(1)
	right := c.NewNode("right", shortLease).With(spec, nil).Start()
	c.Until("it says why", func() bool { return mentions(right.Health().Problems, "clock") })
	require.NoError(t, fast.Stop())
	right.AwaitShards(1)
	c.Until("it is healthy", func() bool { return right.Health().Err() == nil })
}

func TestStoredTimesDoNotDependOnTheOperatorsClock(t *testing.T) {
	for name, off := range map[string]time.Duration{"fast": 24 * time.Hour, "slow": -24 * time.Hour} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			began, clientWithSkew := time.Now(), c.clientWithSkew(off)
			a := c.NewNode("a").With(frequent("work", 2), nil).With(job.Spec{Name: "seldom", Schedule: "@every 3m"}, nil)
			a.StartWithQueue(job.Queue{Name: "orders", Partitions: 1}, nil).AwaitShards(4)
			c.Await(2, shard(0))
			c.Await(2, shard(1))

			require.NoError(t, clientWithSkew.Override(c.Ctx, "work", rota.Override{Schedule: "@every 50ms"}))
			require.NoError(t, clientWithSkew.Restore(c.Ctx, "work"))
			require.NoError(t, clientWithSkew.Pause(c.Ctx, "work"))
			require.NoError(t, clientWithSkew.Pause(c.Ctx, "work", 1))
			require.NoError(t, clientWithSkew.Resume(c.Ctx, "work"))
			require.NoError(t, clientWithSkew.Resume(c.Ctx, "work", 1))
			require.NoError(t, clientWithSkew.Drain(c.Ctx, "a"))
			require.Empty(t, c.timesFarFromNow())
			require.NoError(t, clientWithSkew.Undrain(c.Ctx, "a"))

			require.NoError(t, clientWithSkew.PutTask(c.Ctx, "orders", job.Task{ID: "now"}))
			require.WithinRange(t, c.Await(1, of("orders"))[0].ScheduledAt, began, time.Now())
			trigger, err := clientWithSkew.Trigger(c.Ctx, "work", rota.Trigger{})
			require.NoError(t, err)
			require.WithinRange(t, time.UnixMicro(trigger.ID), began, time.Now())
			c.Await(2, func(r attempt) bool { return r.Cause == job.Triggered })

			var backfill rota.Request
			c.Until("no scheduled run is in the way", func() bool {
				backfill, err = clientWithSkew.Backfill(c.Ctx, "seldom", rota.Backfill{From: began.Add(-3 * time.Minute), To: began.Add(time.Hour)})
				return err == nil || !strings.Contains(err.Error(), "has yet to finish")
			})
			require.NoError(t, err)
			require.WithinRange(t, backfill.Last, began.Add(-3*time.Minute), time.Now())
			c.AwaitMore(4, of("work"), func(r attempt) bool { return r.Cause == job.Scheduled })
			require.Empty(t, c.timesFarFromNow())
		})
	}
}

func TestNodesCorrectWhatAFastClockStoredWhileNoneRan(t *testing.T) {
	c := newCluster(t)
	a := c.NewNode("a").With(frequent("work", 2), nil).Start()
	c.Await(2)
	require.NoError(t, a.Stop())

	clientWithSkew := c.clientWithSkew(24 * time.Hour)
	require.NoError(t, clientWithSkew.Override(c.Ctx, "work", rota.Override{Schedule: "@every 50ms"}))
	require.NoError(t, clientWithSkew.Pause(c.Ctx, "work"))
	require.NoError(t, clientWithSkew.Resume(c.Ctx, "work"))
	_, err := clientWithSkew.Trigger(c.Ctx, "work", rota.Trigger{})
	require.NoError(t, err)
	c.Put("shards/work/1/1", "corrupt")
	require.NoError(t, clientWithSkew.ResetShard(c.Ctx, "work", 1))

	c.NewNode("b").With(frequent("work", 2), nil).Start()
	for i := range 2 {
		c.Await(3, on("b"), shard(i), func(r attempt) bool { return r.Cause == job.Scheduled })
		c.Await(1, shard(i), func(r attempt) bool { return r.Cause == job.Triggered })
	}
}

func TestASlowClockFiresNothingBeforeTheLastRunWhileNoNodeRuns(t *testing.T) {
	c := newCluster(t)
	a := c.NewNode("a").With(frequent("work", 1), nil).Start()
	c.Await(2)
	require.NoError(t, a.Stop())
	require.NoError(t, c.clientWithSkew(-24*time.Hour).Pause(c.Ctx, "work"))
	require.NoError(t, c.clientWithSkew(-24*time.Hour).Override(c.Ctx, "work", rota.Override{Schedule: "@every 50ms"}))
	for _, key := range c.timesFarFromNow() {
		require.Contains(t, key, "/audit/")
	}
}

func TestAJobThatWasStoppedByAFutureEditRepairsItself(t *testing.T) {
	c := newCluster(t)
	stamp := func(d time.Duration) string { return time.Now().Add(d).UTC().Format(time.RFC3339) }
	c.Put("jobs/work", `{"spec":{"catchUp":"all","name":"work","schedule":"@every 100ms","shards":1},"generation":1,`+
		`"created":"`+stamp(0)+`","edited":"`+stamp(24*time.Hour)+`"}`)
	c.NewNode("a").With(frequent("work", 1), nil).Start()
	c.Await(2)
}

func TestAnObserverWithAFastClockSeesNothingOverdue(t *testing.T) {
	c := newCluster(t)
	c.NewNode("a").With(frequent("work", 2), nil).StartAt(time.Now().Add(-time.Hour))
	c.Await(2)
	c.Until("the node shows its clock", func() bool { return c.CountKeys("pulse/") == 1 })
	status := c.Status("work")
	require.False(t, status.Shards[0].Overdue || status.Shards[1].Overdue)
	require.WithinDuration(t, time.Now().Add(-time.Hour), c.Now(), 30*time.Second)
}

func TestAFastClockCannotBackfillTheFutureWhenNoNodeAnswers(t *testing.T) {
	c := newCluster(t)
	a := c.NewNode("a", func(c *rota.Config) { c.LeaseTTL = time.Minute }).With(job.Spec{Name: "work", Schedule: "@hourly"}, nil).Start()
	a.AwaitShards(1)
	require.NoError(t, c.Pause(c.Ctx, "work"))
	c.Until("the node shows its clock", func() bool { return c.CountKeys("pulse/") == 1 })
	future := rota.Backfill{From: time.Now().Add(time.Hour), To: time.Now().Add(3 * time.Hour)}
	a.Link.Cut(true)
	_, err := c.clientWithSkew(24*time.Hour).Backfill(c.Ctx, "work", future)
	require.ErrorIs(t, err, rota.ErrNotFound)

	a.Crash()
	_, err = c.clientWithSkew(24*time.Hour).Backfill(c.Ctx, "work", future)
	require.ErrorContains(t, err, "no node is running to confirm")
	_, err = c.clientWithSkew(24*time.Hour).Backfill(c.Ctx, "work", rota.Backfill{From: time.Now().Add(-3 * time.Hour), To: time.Now().Add(-time.Hour)})
	require.NoError(t, err)
}

func TestAnOperatorDoesNotWaitForANodeThatIsSilent(t *testing.T) {
	c := newCluster(t)
	a := c.NewNode("a", func(c *rota.Config) { c.LeaseTTL = time.Hour }).With(frequent("work", 1), nil).Start()
	c.Await(1)
	a.Link.Cut(true)
	require.NoError(t, c.Pause(c.Ctx, "work"))
}
