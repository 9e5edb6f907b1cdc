package wheel

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestWakeTimerIsPolledByTheRuntime(t *testing.T) {
	n := newWakeTimer()
	defer n.close()
	require.NoError(t, n.file.SetReadDeadline(time.Time{}), "only polled files take deadlines")

	n.arm(time.Millisecond)
	_, err := n.file.Read(make([]byte, 8))
	require.NoError(t, err)
}

func TestCloseReleasesTheTimerfd(t *testing.T) {
	w := New()
	w.Close()
	require.ErrorIs(t, unix.TimerfdGettime(w.alarm.wakeTimer.fd, new(unix.ItimerSpec)), unix.EBADF)
}
