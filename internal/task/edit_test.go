package task_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/job"
)

func hours(n float64) time.Time { return noon.Add(time.Duration(n * float64(time.Hour))) }

func TestAnEditOfARunningRecurringTaskAppliesToLaterRuns(t *testing.T) {
	parsed, now := parsedQueue(t), noon.Add(time.Minute)
	running := submitted(t, nil, job.Task{Schedule: "@hourly", At: noon}, now).Claim("node", now, 0)
	put := func(record job.Task) func(task.Record) (*task.Record, error) {
		return func(stored task.Record) (*task.Record, error) { return task.Submit(&stored, record, now) }
	}
	for name, c := range map[string]struct {
		edit func(task.Record) (*task.Record, error)
		// later holds the ends of the next windows, as far as two.
		later []time.Time
	}{
		"the same again": {put(job.Task{Schedule: "@hourly", At: noon}), []time.Time{hours(1), hours(2)}},
		"slower":         {put(job.Task{Schedule: "@daily"}), []time.Time{hours(12), hours(36)}},
		"put off":        {put(job.Task{Schedule: "@hourly", At: hours(2.5)}), []time.Time{hours(2.5), hours(3)}},
		"once more":      {put(job.Task{At: hours(5)}), []time.Time{hours(5)}},
		"once, too soon": {put(job.Task{At: noon}), []time.Time{now}},
		"moved":          {func(t task.Record) (*task.Record, error) { return t.Move(hours(0.5)) }, []time.Time{hours(0.5), hours(1)}},
		"cancelled":      {task.Record.Cancel, nil},
	} {
		for _, stored := range []*task.Record{running, running.End(parsed, failover.Ending{Err: errors.New("x")}, now, 0)} {
			task, err := c.edit(*stored)
			require.NoError(t, err, name)
			require.Equal(t, stored.Run(parsed, "id", 0, 1), task.Run(parsed, "id", 0, 1), name)
			var later []time.Time
			for since := noon; len(later) < 2; since = task.At {
				if task = task.End(parsed, failover.Ending{}, now, 0); task == nil {
					break
				}
				require.Equal(t, since, task.Since, name)
				later = append(later, task.At)
			}
			require.Equal(t, c.later, later, name)
		}
	}
}

func TestNoEditGivesARecurringTasksRunIDAnotherWindow(t *testing.T) {
	parsed, now := parsedQueue(t), noon.Add(time.Minute)
	running := submitted(t, nil, job.Task{Schedule: "@hourly", At: noon}, now).Claim("node", now, 0)
	idle, sameID := running.End(parsed, failover.Ending{}, now, 0), noon.Add(time.Microsecond)
	for _, task := range []*task.Record{running, idle} {
		_, err := task.Move(sameID)
		require.ErrorContains(t, err, "has already run")
	}
	once := submitted(t, idle, job.Task{At: sameID}, now)
	require.Equal(t, now, once.At)
	require.Equal(t, hours(1), submitted(t, once, job.Task{Schedule: "@hourly", At: noon}, now).At)
}

func TestAnEditKeepsTheWindowOfAFirstRunThatIsOverdue(t *testing.T) {
	task := submitted(t, nil, job.Task{Schedule: "@hourly"}, hours(0.5))
	task = submitted(t, task, job.Task{Schedule: "0 30 * * * ?"}, hours(3))
	require.Equal(t, []time.Time{noon, hours(3.5)}, []time.Time{task.Since, task.At})
}
