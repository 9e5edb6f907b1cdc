package task_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/job"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func parsedQueue(t *testing.T) *jobstate.Parsed {
	parsed, err := jobstate.Parse("ns", []byte(`{"generation":1,"spec":{"name":"q","schedule":"@manual","shards":1,"retries":1}}`), 1)
	require.NoError(t, err)
	return parsed
}

func submitted(t *testing.T, stored *task.Record, record job.Task, now time.Time) *task.Record {
	next, err := task.Submit(stored, record, now)
	require.NoError(t, err)
	return next
}

func TestATaskThatKillsItsNodeFailsAfterThreeRecoveries(t *testing.T) {
	record, now, starts := submitted(t, nil, job.Task{}, noon), noon, 0
	for record.State != task.Failed {
		if record = record.Claim("node", now, 0.5); record.State == task.Running {
			starts++
			require.Equal(t, starts > 1, record.Run(parsedQueue(t), "id", 0, 1).Recovered)
		} else if record.State == task.Pending {
			require.True(t, record.Due().After(now), "it backs off")
			now = record.Due()
		}
	}
	require.Equal(t, 1+failover.MaxRecoveries, starts)
	require.Contains(t, record.Error, "node died")
}

func TestATaskThatHasBegunCannotBeEditedOrCancelled(t *testing.T) {
	running := submitted(t, nil, job.Task{}, noon).Claim("node", noon, 0)
	for name, record := range map[string]*task.Record{
		"running":     running,
		"retrying":    running.End(parsedQueue(t), failover.Ending{Err: errors.New("x")}, noon, 0),
		"interrupted": running.End(parsedQueue(t), failover.Ending{Err: errors.New("x"), Cause: job.ErrShutdown}, noon, 0),
	} {
		_, err := record.Cancel()
		require.ErrorIs(t, err, task.ErrTooLate, name)
		_, err = task.Submit(record, job.Task{}, noon)
		require.ErrorIs(t, err, task.ErrTooLate, name)
	}
	gone, err := running.Unclaim().Cancel()
	require.NoError(t, err)
	require.Nil(t, gone)
}

func TestARecurringTaskKeepsItsWindowsThroughOutagesAndEdits(t *testing.T) {
	hourly, parsed := job.Task{Schedule: "@hourly"}, parsedQueue(t)
	task := submitted(t, nil, hourly, noon.Add(time.Minute))
	late := noon.Add(3*time.Hour + time.Minute)
	task = submitted(t, task, hourly, late).Claim("node", late, 0)
	run := task.Run(parsed, "id", 0, 1)
	require.Equal(t, []time.Time{noon, noon.Add(3 * time.Hour)}, []time.Time{run.Since, run.ScheduledAt})
	require.Equal(t, 2, run.Folded)

	task = submitted(t, task.End(parsed, failover.Ending{}, late, 0), job.Task{Schedule: "@daily"}, late)
	require.Equal(t, []time.Time{run.ScheduledAt, noon.Add(12 * time.Hour)}, []time.Time{task.Since, task.At})
}

func TestSubmittingARecurringTaskAgainRepeatsNoTime(t *testing.T) {
	hourly, parsed := job.Task{Schedule: "@hourly", At: noon}, parsedQueue(t)
	now := noon.Add(time.Minute)
	running := submitted(t, nil, hourly, now).Claim("node", now, 0)
	task := submitted(t, running.End(parsed, failover.Ending{}, now, 0), hourly, now)
	require.Equal(t, noon.Add(time.Hour), task.At)
	task = submitted(t, task, job.Task{Schedule: "@daily", At: noon}, now)
	require.Equal(t, []time.Time{noon, noon.Add(12 * time.Hour)}, []time.Time{task.Since, task.At})

	retrying := running.End(parsed, failover.Ending{Err: errors.New("x")}, now, 0)
	require.Equal(t, retrying, submitted(t, retrying, hourly, now))
}
