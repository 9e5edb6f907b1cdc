package main

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

func TestRerunningTheFailedRunsOfRecurringTasks(t *testing.T) {
	d := newOperatorFixture(t)
	d.node(rota.Config{}, func(_ context.Context, run job.Run) error {
		if run.Recovered {
			return nil
		}
		return job.Permanent(errors.New("bank is down"))
	}, job.Spec{Name: "list"})
	d.Until("the queue exists", func() bool { _, err := d.CountTasks(t.Context(), "list"); return err == nil })
	for _, id := range []string{"acme", "bolt", "dune"} {
		require.NoError(t, d.PutTask(t.Context(), "list", job.Task{ID: id, At: d.Now(), Schedule: "@yearly"}))
	}
	d.untilFailedTasks("list", 3)
	listed := d.rota("tasks", "list", "list", "--state", "failed")
	assert.Contains(t, listed, "OPEN WINDOWS")
	assert.Contains(t, listed, "bank is down")

	assert.Contains(t, d.exits(exitUsage, "rerun", "list", "--all").err, "To rerun them all: rota rerun list --failed")
	assert.Contains(t, d.exits(exitNotFound, "rerun", "list", "--failed", "--task", "dnue").err, `task "dnue" of "list" has no such open window`)
	assert.Contains(t, d.exits(exitUnconfirmed, "tasks", "list", "delete", "dune").err, "also drops 1 open window")

	assert.Contains(t, d.rota("rerun", "list", "--failed", "--task", "dune", "--wait"), "1 run succeeded")
	d.untilFailedTasks("list", 2)
	d.rota("tasks", "list", "retry", "acme")
	d.untilFailedTasks("list", 1)
	assert.Contains(t, d.rota("rerun", "list", "--failed", "--wait", "--yes"), "1 run succeeded")
	d.untilFailedTasks("list", 0)
}
