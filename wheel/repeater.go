package wheel

import (
	"errors"
	"fmt"
	"time"
)

// A Repeater runs a callback again and again, until it is stopped or its wheel
// is closed. It is safe for concurrent use, including from that callback.
//
// Its runs never overlap, and each happens before the next. A run that panics is reported, and the
// next one comes as usual. It counts as one pending timer even during a run, so a wheel at its cap
// cannot refuse its next run.
type Repeater struct {
	shard     *shard
	f         func(*Repeater)
	period    time.Duration
	fixedRate bool
	runFunc   func() // r.run, bound once so that a run allocates nothing

	// Guarded by shard.mu.
	active bool    // not stopped, and so counted in the queue's pending
	busy   bool    // a run is in the queue or under way; there is never a second
	wasSet bool    // Reset has chosen due since that run fired
	due    instant // of that run, unless wasSet
	key    key     // of that run
}

// FixedRate calls f at every whole multiple of period from now, so lateness does not add up. If
// such times pass while f is running or the process is paused, one run replaces them all as soon as
// possible, and later runs keep the original times.
//
// It returns [ErrFull] or [ErrClosed] if the wheel refuses the timer, and
// another error if period is not positive or f is nil.
func (w *Wheel) FixedRate(period time.Duration, f func(*Repeater)) (*Repeater, error) {
	return w.repeat(&Repeater{f: f, period: period, fixedRate: true})
}

// FixedDelay calls f once period has passed, and again that long after the end
// of each run. It fails as [Wheel.FixedRate] does.
func (w *Wheel) FixedDelay(period time.Duration, f func(*Repeater)) (*Repeater, error) {
	return w.repeat(&Repeater{f: f, period: period})
}

func (w *Wheel) repeat(r *Repeater) (*Repeater, error) {
	if r.period <= 0 {
		return nil, fmt.Errorf("wheel: the period must be positive, not %v", r.period)
	}
	if r.f == nil {
		return nil, errors.New("wheel: the callback is nil")
	}
	s := w.lockShard()
	defer s.mu.Unlock()
	r.shard, r.runFunc, r.due = s, r.run, w.clock.after(r.period)
	if s.queue.pending >= s.quota {
		if err := s.requestQuota().err(); err != nil {
			return nil, err
		}
	}
	r.active = true
	s.queue.pending++
	r.arm()
	return r, nil
}

// Stop ends the repetition. It returns false if the Repeater was already
// stopped or its wheel is closed. It does not wait for a run that has fired,
// which may not even have started; that run is the last.
func (r *Repeater) Stop() bool {
	s := r.shard
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || !r.active {
		return false
	}
	r.active = false
	s.queue.pending--
	if s.stopLocked(r.key) {
		r.busy = false
	}
	return true
}

// Reset makes the next run come after d, or when a run that has already fired ends if that is
// later. The period stays, and a fixed rate counts its periods from the new time. A stopped
// Repeater starts again, whatever the wheel's cap, and Reset then returns false. On a closed wheel
// it just returns false.
func (r *Repeater) Reset(d time.Duration) bool {
	s := r.shard
	due := s.wheel.clock.after(d)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return false
	}
	r.due, r.wasSet = due, true
	if !r.busy || s.stopLocked(r.key) {
		r.arm()
	}
	if r.active {
		return true
	}
	r.active = true
	s.queue.pending++
	s.reclaimQuota()
	return false
}

// arm queues the next run. The caller holds shard.mu.
func (r *Repeater) arm() {
	k, next := r.shard.queue.addRun(r.due, r.runFunc)
	r.key, r.busy, r.wasSet = k, true, false
	r.shard.wakeBy(next)
}

func (r *Repeater) run() {
	defer r.finish(r.shard.wheel.clock.now()) // also after a panic or Goexit
	r.f(r)
}

func (r *Repeater) finish(started instant) {
	s := r.shard
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed || !r.active:
		r.busy = false
		return
	case r.wasSet:
	case r.fixedRate: // the run replaced every run that was due before its start
		lastPeriod := started - (started-r.due)%instant(r.period)
		r.due = lastPeriod.add(r.period)
	default:
		r.due = s.wheel.clock.after(r.period)
	}
	r.arm()
}
