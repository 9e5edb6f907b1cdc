package wheel

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A wakeTimer wakes the Go runtime at a precise time.
//
// An idle runtime waits for its next timer in epoll, whose timeout counts whole
// milliseconds. A timerfd in the same epoll set ends that wait on time, and the
// runtime then runs the timers that are due. Nobody needs to read the timerfd:
// it is edge-triggered, and arming it clears it.
//
// Failures are ignored, as they cost only precision.
type wakeTimer struct {
	fd   int
	file *os.File // owns fd; nil if there is no timerfd
}

func newWakeTimer() wakeTimer {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return wakeTimer{}
	}
	// NewFile adds a non-blocking descriptor to the runtime's epoll set.
	return wakeTimer{fd: fd, file: os.NewFile(uintptr(fd), "timerfd")}
}

// arm replaces any earlier wake-up with one after d, which must be positive.
func (n wakeTimer) arm(d time.Duration) {
	if n.file != nil {
		spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}
		_ = unix.TimerfdSettime(n.fd, 0, &spec, nil)
	}
}

func (n wakeTimer) close() {
	if n.file != nil {
		_ = n.file.Close()
	}
}
