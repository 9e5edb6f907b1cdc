package wheel

import "sync"

// stepBudget is how many timers may fire or cascade under one hold of a
// shard's lock, and so bounds how long a caller waits for it.
const stepBudget = 256

// A shard is a queue behind a lock.
type shard struct {
	wheel *Wheel

	mu     sync.Mutex // guards the rest
	closed bool
	wakeAt instant // the driver will advance this shard by then
	queue  queue
}

func (s *shard) add(when instant, f func()) Timer {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return Timer{}
	}
	k, next := s.queue.add(when, f)
	s.wakeBy(next)
	return Timer{shard: s, f: f, key: k}
}

func (s *shard) stop(k key) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.closed && s.queue.stop(k)
}

func (s *shard) reset(k key, when instant, f func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return false
	}
	wasPending, next := s.queue.reset(k, when, f)
	s.wakeBy(next)
	return wasPending
}

// wakeBy disturbs the driver only if it would otherwise come too late.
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
	// A wake-up stands even if its timer has been stopped. Otherwise a caller
	// that keeps scheduling and stopping would interrupt the driver every time.
	if s.wakeAt <= now || next < s.wakeAt {
		s.wakeAt = next
	}
	return due, s.wakeAt
}

func (s *shard) len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queue.pending
}

// close drops the pending timers and counts them. The driver must have exited.
func (s *shard) close() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	dropped := s.queue.pending
	s.closed, s.queue = true, queue{}
	return dropped
}
