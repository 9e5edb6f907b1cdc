package cluster

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

// reader is a follow-up's handler that keeps what job.Results returned to each call.
type reader struct {
	mu    sync.Mutex
	reads []read
}

type read struct {
	job.Run
	results []job.Result
	err     error
}

func (r *reader) handler(ctx context.Context, run job.Run) error {
	results, err := job.Results(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reads = append(r.reads, read{run, results, err})
	return err
}

func (r *reader) all() []read {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.reads
}

// nth waits for a call, counting from 1.
func (r *reader) nth(c *cluster, n int) read {
	c.Helper()
	c.Until("the follow-up has read its results", func() bool { return len(r.all()) >= n })
	return r.all()[n-1]
}

func (r read) sum() (sum int) {
	for _, result := range r.results {
		n, _ := strconv.Atoi(result.Value)
		sum += n
	}
	return sum
}

func fanOut(ctx context.Context, queue string, ids ...string) error {
	tasks := make([]job.Task, len(ids))
	for i, id := range ids {
		tasks[i].ID = id
	}
	return job.FanOut(ctx, queue, tasks...)
}

func subTask(id string) func(attempt) bool {
	return func(r attempt) bool { return strings.HasSuffix(r.TaskID, "/"+id) }
}

// mapReduce starts "split", which fans out to "orders", and "sum" after it.
func (c *cluster) mapReduce(split, work job.Handler) *reader {
	var sum reader
	c.NewNode("a").With(manual("split", 1), split).With(after("sum", 1, "split"), sum.handler).
		StartWithQueue(job.Queue{Name: "orders", Retries: job.NoRetries}, work)
	c.awaitJob("split")
	return &sum
}

func (c *cluster) failedTask() rota.TaskStatus {
	c.awaitCounts(rota.TaskCounts{Failed: 1})
	page, err := c.ListTasks(c.Ctx, "orders", rota.TaskFilter{})
	require.NoError(c, err)
	return page.Tasks[0]
}

func TestOneIDFansOutToTwoQueues(t *testing.T) {
	c := newCluster(t)
	var sum reader
	a := c.NewNode("a").With(after("sum", 1, "split"), sum.handler).With(manual("split", 1), func(ctx context.Context, _ job.Run) error {
		return errors.Join(fanOut(ctx, "orders", "a.png"), fanOut(ctx, "thumbs/eu", "a.png"), fanOut(ctx, "orders", "a.png"))
	})
	name := func(ctx context.Context, run job.Run) error { return job.SetResult(ctx, run.Job) }
	require.NoError(t, a.RegisterQueue(job.Queue{Name: "thumbs/eu", Partitions: 1}, name))
	a.StartWithQueue(job.Queue{Name: "orders", Partitions: 1}, name)
	c.awaitJob("split")
	c.AwaitRequest(c.Trigger(c.Ctx, "split", rota.Trigger{}))

	var got []string
	for _, result := range sum.nth(c, 1).results {
		got = append(got, result.TaskID+" on "+result.Queue+": "+result.Value)
	}
	require.Equal(t, []string{"a.png on orders: orders", "a.png on thumbs/eu: thumbs/eu"}, got)
	require.Len(t, c.Attempts(of("orders")), 1)
}

func TestASubTaskThatIsSubmittedAgainLeavesItsResult(t *testing.T) {
	c := newCluster(t)
	broken, fix := failing(func(run job.Run) bool { return strings.HasSuffix(run.TaskID, "/b") })
	sum := c.mapReduce(func(ctx context.Context, _ job.Run) error { return fanOut(ctx, "orders", "a", "b", "c") },
		func(ctx context.Context, run job.Run) error {
			return errors.Join(setResultOne(ctx, run), broken(ctx, run))
		})
	c.AwaitRequest(c.Trigger(c.Ctx, "split", rota.Trigger{}))
	failed := c.failedTask()
	c.awaitReason("sum", `waits for a failed sub-task on "orders"`)

	fix()
	require.NoError(t, c.PutTask(c.Ctx, "orders", job.Task{ID: failed.ID, Param: "corrected"}))
	require.Equal(t, 3, sum.nth(c, 1).sum())
	c.awaitOK("sum")
}

func TestADeletedSubTaskFailsResultsUntilItsRunIsRerun(t *testing.T) {
	c := newCluster(t)
	broken, fix := failing(func(run job.Run) bool { return strings.HasSuffix(run.TaskID, "/b") })
	sum := c.mapReduce(func(ctx context.Context, _ job.Run) error { return fanOut(ctx, "orders", "a", "b", "c") },
		func(ctx context.Context, run job.Run) error {
			return errors.Join(setResultOne(ctx, run), broken(ctx, run))
		})
	trigger, err := c.Trigger(c.Ctx, "split", rota.Trigger{})
	c.AwaitRequest(trigger, err)
	require.NoError(t, c.DeleteTask(c.Ctx, "orders", c.failedTask().ID))

	var incomplete *job.IncompleteError
	require.ErrorAs(t, sum.nth(c, 1).err, &incomplete)
	require.Contains(t, incomplete.Missing, `sub-task "b" on "orders"`)
	require.Len(t, incomplete.Found, 2)
	c.awaitOpen("sum", 1)

	fix()
	c.AwaitRequest(c.Rerun(c.Ctx, "split", rota.Rerun{At: trigger.First, All: true}))
	c.Await(6, of("orders"))
	c.awaitCounts(rota.TaskCounts{})
	for _, id := range []string{"a", "b", "c"} {
		runs := c.Attempts(subTask(id))
		require.True(t, runs[0].ID == runs[1].ID && !runs[0].Recovered && runs[1].Recovered, "%+v", runs)
	}
	require.Empty(t, c.AwaitRequest(c.Rerun(c.Ctx, "sum", rota.Rerun{Failed: true})).Failures)
	require.Equal(t, 3, sum.nth(c, 2).sum())
}

func TestARerunThatDoesNotFanOutStillWaitsForItsSubTasks(t *testing.T) {
	c := newCluster(t)
	broken, fix := failing(func(run job.Run) bool { return strings.HasSuffix(run.TaskID, "/b") })
	sum := c.mapReduce(func(ctx context.Context, run job.Run) error {
		if run.Recovered {
			return nil
		}
		return errors.Join(fanOut(ctx, "orders", "a", "b"), errors.New("after the fan-out"))
	}, func(ctx context.Context, run job.Run) error {
		return errors.Join(setResultOne(ctx, run), broken(ctx, run))
	})
	c.AwaitRequest(c.Trigger(c.Ctx, "split", rota.Trigger{}))
	failed := c.failedTask()
	c.AwaitRequest(c.Rerun(c.Ctx, "split", rota.Rerun{}))
	c.awaitReason("sum", "failed sub-task")

	fix()
	require.NoError(t, c.RetryTask(c.Ctx, "orders", failed.ID))
	require.Equal(t, 2, sum.nth(c, 1).sum())
}

func TestAReducerThatIsRegisteredInMidRun(t *testing.T) {
	for name, endsEarly := range map[string]bool{"a sub-task has ended": true, "none has": false} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			wait, open := c.gate()
			a := c.NewNode("a").With(manual("split", 1), func(ctx context.Context, run job.Run) error {
				return errors.Join(fanOut(ctx, "orders", "a"), wait(ctx, run), fanOut(ctx, "orders", "b"))
			})
			a.StartWithQueue(job.Queue{Name: "orders", Partitions: 1}, func(ctx context.Context, run job.Run) error {
				if !endsEarly {
					_ = wait(ctx, run)
				}
				return setResultOne(ctx, run)
			})
			c.awaitJob("split")
			_, err := c.Trigger(c.Ctx, "split", rota.Trigger{})
			require.NoError(t, err)
			c.Await(1, subTask("a"))
			if endsEarly {
				c.awaitCounts(rota.TaskCounts{})
			}
			var sum reader
			a.With(after("sum", 1, "split"), sum.handler).With(manual("later", 1), nil)
			c.awaitFollowed("split")
			// A node's watch is in order, so the node has seen that change once it serves a later request.
			c.awaitJob("later")
			c.AwaitRequest(c.Trigger(c.Ctx, "later", rota.Trigger{}))
			open()

			if got := sum.nth(c, 1); endsEarly {
				require.ErrorContains(t, got.err, `sub-task "a"`)
			} else {
				require.Equal(t, 2, got.sum())
			}
		})
	}
}

func TestARepeatThatLeavesNoResultFailsResults(t *testing.T) {
	c := newCluster(t)
	var corrected atomic.Bool
	var sum reader
	c.NewNode("a").With(after("sum", 1, "settle"), sum.handler).With(manual("settle", 2), func(ctx context.Context, run job.Run) error {
		switch {
		case run.Shard == 0:
			return job.SetResult(ctx, "50")
		case !run.Recovered:
			return errors.New("the commit timed out, but landed")
		case corrected.Load():
			return job.SetResult(ctx, "30")
		default:
			return nil
		}
	}).Start().AwaitShards(3)
	trigger, err := c.Trigger(c.Ctx, "settle", rota.Trigger{})
	c.AwaitRequest(trigger, err)
	c.AwaitRequest(c.Rerun(c.Ctx, "settle", rota.Rerun{}))
	require.ErrorContains(t, sum.nth(c, 1).err, "was recovered and left no result")
	c.awaitOpen("sum", 1)

	corrected.Store(true)
	c.AwaitRequest(c.Rerun(c.Ctx, "settle", rota.Rerun{At: trigger.First, Shards: []int{1}}))
	c.AwaitRequest(c.Rerun(c.Ctx, "sum", rota.Rerun{Failed: true}))
	require.Equal(t, 80, sum.nth(c, 2).sum())
}

func TestAFollowUpInheritsItsUpstreamsZone(t *testing.T) {
	c := newCluster(t)
	in := func(name, zone string) job.Spec { return job.Spec{Name: name, Schedule: "@hourly", TimeZone: zone} }
	a := c.NewNode("a").With(after("mail", 1, "report"), nil).With(after("report", 1, "settle"), nil).With(in("settle", "Asia/Shanghai"), nil)
	a.With(in("rates", ""), nil)
	both := after("both", 1, "settle", "rates")
	require.ErrorContains(t, a.Register(both, setResultOne), `"both" needs a TimeZone, because "settle" is in Asia/Shanghai and "rates" is in UTC`)
	both.TimeZone = "Europe/Paris"
	a.With(both, nil).StartAt(day(5, 1, 30)).AwaitShards(5)

	c.AwaitRequest(c.Trigger(c.Ctx, "settle", rota.Trigger{}))
	require.Equal(t, "Asia/Shanghai", c.Await(1, of("mail"))[0].ScheduledAt.Location().String())
	require.Equal(t, "Europe/Paris", c.Status("both").Spec.TimeZone)
	require.NoError(t, c.Override(c.Ctx, "settle", rota.Override{TimeZone: "Asia/Tokyo"}))
	c.Until("the override flows down", func() bool { return c.Status("mail").Spec.TimeZone == "Asia/Tokyo" })
}

func TestShardsThatFoldDifferentlyAreStillFollowed(t *testing.T) {
	c := newCluster(t)
	const period = 40 * time.Millisecond
	var sum reader
	// Each shard takes two periods, and the second is always a period behind the first.
	c.NewNode("a").With(after("sum", 1, "top"), sum.handler).
		With(job.Spec{Name: "top", Schedule: "@every 40ms", Shards: 4}, func(ctx context.Context, run job.Run) error {
			next := time.Now().Add(period).Truncate(period)
			for int(next.UnixMilli()/period.Milliseconds())%2 != run.Shard%2 {
				next = next.Add(period)
			}
			time.Sleep(time.Until(next.Add(time.Millisecond)))
			return job.SetResult(ctx, run.ID)
		}).Start()
	sum.nth(c, 12)

	reads, delivered := sum.all(), map[string]int{}
	for i, got := range reads {
		require.NoError(t, got.err)
		require.True(t, i == 0 || got.Since.Equal(reads[i-1].ScheduledAt), "%s begins at %v", got.ID, got.Since)
		for _, result := range got.results {
			delivered[result.Value]++
		}
	}
	for _, r := range c.Attempts(of("top")) {
		if r.ScheduledAt.After(reads[0].Since) && !r.ScheduledAt.After(reads[len(reads)-1].ScheduledAt) {
			require.Equal(t, 1, delivered[r.ID], r.ID)
		}
	}
}

func TestAWideRunOverABackfillIsNotCountedTwice(t *testing.T) {
	for name, missFires := range map[string]func(*cluster, *node) (goOn func()){
		"paused": func(c *cluster, a *node) func() {
			require.NoError(c, c.Pause(c.Ctx, "pay"))
			c.Until("the shard is paused", func() bool { return c.Status("pay").Shards[0].State == rota.ShardPaused })
			a.SetClock(day(1, 3, 30))
			return func() { require.NoError(c, c.Resume(c.Ctx, "pay")) }
		},
		"skipped": func(_ *cluster, a *node) func() {
			a.SetClock(day(1, 3, 30))
			return func() {}
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			var sum reader
			a := c.hourly(job.Spec{MaxLateness: 20 * time.Minute}, setResultOne)
			a.With(after("sum", 1, "pay"), sum.handler).AwaitShards(2)
			c.awaitFollowed("pay")
			a.SetClock(day(1, 1, 1))
			sum.nth(c, 1)

			goOn := missFires(c, a)
			var request rota.Request
			c.Until("the shard has passed over the fires", func() (ok bool) {
				var err error
				request, err = c.Backfill(c.Ctx, "pay", rota.Backfill{From: day(1, 2, 0), To: day(1, 2, 0)})
				return err == nil
			})
			c.AwaitRequest(request, nil)
			require.Equal(t, 1, sum.nth(c, 2).sum())
			goOn()
			c.Until("the next run is at 04:00", func() bool { return c.Status("pay").Shards[0].Next.Equal(day(1, 4, 0)) })
			a.SetClock(day(1, 4, 1))

			require.ErrorContains(t, sum.nth(c, 3).err, "count twice")
			runs := c.Attempts(of("pay"))
			require.Equal(t, []string{"0-1", "1-2", "1-4"}, hours(runs))
			require.True(t, runs[2].Recovered, "the run repeats the backfill's hour")
			c.awaitOpen("sum", 1)

			a.SetClock(day(1, 5, 1))
			require.NoError(t, sum.nth(c, 4).err)
			require.False(t, c.Attempts(of("pay"))[3].Recovered)
		})
	}
}
