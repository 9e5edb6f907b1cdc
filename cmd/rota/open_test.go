package main

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

func TestOpenWindowsAreListedExplainedDismissedAndRerun(t *testing.T) {
	d := newOperatorFixture(t)
	settle, _ := nightly(t, "settle", 1)
	d.node(rota.Config{}, func(_ context.Context, run job.Run) error {
		if run.Cause == job.Backfill {
			return errors.New("ledger is locked")
		}
		return nil
	}, settle)
	times, err := settle.FireTimes()
	require.NoError(t, err)
	// There are more failures than history holds.
	scheduledTimes := []time.Time{times.Next(time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC))}
	for len(scheduledTimes) < 25 {
		scheduledTimes = append(scheduledTimes, times.Next(scheduledTimes[len(scheduledTimes)-1]))
	}
	at := func(i int) string { return scheduledTimes[i].Format(time.RFC3339) }
	d.AwaitRequest(d.Backfill(t.Context(), "settle", rota.Backfill{From: scheduledTimes[0], To: scheduledTimes[24]}))
	why := func(at time.Time) rota.Explanation {
		e, err := d.Why(t.Context(), "settle", rota.Question{At: at})
		require.NoError(t, err)
		return e
	}

	assert.Regexp(t, `\nsettle +0 +25 .* ledger is locked\n$`, d.rota("windows"))
	dropped := why(scheduledTimes[0])
	assert.Equal(t, rota.VerdictFailed, dropped.Findings[0].Verdict)
	assert.Contains(t, dropped.Findings[0].Command, at(0))
	assert.Contains(t, dropped.Notes[0].Text, "25 windows have failed and are still open. The oldest is the run for "+at(0))

	assert.Contains(t, d.exits(exitUnconfirmed, "dismiss", "settle", "--from", at(23)).err, `Dismiss 2 open windows of "settle", from `+at(23))
	assert.Contains(t, d.answer("y", 0, "dismiss", "settle", "--from", at(23), "--reason", "settled by hand").out, "Dismissed 2 open windows")
	trail, err := d.Audit(t.Context())
	require.NoError(t, err)
	assert.Contains(t, trail[0].Detail, "settled by hand")
	assert.Equal(t, rota.VerdictClosed, why(scheduledTimes[24]).Findings[0].Verdict)

	assert.Contains(t, d.rota("rerun", "settle", "--failed", "--from", at(1), "--to", at(2), "--wait"), "2 runs succeeded.")
	assert.Contains(t, d.rota(append(d.advice(d.rota("why", "settle"), "rerun settle --failed"), "--wait")...), "21 runs succeeded.")
	var got, want []int64
	for _, run := range d.ran("settle", job.Rerun) {
		got = append(got, run.ScheduledAt.Unix())
	}
	for _, scheduled := range append([]time.Time{scheduledTimes[1], scheduledTimes[2], scheduledTimes[0]}, scheduledTimes[3:23]...) {
		want = append(want, scheduled.Unix())
	}
	assert.Equal(t, want, got)
	assert.Equal(t, rota.JobOK, why(time.Time{}).Health)
	d.exits(exitNotFound, "rerun", "settle", "--failed")
	assert.Contains(t, d.exits(exitUsage, "rerun", "settle", "--from", at(0)).err, "need --failed")
}
