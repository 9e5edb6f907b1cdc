package quota

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWritesCountUntilTheLeadersAccountHasThem(t *testing.T) {
	const limit, write = 64 << 20, 1 << 20
	throttle, now := NewThrottle(limit), time.Now()
	var revision int64
	for ; throttle.Fits(write); revision++ {
		require.Less(t, revision*write, int64(limit), "an account that stands still lets etcd fill")
		throttle.Spend(write)
		throttle.Landed(now, write, revision+1)
		now = now.Add(time.Second)
		throttle.SawEstimate(Estimate(0, limit), 0)
	}

	// The leader has counted them, and compacted.
	throttle.SawEstimate(Estimate(0, limit), revision)
	require.True(t, throttle.Fits(limit/2), "nothing counts twice")
}
