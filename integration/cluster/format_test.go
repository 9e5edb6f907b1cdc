package cluster

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

// dumpedJobs is what the node that wrote the dump declared, besides a queue.
var dumpedJobs = []job.Spec{
	{Name: "settle", Schedule: "0 0 10 * * ?", TimeZone: "Asia/Shanghai", ShardParams: []string{"east", "west"}},
	{Name: "export", Schedule: "0 2 * * *"},
	{Name: "flaky", Schedule: "0 2 * * *", Retries: 3, Backoff: job.Backoff{Min: time.Hour}},
	{Name: "resized", Schedule: "0 2 * * *", Shards: 2},
	{Name: "stale", Schedule: "@at 2020-01-01T00:00:00Z", MaxLateness: time.Hour},
	{Name: "paused/eu", Schedule: "0 2 * * *", Paused: true},
}

// load stores a dump. The revisions that its values name belong to the etcd that it came from.
func (c *cluster) load(path string) {
	data, err := os.ReadFile(path)
	require.NoError(c, err)
	var dump map[string]json.RawMessage
	require.NoError(c, json.Unmarshal(data, &dump))
	revisions := map[string]int64{}
	put := func(key, value string) {
		resp, err := c.Etcd.Put(c.Ctx, c.Key(key), value)
		require.NoError(c, err)
		revisions[key] = resp.Header.Revision
	}
	// Requests come first, and single records before packed ones.
	for key, value := range dump {
		if strings.HasPrefix(key, "pending/") {
			put(key, string(value))
		}
	}
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(dump))) {
		value, parts := string(dump[key]), strings.Split(key, "/")
		for _, m := range regexp.MustCompile(`"shard":(\d+),"over":\d+`).FindAllStringSubmatch(value, -1) {
			value = strings.Replace(value, m[0], fmt.Sprintf(`"shard":%s,"over":%d`, m[1], revisions[strings.Join(parts[:3], "/")+"/"+m[1]]), 1)
		}
		for _, m := range regexp.MustCompile(`"revision":\d+,"id":(\d+)`).FindAllStringSubmatch(value, -1) {
			value = strings.Replace(value, m[0], fmt.Sprintf(`"revision":%d,"id":%s`, revisions["pending/"+parts[1]+"/"+m[1]], m[1]), 1)
		}
		if revisions[key] == 0 {
			put(key, value)
		}
	}
}

// The dump holds the keys that outlived a node killed just after 02:00 on day 1.
// It must never be regenerated: every later release has to open it.
func TestFormat1OpensWhole(t *testing.T) {
	c := newCluster(t)
	c.load("testdata/format-1.json")
	a := c.NewNode("a")
	for _, spec := range dumpedJobs {
		a.With(spec, nil)
	}
	a.SetClock(day(2, 2, 30))
	a.StartWithQueue(job.Queue{Name: "orders", Partitions: 2}, nil)

	want := []string{
		"settle 0/2 east 1-2 recovered ", "settle 1/2 west 1-2 recovered ",
		"export 0/1  0-1 recovered \xffrow 4000", "export 0/1  1-2",
		"flaky 0/1  1-2",
		"resized 0/2  0-1 recovered ", "resized 0/3  1-2", "resized 1/3  1-2", "resized 2/3  1-2",
		"running  recovered ", "订单/7 \xff\x00", "tenant-3 ",
	}
	var got []string
	for _, r := range c.Await(len(want)) {
		text := fmt.Sprintf("%s %d/%d %s %d-%d", r.Job, r.Shard, r.Shards, r.ShardParam, r.Since.Day()%31, r.ScheduledAt.Day())
		if r.TaskID != "" {
			text = r.TaskID + " " + r.Param
		}
		if r.Recovered {
			text += " recovered " + r.Checkpoint
		}
		got = append(got, text)
	}
	require.ElementsMatch(t, want, got)

	require.Equal(t, "bank is down", c.awaitUnsuccessful("settle", 1)[0].Error)
	require.Equal(t, job.ErrKilled.Error(), c.awaitUnsuccessful("flaky", 1)[0].Error)
	require.EqualValues(t, "skipped", c.awaitUnsuccessful("stale", 1)[0].Outcome)
	require.True(t, c.Status("paused/eu").Paused)
	require.Equal(t, "0 4 * * *", c.Status("paused/eu").Spec.Schedule)
	c.awaitCounts(rota.TaskCounts{Pending: 1, Failed: 1})
	failed, err := c.GetTask(c.Ctx, "orders", "failed")
	require.NoError(t, err)
	require.Equal(t, "no such order", failed.Error)
}

var dumpedFlows = []job.Spec{
	{Name: "wide", Schedule: "0 2 * * *", Shards: 16},
	{Name: "settle", Schedule: "0 2 * * *", Shards: 2},
	after("sum", 1, "settle"),
	manual("export", 2),
}

// This dump is from 03:00 on day 1. The records of "wide" are packed, shard 1 of
// "settle" has failed and been paused, and "export" has a trigger of which one run
// was in progress. It must never be regenerated either.
func TestFormat1OpensWithRequestsAndFollowUps(t *testing.T) {
	c := newCluster(t)
	c.load("testdata/format-1-flows.json")
	var sums sums
	a := c.NewNode("a").With(dumpedFlows[0], nil).With(dumpedFlows[1], setResultOne).With(dumpedFlows[2], sums.handler).With(dumpedFlows[3], nil)
	a.StartAt(day(1, 4, 0)).AwaitShards(21)
	c.Client = c.WithClock(func() time.Time { return day(1, 4, 0) })

	trigger := c.Await(1, of("export"))[0]
	require.True(t, trigger.Shard == 1 && trigger.Recovered && trigger.Param == "eu", "%+v", trigger)
	require.True(t, c.Status("settle").Shards[1].Paused)
	c.AwaitRequest(c.Rerun(c.Ctx, "settle", rota.Rerun{}))
	require.Equal(t, 2, sums.of(c.Await(1, of("sum"), ended)[0]))
	require.Empty(t, c.Attempts(of("wide")))
	require.Len(t, c.Attempts(of("export")), 1)
	runs, err := c.Runs(c.Ctx, rota.RunFilter{Job: "wide"})
	require.NoError(t, err)
	require.Len(t, runs, 16)
	trail, err := c.Audit(c.Ctx)
	require.NoError(t, err)
	require.Len(t, trail, 3)
}

func TestARecordFromAnotherEtcdStillTakesRequests(t *testing.T) {
	c := newCluster(t)
	c.Put("shards/export/1/0", `{"state":"held","fresh":true,"after":"2020-01-01T00:00:00Z","served":{"revision":900000000000,"id":1,"runs":1}}`)
	c.NewNode("a").With(manual("export", 1), nil).Start().AwaitShards(1)
	c.AwaitRequest(c.Trigger(c.Ctx, "export", rota.Trigger{}))
	require.Len(t, c.Attempts(), 1)
}
