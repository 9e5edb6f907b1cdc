package wheel

import (
	"sync"
	"time"
)

// stepBudget is how many timers may fire or cascade under one hold of a
// shard's lock, and so bounds how long a caller waits for it.
const stepBudget = 256

// A shard is a queue behind a lock.
type shard struct {
	wheel *Wheel

	mu        sync.Mutex // guards the rest; take several only by Wheel.lockAll
	closed    bool
	quota     int     // timers are admitted while fewer are pending; zero once closed
	wakeAt    instant // the driver will advance this shard by then
	compactAt instant // when to look for memory to give back
	queue     queue

	_ [64]byte // keeps the next shard's lock off this one's cache lines
}

func (s *shard) init(w *Wheel, tick time.Duration) {
	*s = shard{wheel: w, wakeAt: never, compactAt: never, queue: newQueue(tick)}
	s.queue.levels.onGrow = s.planCompaction
}

// add is called with s.mu held, and unlocks it. It avoids defer, which is measurably slower here.
func (s *shard) add(when instant, f func()) Timer {
	if s.queue.pending >= s.quota {
		if why := s.requestQuota(); why != admitted {
			s.mu.Unlock()
			return Timer{key: key{id: timerID(why)}}
		}
	}
	k, next := s.queue.add(when, f)
	s.wakeBy(next)
	s.mu.Unlock()
	return Timer{shard: s, f: f, key: k}
}

func (s *shard) stop(k key) bool {
	s.mu.Lock()
	stopped := s.stopLocked(k)
	s.mu.Unlock()
	return stopped
}

// stopLocked finds nothing once the wheel is closed, as the queue is then empty.
func (s *shard) stopLocked(k key) bool {
	stopped, next := s.queue.stop(k)
	s.wakeBy(next)
	return stopped
}

func (s *shard) reset(k key, when instant, f func()) bool {
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return false
	}
	wasPending, next := s.queue.reset(k, when, f)
	s.wakeBy(next)
	if !wasPending {
		s.reclaimQuota()
	}
	s.mu.Unlock()
	return wasPending
}

// wakeBy interrupts the driver's sleep only if it would otherwise wake too late.
func (s *shard) wakeBy(at instant) {
	if at < s.wakeAt {
		s.wakeAt = at
		s.wheel.alarm.interrupt()
	}
}

// advance does one bounded step of work, appending due callbacks to due, and
// returns when it should next be called.
func (s *shard) advance(now instant, due []func()) ([]func(), instant) {
	s.mu.Lock()
	defer s.mu.Unlock()
	due, next := s.queue.advance(now, stepBudget, due)
	if s.compactAt <= now && !s.queue.compact() {
		s.compactAt = never
		s.planCompaction()
	}
	next = min(next, s.compactAt)
	// A planned wake-up is kept even if its timer has been stopped. Otherwise a caller that keeps
	// scheduling and stopping would interrupt the driver every time.
	if s.wakeAt <= now || next < s.wakeAt {
		s.wakeAt = next
	}
	return due, s.wakeAt
}
