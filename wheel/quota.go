package wheel

import "errors"

var (
	// ErrFull means that a timer was refused because of [WithMaxPending].
	ErrFull = errors.New("wheel: timer refused: pending timers are at the cap set by WithMaxPending")
	// ErrClosed means that a timer was refused because of [Wheel.Close].
	ErrClosed = errors.New("wheel: timer refused: the wheel is closed")
)

// An admission says whether a timer was accepted. Unlike an error, it fits in a Timer's ID.
type admission uint8

const (
	admitted admission = iota
	refusedFull
	refusedClosed
)

func (v admission) err() error {
	return [...]error{refusedFull: ErrFull, refusedClosed: ErrClosed}[v]
}

// requestQuota divides the free capacity among the shards again, and says whether s can now take a
// timer. The caller holds s.mu, which is released for a moment.
//
// The quotas never add up to more than the cap, so a shard that is below its
// own need not consult the others, and no counter is shared between them.
func (s *shard) requestQuota() admission {
	w := s.wheel
	s.mu.Unlock()
	w.lockAll()
	defer w.unlockAll(s)
	if s.closed {
		return refusedClosed
	}
	room := w.limit - w.pending()
	if room <= 0 {
		for i := range w.shards {
			w.shards[i].quota = 0
		}
		return refusedFull
	}
	for i := range w.shards {
		w.shards[i].quota = w.shards[i].queue.pending + room/numShards
	}
	s.quota += room % numShards
	return admitted
}

// reclaimQuota is called after Reset restarts a timer, which skips the quota check. If s has gone
// past its quota, the other shards must give up that room.
func (s *shard) reclaimQuota() {
	if s.queue.pending > s.quota {
		s.requestQuota()
	}
}
