package process

import (
	"fmt"
	"io"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A signal for all processes reaches them one by one. A script whose child gets it first
// can exit, with any status, before it or its guard has had a turn.
func TestASignalCountsThoughItReachesTheGuardAfterTheCommandHasEnded(t *testing.T) {
	t.Parallel()
	stopping := make(chan struct{})
	close(stopping)
	for script, stopping := range map[string]chan struct{}{"exit 0": stopping, "exit 1": nil} {
		reader, writer := io.Pipe()
		result := make(chan Result, 1)
		go func() {
			result <- Run(t.Context(), exec.Command("sh", "-c", "echo $PPID $$; "+script), writer, Stop{Stopping: stopping, Lag: time.Minute})
		}()
		var guard, command int
		_, err := fmt.Fscanln(reader, &guard, &command)
		require.NoError(t, err)
		require.Eventually(t, func() bool { return syscall.Kill(command, 0) != nil }, time.Minute, 50*time.Millisecond)
		time.Sleep(50 * time.Millisecond) // A guard that does not wait has gone by then.
		require.NoError(t, syscall.Kill(guard, syscall.SIGTERM), script)
		require.True(t, (<-result).Signalled, script)
	}
}

func TestASuccessDoesNotWaitForASignal(t *testing.T) {
	t.Parallel()
	require.Zero(t, Run(t.Context(), exec.Command("true"), io.Discard, Stop{Lag: 24 * time.Hour}))
}
