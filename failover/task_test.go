package failover_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/job"
)

var taskNoon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func queueRules(t *testing.T) *failover.Rules {
	rules, err := failover.ParseRules("ns", []byte(`{"generation":1,"spec":{"name":"q","schedule":"@manual","shards":1,"retries":1}}`), 1)
	require.NoError(t, err)
	return rules
}

func submitted(t *testing.T, stored *failover.Task, task job.Task, now time.Time) *failover.Task {
	next, err := failover.SubmitTask(stored, task, now)
	require.NoError(t, err)
	return next
}

func TestATaskThatKillsItsNodeFailsAfterThreeRecoveries(t *testing.T) {
	task, now, starts := submitted(t, nil, job.Task{}, taskNoon), taskNoon, 0
	for task.State != failover.TaskFailed {
		if task = task.Claim("node", now, 0.5); task.State == failover.TaskRunning {
			starts++
			require.Equal(t, starts > 1, task.Run(queueRules(t), "id", 0, 1).Recovered)
		} else if task.State == failover.TaskPending {
			require.True(t, task.Due().After(now), "it backs off")
			now = task.Due()
		}
	}
	require.Equal(t, 1+failover.MaxRecoveries, starts)
	require.Contains(t, task.Error, "node died")
}

func TestATaskThatHasBegunCannotBeEditedOrCancelled(t *testing.T) {
	running := submitted(t, nil, job.Task{}, taskNoon).Claim("node", taskNoon, 0)
	for name, task := range map[string]*failover.Task{
		"running":     running,
		"retrying":    running.End(queueRules(t), failover.Ending{Err: errors.New("x")}, taskNoon, 0),
		"interrupted": running.End(queueRules(t), failover.Ending{Err: errors.New("x"), Cause: job.ErrShutdown}, taskNoon, 0),
	} {
		_, err := task.Cancel()
		require.ErrorIs(t, err, failover.ErrTooLate, name)
		_, err = failover.SubmitTask(task, job.Task{}, taskNoon)
		require.ErrorIs(t, err, failover.ErrTooLate, name)
	}
	gone, err := running.Unclaim().Cancel()
	require.NoError(t, err)
	require.Nil(t, gone)
}

func TestARecurringTaskKeepsItsWindowsThroughOutagesAndEdits(t *testing.T) {
	hourly, rules := job.Task{Schedule: "@hourly"}, queueRules(t)
	task := submitted(t, nil, hourly, taskNoon.Add(time.Minute))
	late := taskNoon.Add(3*time.Hour + time.Minute)
	task = submitted(t, task, hourly, late).Claim("node", late, 0)
	run := task.Run(rules, "id", 0, 1)
	require.Equal(t, []time.Time{taskNoon, taskNoon.Add(3 * time.Hour)}, []time.Time{run.Since, run.ScheduledAt})
	require.Equal(t, 2, run.Folded)

	task = submitted(t, task.End(rules, failover.Ending{}, late, 0), job.Task{Schedule: "@daily"}, late)
	require.Equal(t, []time.Time{run.ScheduledAt, taskNoon.Add(12 * time.Hour)}, []time.Time{task.Since, task.At})
}

func TestSubmittingARecurringTaskAgainRepeatsNoFire(t *testing.T) {
	hourly, rules := job.Task{Schedule: "@hourly", At: taskNoon}, queueRules(t)
	now := taskNoon.Add(time.Minute)
	running := submitted(t, nil, hourly, now).Claim("node", now, 0)
	task := submitted(t, running.End(rules, failover.Ending{}, now, 0), hourly, now)
	require.Equal(t, taskNoon.Add(time.Hour), task.At)
	task = submitted(t, task, job.Task{Schedule: "@daily", At: taskNoon}, now)
	require.Equal(t, []time.Time{taskNoon, taskNoon.Add(12 * time.Hour)}, []time.Time{task.Since, task.At})

	retrying := running.End(rules, failover.Ending{Err: errors.New("x")}, now, 0)
	require.Equal(t, retrying, submitted(t, retrying, hourly, now))
}
