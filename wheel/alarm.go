package wheel

import "time"

// An alarm puts the driver to sleep. Any goroutine may call interrupt and
// cancel; the other methods are the driver's.
//
// It waits only on channels and a runtime timer, which testing/synctest understands. The wakeTimer
// only makes that timer more precise.
type alarm struct {
	timer       *time.Timer
	wakeTimer   wakeTimer
	interrupted chan struct{}
	cancelled   chan struct{}
}

func newAlarm() *alarm {
	timer := time.NewTimer(time.Hour)
	timer.Stop()
	return &alarm{
		timer:       timer,
		wakeTimer:   newWakeTimer(),
		interrupted: make(chan struct{}, 1),
		cancelled:   make(chan struct{}),
	}
}

// sleep waits until the given instant or an interrupt. It returns false once
// the alarm is cancelled.
func (a *alarm) sleep(c clock, until instant) bool {
	switch d := time.Duration(until - c.now()); {
	case d <= 0:
		select {
		case <-a.cancelled:
			return false
		default:
			return true
		}
	case until == never:
		a.timer.Stop()
	default:
		a.timer.Reset(d)
		a.wakeTimer.arm(d) // second, so that the timer is due when the runtime wakes
	}
	select {
	case <-a.cancelled:
		return false
	case <-a.interrupted:
	case <-a.timer.C:
	}
	return true
}

// interrupt ends the current sleep, or else the next one.
func (a *alarm) interrupt() {
	select {
	case a.interrupted <- struct{}{}:
	default:
	}
}

func (a *alarm) cancel() {
	close(a.cancelled)
}

func (a *alarm) close() {
	a.timer.Stop()
	a.wakeTimer.close()
}
