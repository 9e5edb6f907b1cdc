package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

func TestTriggerExitsWithTheResult(t *testing.T) {
	d := newOperatorFixture(t)
	d.node(rota.Config{}, func(_ context.Context, run job.Run) error {
		if run.Param == "bad" && run.Shard == 2 {
			return errors.New("bad param")
		}
		return nil
	}, job.Spec{Name: "export", Schedule: "@manual", Shards: 4})
	result := decoded[requestResult](d, "trigger", "export", "--shard", "0,2", "--wait", "--idempotency-key", "k")
	assert.Equal(t, result.Request, decoded[requestResult](d, "trigger", "export", "--shard", "0,2", "--wait", "--idempotency-key", "k").Request)
	d.exits(exitFailed, "trigger", "export", "--idempotency-key", "k")
	d.exits(exitUsage, "trigger", "export", "--idempotency-key", "")
	d.exits(exitUsage, "trigger", "export", "--shard", "")
	assert.Equal(t, []int{0, 2}, result.Request.Shards)
	assert.True(t, result.Progress.Done)
	assert.Len(t, d.ran("export", job.Triggered), 2)

	failed := d.exits(exitBadResult, "trigger", "export", "--param", "bad", "--wait")
	assert.Contains(t, failed.out, "bad param")
	assert.Contains(t, failed.err, "1 of 4 runs failed")
	// A trigger's time has a fraction, which must survive both commands.
	rerun := d.advice(d.rota(d.advice(failed.err, "why")...), "rerun")
	require.NoError(t, json.Unmarshal([]byte(d.exits(exitBadResult, append(rerun, "--wait", "--json")...).out), &result))
	assert.Len(t, result.Progress.Failures, 1)
	assert.Len(t, d.ran("export", job.Rerun), 1)
}

func TestARequestOutlivesTheWaitUntilItIsCancelled(t *testing.T) {
	skipWithoutSignals(t)
	d := newOperatorFixture(t)
	d.node(rota.Config{}, nil, job.Spec{Name: "export", Schedule: "@manual"})()
	assert.Contains(t, d.exits(0, "trigger", "export").err, "shard 0 has no node")
	kill := d.advice(d.exits(exitTimedOut, "trigger", "export", "--timeout", "50ms").err, "kill")
	assert.Contains(t, d.rota("jobs", "export"), kill[3]+"  trigger  0 of 1")
	d.exits(exitUnconfirmed, kill...)
	d.answer("y", 0, kill...)
	d.exits(exitNotFound, kill...)

	wait := func() (*invocation, string) {
		in := invoke(t, "trigger", "export", "--wait", "--endpoints", d.Endpoints[0], "--namespace", d.Namespace, "--dial-timeout=1m")
		return in, in.await(`request (\d+)`)[1]
	}
	cancelled, id := wait()
	d.rota("kill", "export", "--request", id, "--yes")
	assert.Equal(t, exitBadResult, cancelled.wait())
	assert.Contains(t, cancelled.stderr.String(), "was cancelled")

	interrupted, _ := wait()
	require.NoError(t, interrupted.cmd.Process.Signal(os.Interrupt))
	assert.Equal(t, exitInterrupted, interrupted.wait())
	assert.Contains(t, interrupted.stderr.String(), "The request is still active")
	assert.Len(t, decoded[rota.JobStatus](d, "jobs", "export").Requests, 2)
}

func TestBackfillTakesWholeDays(t *testing.T) {
	d := newOperatorFixture(t)
	settle, scheduled := nightly(t, "settle", 2)
	d.node(rota.Config{}, nil, settle, job.Spec{Name: "twice", Schedule: "0 3,15 1 1 *"}, job.Spec{Name: "mail", After: []string{"twice"}})
	first, last := scheduled.AddDate(0, 0, -4), scheduled.AddDate(0, 0, -2)
	backfill := []string{"backfill", "settle", "--shard", "1", "--from", first.Format(time.DateOnly), "--to", last.Format(time.DateOnly), "--wait"}
	assert.Contains(t, d.exits(exitUnconfirmed, backfill...).err, `Run shard 1 of "settle" for 3 scheduled times`)
	assert.Contains(t, d.answer("y", 0, backfill...).out, "3 runs succeeded.")
	runs := d.ran("settle", job.Backfill)
	require.Len(t, runs, 3)
	assert.True(t, first.Equal(runs[0].ScheduledAt) && last.Equal(runs[2].ScheduledAt))

	assert.Contains(t, d.exits(exitUsage, "backfill", "settle", "--from", "2020-01-02", "--to", "2020-01-01").err, "is before --from")
	assert.Contains(t, d.exits(exitFailed, "backfill", "mail", "--from", "2020-01-01", "--to", "2020-01-02").err, `backfill "twice" instead`)
	assert.Contains(t, d.exits(exitUsage, "rerun", "twice", "--all", "--at", "2020-01-01").err, "more than once on that day")
	assert.Contains(t, d.exits(exitNotFound, "rerun", "twice", "--all", "--at", "2020-01-02").err, "no scheduled time on that day")
}
