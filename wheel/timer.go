package wheel

import "time"

// A Timer is a handle on a scheduled callback. It is safe for concurrent use,
// and its copies all stand for the same timer, also across Reset. On the zero
// Timer, on a refused one, and once the wheel is closed, Stop and Reset just
// return false.
type Timer struct {
	shard *shard
	f     func() // kept for Reset, as the wheel forgets a timer that is not pending
	key   key    // if shard is nil, key.id holds an admission
}

// Err returns [ErrFull] or [ErrClosed] if the wheel refused to schedule the
// timer, and otherwise nil. The answer never changes.
func (t Timer) Err() error {
	if t.shard != nil {
		return nil
	}
	return admission(t.key.id).err()
}

// Stop prevents the timer from firing. It returns false if the timer has
// already fired or been stopped. Like [time.Timer.Stop], it does not wait for
// the callback of a timer that has fired, which may not even have started.
func (t Timer) Stop() bool {
	return t.shard != nil && t.shard.stop(t.key)
}

// Reset makes the timer fire after d. If the timer was pending, Reset moves it and returns true.
// Otherwise it schedules the callback again and returns false; as with [time.Timer.Reset], that run
// may overlap the previous one. The limit of [WithMaxPending] does not apply to it.
func (t Timer) Reset(d time.Duration) bool {
	return t.shard != nil && t.shard.reset(t.key, t.shard.wheel.clock.after(d), t.f)
}
