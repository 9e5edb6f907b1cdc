package task_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/job"
)

func TestAStoppedTaskSaysWhyAndThatItsRerunsWereNotMade(t *testing.T) {
	r := newRecurring(t, "@hourly")
	r.start()
	r.end(errBadNight)
	r.start()
	r.retry() // The rerun waits for the scheduled run, which kills its node.
	r.task.RerunRequests = r.task.With(7)
	var end *task.RerunEnd
	for r.task.State != task.Failed {
		end = task.UnsuccessfulRerun(r.task, r.task.Claim("node", r.now, 0))
		r.start()
	}
	require.Zero(t, r.task.RerunsLeft())
	require.Equal(t, job.Missed, end.Outcome)
	require.True(t, end.Includes(7))

	require.Equal(t, 2, r.windows.Dismiss(hours(0), hours(9)))
	r.store(r.task.Dismissed(&r.windows))
	require.Contains(t, r.task.Error, "stopped: its node died")
	r.retry()
	require.Empty(t, r.task.Error)
}
