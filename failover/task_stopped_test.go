package failover_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/failover"
)

func TestAStoppedTaskSaysWhyAndThatItsRerunsWereNotMade(t *testing.T) {
	r := newRecurring(t, "@hourly")
	r.start()
	r.end(errBadNight)
	r.start()
	r.retry() // The rerun waits for the scheduled run, which kills its node.
	for r.task.State != failover.TaskFailed {
		r.start()
	}
	require.Zero(t, r.task.RerunsLeft())
	require.True(t, r.task.RerunWithdrawn)

	require.Equal(t, 2, r.windows.Dismiss(hours(0), hours(9)))
	r.store(r.task.Dismissed(&r.windows))
	require.Contains(t, r.task.Error, "stopped: its node died")
	r.retry()
	require.Empty(t, r.task.Error)
}
