package wheel

import "time"

// A chunk is freed only when it is empty, so a few scattered timers could keep all the memory of a
// peak in use. The driver moves such timers into fewer chunks.
const (
	compactEvery = instant(time.Minute)
	compactAbove = 8 // chunks; a shard with no more is not worth a wake-up
	sparseRatio  = 8 // a slab is sparse if it has this many entries for each timer
)

// planCompaction has the driver look at a large shard within compactEvery, at
// the same moment as the other shards. The caller holds s.mu.
func (s *shard) planCompaction() {
	if s.compactAt == never && s.queue.levels.held > compactAbove {
		s.compactAt = (s.wheel.clock.now()/compactEvery + 1) * compactEvery
		s.wakeBy(s.compactAt)
	}
}

// compact empties one nearly empty chunk of a sparse slab, and reports whether it should be called
// again. No entry may be unfiled.
func (q *queue) compact() (more bool) {
	s := &q.levels.slab
	if q.swept == 0 && q.pending > s.held*chunkSize/sparseRatio {
		return false
	}
	// alloc fills the chunks in notFull from the end of that list, so empty them from its start.
	for q.swept < len(s.notFull)-1 {
		n := s.notFull[q.swept]
		q.swept++
		// The first chunk is never this empty, as it holds the list heads.
		if live := s.chunks[n].live; live > 0 && live <= stepBudget {
			for r := n * chunkSize; r < (n+1)*chunkSize; r++ {
				if e := s.peek(r); e != nil && e.id != 0 {
					q.move(r)
				}
			}
			return true
		}
	}
	q.swept = 0
	return false
}

// move gives a timer a new entry, at the same place in its slot's list.
func (q *queue) move(from ref) {
	l := &q.levels
	to, e := l.alloc()
	*e = *l.at(from)
	l.at(e.prev).next, l.at(e.next).prev = to, to
	l.free(from)
	q.recordMove(to, e)
}
