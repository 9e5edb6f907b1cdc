package leader

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/flow"
)

func TestABacklogOfSubTasksLeavesTheLeaderTimeToRelease(t *testing.T) {
	now := time.Now()
	poll := subTaskPoll{began: now.Add(-time.Hour), read: now}
	for _, readTook := range []time.Duration{time.Millisecond, 20 * time.Millisecond, 200 * time.Millisecond} {
		var busy float64
		for older := range flow.MaxFires {
			busy += float64(readTook) / float64(poll.nextRead(readTook, older).Sub(now))
		}
		require.Less(t, busy, 0.9, "share of the time spent on reads of %v", readTook)
		require.Equal(t, maxPollDelay, poll.nextRead(readTook, 0).Sub(now), "the oldest window is not delayed")
	}
}
