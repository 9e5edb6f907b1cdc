package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

// failFirst fails the scheduled runs of one shard.
func failFirst(shard int, err error) job.Handler {
	return func(_ context.Context, run job.Run) error {
		if run.Shard == shard && run.Cause == job.Scheduled {
			return err
		}
		return nil
	}
}

func TestAFailedShardTakesTwoCommands(t *testing.T) {
	d := newOperatorFixture(t)
	settle, scheduled := nightly(t, "settle", 20)
	d.declareEarlier(settle)
	d.node(rota.Config{NodeID: "billing-1"}, failFirst(17, errors.New("ledger is locked\x1b[2J\u009b\u202e\n    rota delete settle")), settle)
	d.untilShards("settle", hasEnded)

	why := d.rota("why", "settle")
	assert.Contains(t, why, "the run scheduled at "+scheduled.Format(time.RFC3339))
	assert.Contains(t, why, "FAILED: shard 17\n  The run failed: ledger is locked\\x1b[2J")
	assert.Contains(t, why, "\n  |     rota delete settle\n", "an error cannot pass for advice")
	assert.Contains(t, why, "SUCCEEDED: shards 0-16,18-19")
	for _, at := range []string{scheduled.Format("15:04"), scheduled.Format("2006-01-02 15:04"), scheduled.Format(time.DateOnly)} {
		p := d.exits(0, "why", "settle", "--shard", "17", "--at", at)
		assert.Contains(t, p.err, "in Asia/Shanghai")
		assert.Contains(t, p.out, "The run failed on billing-1")
	}
	assert.Len(t, decoded[rota.Explanation](d, "why", "settle", "--shard", "0-3").Findings, 1)
	assert.Regexp(t, `settle +failed +20 .*\+08:00`, d.rota("jobs", "--unhealthy"))
	assert.Regexp(t, `\n17 +billing-1 +idle .* failed .* ledger is locked`, d.rota("shards", "settle"))
	assert.Regexp(t, `^JOB .*\nsettle +\S+Z +17 +failed .*\n$`, d.rota("runs", "--outcome", "Failed,lost"))

	assert.Contains(t, d.rota("rerun", "settle", "--shard", "17", "--wait"), "1 run succeeded.")
	reruns := d.ran("settle", job.Rerun)
	require.Len(t, reruns, 1)
	assert.Equal(t, 17, reruns[0].Shard)
	assert.True(t, scheduled.Equal(reruns[0].ScheduledAt))
	assert.Contains(t, d.rota("why", "settle"), "succeeded in a rerun")
	assert.Contains(t, d.rota("runs", "settle", "--shard", "17"), "failed, fixed by a rerun")
	assert.Len(t, decoded[[]rota.RunRecord](d, "runs", "settle", "--shard", "1-3", "--from", scheduled.Format("15:04")), 3)
	assert.Empty(t, decoded[[]rota.RunRecord](d, "runs", "settle", "--to", scheduled.Add(-time.Second).Format(time.RFC3339)))
	assert.Contains(t, d.exits(0, "runs", "--limit", "2").err, "There are older runs")
	assert.Regexp(t, `rerun +settle .*shard 17`, d.rota("audit", "settle"))

	// What has succeeded does not run again without confirmation.
	d.rota(d.advice(d.exits(exitNotFound, "rerun", "settle", "--shard", "17").err, "why")...)
	for _, at := range []string{scheduled.Format(time.RFC3339), scheduled.Format(time.DateOnly)} {
		assert.Contains(t, d.exits(exitUnconfirmed, "rerun", "settle", "--shard", "16-17", "--at", at).err, "already succeeded on shards 16-17")
	}
	assert.Contains(t, d.exits(exitUnconfirmed, "rerun", "settle", "--all").err, scheduled.Format(time.RFC3339))
	assert.Contains(t, d.exits(exitNotFound, "rerun", "settle", "--all", "--at", scheduled.Add(time.Minute).Format("15:04")).err, "the one before is")
	assert.Contains(t, d.answer("y", 0, "rerun", "settle", "--all", "--wait").out, "20 runs succeeded.")
	assert.Len(t, d.ran("settle", job.Rerun), 21)
}

func TestAdviceWorksAsPrinted(t *testing.T) {
	d := newOperatorFixture(t)
	const name = "-o'clock -- 结算"
	upstream, _ := nightly(t, name, 3)
	report := job.Spec{Name: "report", After: []string{name}}
	mail := job.Spec{Name: "mail", After: []string{"report"}}
	d.declareEarlier(upstream, report, mail)
	// Only flags say where etcd is, so each printed command has to.
	d.env = []string{"ROTA_ENDPOINTS=,"}
	why := func(name string) string {
		return d.rota("why", "--endpoints", d.Endpoints[0], "--namespace", d.Namespace, "--", name)
	}
	assert.Contains(t, d.exits(0, d.advice(why(name), "nodes")...).err, "no running nodes")

	d.node(rota.Config{}, failFirst(1, errors.New("no rates")), upstream, report, mail)
	d.untilShards(name, hasEnded)
	waiting := d.rota(d.advice(why("mail"), "why")...)
	assert.Contains(t, waiting, "┌─ "+name+": failed on shard 1  ◀ waiting for this job\n  ▼\n  report: blocked\n  └─▶ mail\n")
	d.rota(d.advice(waiting, "rerun")...)
	d.untilShards("mail", hasEnded)
	assert.Contains(t, why("report"), "┌─ "+name+": succeeded\n")

	require.NoError(t, d.Pause(t.Context(), name))
	d.rota(d.advice(why(name), "resume")...)
	assert.NotContains(t, why(name), "paused")
}

func TestAdviceNamesTheDefaultNamespaceOverAVariable(t *testing.T) {
	d := newOperatorFixture(t)
	d.Namespace = "default"
	var err error
	d.Client, err = rota.NewClient(d.Etcd, d.Namespace)
	require.NoError(t, err)
	d.node(rota.Config{}, nil, job.Spec{Name: "plain", Schedule: "@manual"})
	d.rota("pause", "plain", "--namespace=default")
	d.rota(d.advice(d.rota("why", "plain", "--namespace=default"), "resume")...)
}

func TestAdviceForATriggerThatReachedOneUpstream(t *testing.T) {
	d := newOperatorFixture(t)
	const never = "0 0 0 1 1 ? 2190"
	d.node(rota.Config{}, nil, job.Spec{Name: "rates", Schedule: never}, job.Spec{Name: "trades", Schedule: never},
		job.Spec{Name: "report", After: []string{"rates", "trades"}})
	d.Until("both upstreams know their follower", func() bool {
		rates, _ := d.Job(t.Context(), "rates")
		trades, _ := d.Job(t.Context(), "trades")
		return len(rates.Followers)+len(trades.Followers) == 2
	})
	d.rota("trigger", "rates", "--wait")
	rerun := d.advice(d.rota("why", "report"), "rerun")
	require.Contains(t, rerun, "--all")
	d.rota(rerun...)
	d.untilShards("report", hasEnded)
}

func TestAdviceForFailedSubTasks(t *testing.T) {
	d := newOperatorFixture(t)
	var fixed atomic.Bool
	split, _ := nightly(t, "split", 1)
	specs := []job.Spec{{Name: "parts"}, split, {Name: "join", After: []string{"split"}}}
	d.declareEarlier(specs...)
	d.node(rota.Config{}, func(ctx context.Context, run job.Run) error {
		if run.Job == "split" {
			return job.FanOut(ctx, "parts", job.Task{ID: "a"})
		} else if run.TaskID != "" && !fixed.Load() {
			return errors.New("disk full")
		}
		return nil
	}, specs...)
	d.untilShards("split", hasEnded)
	d.untilFailedTasks("parts", 1)
	page := decoded[rota.TaskPage](d, d.advice(d.rota("why", "join"), "tasks")...)
	require.Len(t, page.Tasks, 1)
	fixed.Store(true)
	d.rota("tasks", "parts", "retry", page.Tasks[0].ID)
	d.untilShards("join", hasEnded)
}

func TestAdviceForARunThatHangs(t *testing.T) {
	d := newOperatorFixture(t)
	settle, _ := nightly(t, "settle", 2)
	d.declareEarlier(settle)
	d.node(rota.Config{}, func(ctx context.Context, run job.Run) error {
		if run.Shard == 0 {
			return nil
		}
		<-ctx.Done()
		return context.Cause(ctx)
	}, settle)
	d.untilShards("settle", func(s rota.ShardStatus) bool { return hasEnded(s) || s.Shard == 1 && s.State == rota.ShardRunning })
	assert.Regexp(t, `running since \S+\+08:00`, d.rota("shards", "settle", "--shard", "1"))
	assert.Contains(t, d.exits(exitNotFound, "kill", "settle", "--shard", "0", "--yes").err, "no run in progress on shard 0")
	assert.Contains(t, d.exits(exitNotFound, "kill", "settle", "--shard", "1-2", "--yes").err, "has no shard 2")

	kill := d.advice(d.rota("why", "settle"), "kill")
	assert.Contains(t, kill, "--at")
	assert.Contains(t, d.exits(exitNotFound, "kill", "settle", "--shard", "1", "--at", "2001-01-01T00:00:00Z", "--yes").err, "no run for 2001")
	d.exits(exitUnconfirmed, kill...)
	d.answer("y", 0, kill...)
	d.untilShards("settle", hasEnded)
	assert.Contains(t, decoded[[]rota.ShardStatus](d, "shards", "settle")[1].LastError, job.ErrKilled.Error())
}

func TestAdviceForCorruptRecords(t *testing.T) {
	d := newOperatorFixture(t)
	settle, _ := nightly(t, "settle", 2)
	d.declareEarlier(settle)
	corrupt := func(key string) {
		_, err := d.Etcd.Put(t.Context(), fmt.Sprintf("/rota/%s/%s", d.Namespace, key), "{\x1b[2J\xff")
		require.NoError(t, err)
	}
	corrupt("shards/settle/1/1")
	assert.Contains(t, d.rota("dump"), `/shards/settle/1/1 {\x1b[2J\xff`)
	assert.Contains(t, d.rota("dump", "--json"), `/shards/settle/1/1","text":"{\u001b[2J`)
	reset := d.advice(d.rota("why", "settle"), "reset")
	d.exits(exitUnconfirmed, reset...)
	d.answer("y", 0, reset...)
	assert.Equal(t, rota.ShardNoNode, decoded[[]rota.ShardStatus](d, "shards", "settle")[1].State)

	corrupt("jobs/settle")
	assert.Regexp(t, `settle +invalid`, d.rota("jobs"))
	assert.Contains(t, d.rota("jobs", "settle"), "settle: invalid")
	assert.Regexp(t, `PROBLEM +jobs +"settle"`, d.exits(exitBadResult, "doctor").out)
	d.answer("y", 0, d.advice(d.rota("why", "settle"), "delete")...)
	assert.Empty(t, decoded[[]rota.JobStatus](d, "jobs"))
}
