package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/job"
)

// format1Failures is what testdata/format-1-failures.json holds, by job. The last release of
// format 1 wrote it, and stopped at 23:30 on day 5. It must never be regenerated.
var format1Failures = map[string][]string{
	// History holds the last 20 of these failures, and successes on both sides of them.
	"outage": {"0/1: 30 in 4T12:00 to 5T18:00: bank is down"},
	// It holds neither the first 3 of these nor the successes after them.
	"long-ago": {
		"0/1: storage format 1 counted 23 failed runs, and its history no longer holds 3 of them",
		"0/1: 20 in 1T03:00 to 1T23:00: bank is down",
	},
	// A backfill covered the last hour of this catch-up, and a rerun all of the next one.
	"half-fixed": {"0/1: 1 in 1T00:00 to 1T04:00: bank is down"},
	"fixed":      nil,
	"resized":    {"1/2: 1 in 1T00:00 to 1T04:00: bank is down"},
	"export":     {"0/1: 1 in 1T04:30 to 1T04:30: bank is down"},
	"report":     {"0/1: 1 in 1T04:00 to 5T23:00: an operator cancelled what was left of the follow-up"},
	"source":     nil,
}

func loadFormat1Failures(t *testing.T) *cluster {
	c := newCluster(t)
	c.load("testdata/format-1-failures.json")
	c.Client = c.WithClock(func() time.Time { return day(5, 23, 40) })
	return c
}

func (c *cluster) describeOpen(name string) (lines []string) {
	open, err := c.OpenWindows(c.Ctx, name, rota.WindowFilter{})
	require.NoError(c, err)
	for _, r := range open {
		line := fmt.Sprintf("%d/%d: ", r.Shard, r.Shards)
		if r.TaskID != "" {
			line = r.TaskID + ": "
		}
		if !r.Last.IsZero() {
			line += fmt.Sprintf("%d in %s to %s: ", r.Count, r.Since.Format("2T15:04"), r.Last.Format("2T15:04"))
		}
		lines = append(lines, line+r.Error)
	}
	return lines
}

func (c *cluster) requireFormat1Failures() {
	for name, want := range format1Failures {
		require.Equal(c, want, c.describeOpen(name), name)
	}
}

func hourlyJob(name string, policy job.CatchUp) job.Spec {
	return job.Spec{Name: name, Schedule: "0 * * * *", CatchUp: policy}
}

func TestFormat1FailuresBecomeOpenWindows(t *testing.T) {
	c := loadFormat1Failures(t)
	stopOld := c.oldNode("old")
	a := c.NewNode("a").With(hourlyJob("outage", job.CatchUpAll), nil).With(hourlyJob("half-fixed", job.CatchUpOnce), nil).
		With(job.Spec{Name: "resized", Schedule: "0 * * * *", ShardParams: []string{"east", "west"}}, nil).With(manual("export", 1), nil)
	a.SetClock(day(5, 23, 40))
	awaitStandby(a.Launch())

	// A client sees them before they are stored, and cannot rerun them yet.
	c.requireFormat1Failures()
	require.Zero(t, c.CountKeys("windows/"))
	require.Equal(t, 30, c.Status("outage").OpenWindows)
	_, err := c.Rerun(c.Ctx, "outage", rota.Rerun{Failed: true})
	require.ErrorIs(t, err, rota.ErrNotMigrated)

	stopOld()
	a.AwaitShards(4)
	c.requireFormat1Failures()
	for _, name := range []string{"outage", "half-fixed", "resized", "export"} {
		c.AwaitRequest(c.Rerun(c.Ctx, name, rota.Rerun{Failed: true}))
		require.Empty(t, c.describeOpen(name))
	}
	for i, r := range c.Await(30, of("outage")) {
		require.Equal(t, fmt.Sprintf("%s/outage/0/%s", c.Namespace, day(4, 13+i, 0).Format("2006-01-02T15:04:05.000Z")), r.ID)
		require.True(t, r.Since.Equal(day(4, 12+i, 0)))
	}
	require.Equal(t, "west", c.Await(1, of("resized"))[0].ShardParam)
	require.Equal(t, "eu", c.Await(1, of("export"))[0].Param)

	// This catch-up had succeeded. Its ID keeps its window once history has lost it.
	c.Put("history/resized/0/tally-0", "{}")
	c.AwaitRequest(c.Rerun(c.Ctx, "resized", rota.Rerun{At: day(1, 4, 0), Shards: []int{0}}))
	require.True(t, c.Await(2, of("resized"))[1].Since.Equal(day(1, 0, 0)))
}

// Each node dies right after one more write than the node before it.
func TestMigrationSurvivesACrashAfterEachWrite(t *testing.T) {
	c := loadFormat1Failures(t)
	crashes := 0
	for ; !strings.Contains(c.Value("format"), `"migrated"`); crashes++ {
		n := c.NewNode(fmt.Sprint("n", crashes))
		n.SetClock(day(5, 23, 40))
		var writes atomic.Int64
		died, last := make(chan struct{}), int64(crashes+2) // The first is its registration.
		n.Link.OnTxn(func(ctx context.Context, txn *etcdserverpb.TxnRequest, send func(context.Context) error) error {
			if !slices.ContainsFunc(txn.Success, func(op *etcdserverpb.RequestOp) bool { return op.GetRequestPut() != nil }) {
				return send(ctx)
			}
			switch write := writes.Add(1); {
			case write < last:
				return send(ctx)
			case write == last:
				_ = send(context.WithoutCancel(ctx))
				close(died)
			}
			return etcdtest.Hang(ctx)
		})
		n.Launch()
		<-died
		require.NoError(t, n.Stop())
	}
	require.Greater(t, crashes, 2)
	c.requireFormat1Failures()
	require.Equal(t, []string{tenantFailure}, c.describeOpen("orders"))
}

const tenantFailure = "tenant: 1 in 4T00:00 to 5T00:00: the window may have begun earlier, if runs were missed: bank is down"

// Old builds drop what they do not know from a task, and leave the keys that they do not know.
func TestASecondMigrationAddsToTheFirst(t *testing.T) {
	c := loadFormat1Failures(t)
	migrate := func() {
		a := c.NewNode("a")
		a.SetClock(day(5, 23, 40))
		a.Launch()
		c.Until("it leads", func() bool { return a.Health().Leader })
		a.SetClock(day(5, 23, 45))
		c.Until("old clients are shut out", func() bool { return c.Value("format") == `{"version":2}` })
		require.NoError(t, a.Stop())
	}
	openOfTask := func() int {
		task, err := c.GetTask(c.Ctx, "orders", "tenant")
		require.NoError(t, err)
		return task.OpenWindows
	}
	migrate()
	for open, lastError := range []string{"", `,"error":"again"`} {
		c.Put("format", `{"version":1}`)
		c.Put("tasks/orders/0/tenant", `{"state":"pending","at":"2030-01-07T00:00:00Z","since":"2030-01-06T00:00:00Z",`+
			`"schedule":"0 0 * * *","recurred":true`+lastError+`}`)
		c.Put("windows/deleted/1/0", `{"missing":"left behind"}`)
		migrate()
		c.requireFormat1Failures()
		require.Equal(t, open+1, openOfTask())
		require.Zero(t, c.CountKeys("windows/deleted/"))
	}
}

func TestFormat1FailuresThatHistoryDoesNotHold(t *testing.T) {
	const spec = `{"spec":{"name":"j","schedule":"0 * * * *","shards":1},"generation":1,"created":"2030-01-01T00:30:00Z"}`
	const failed = `"last":{"outcome":"failed","error":"boom"}`
	for name, test := range map[string]struct {
		keys map[string]string
		want []string
	}{
		"a catch-up that only the record knows": {
			map[string]string{"shards/j/1/0": `{"since":"2030-01-01T09:00:00Z","tally":"@a 3600000/0/0","tallied":"2030-01-01T05:00:00Z",` +
				failed + `,"successes":5,"failures":1}`},
			[]string{"0/1: 1 in 1T05:00 to 1T09:00: boom"},
		},
		"every run so far": {
			map[string]string{"shards/j/1/0": `{"since":"2030-01-01T09:00:00Z",` + failed + `,"failures":9}`},
			[]string{"0/1: 9 in 1T00:00 to 1T09:00: boom"},
		},
		"runs that were folded": {
			map[string]string{"shards/j/1/0": `{"since":"2030-01-01T09:00:00Z",` + failed + `,"failures":4}`},
			[]string{"0/1: 1 in 1T00:00 to 1T09:00: boom"},
		},
		"a trigger": {
			map[string]string{"shards/j/1/0": `{"fresh":true,"after":"2030-01-01T00:30:00Z",` + failed + `,"served":{"revision":1,"id":1,"runs":1},"failures":1}`},
			[]string{"0/1: storage format 1 counted 1 failed runs, and its history no longer holds 1 of them"},
		},
		"a receipt": {
			map[string]string{
				"jobs/j":                               strings.Replace(spec, `"generation"`, `"followed":true,"generation"`, 1),
				"shards/j/1/0":                         `{"since":"2030-01-09T00:00:00Z","tally":"@a 3600000/0/0","successes":100,"failures":1}`,
				"flow/j/2030-01-01T03:00:00.000000Z/0": `{"since":"2030-01-01T01:00:00Z","shards":1,"failed":true}`,
			},
			[]string{"0/1: 1 in 1T01:00 to 1T03:00: it failed under storage format 1, whose history no longer holds the error"},
		},
		"follow-ups given up": {
			map[string]string{
				"jobs/up":      strings.Replace(spec, `"j"`, `"up"`, 1),
				"jobs/j":       strings.Replace(spec, `"schedule":"0 * * * *"`, `"after":["up"]`, 1),
				"flow/j/state": `{"after":["up"],"lost":3}`,
				"history/j/all/dropped-3": `{"outcome":"lost","error":"given up","shards":1,"since":"2030-01-01T01:00:00Z",` +
					`"scheduledAt":"2030-01-01T06:00:00Z","fires":5,"generation":1,"cause":"follow-up"}`,
			},
			[]string{
				"0/1: storage format 1 gave up follow-ups on 2 occasions that its history no longer holds",
				"0/1: 5 in 1T01:00 to 1T06:00: given up",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.Put("format", `{"version":1}`)
			c.Put("jobs/j", spec)
			for key, value := range test.keys {
				c.Put(key, value)
			}
			require.Equal(t, test.want, c.describeOpen("j"))
		})
	}
}
