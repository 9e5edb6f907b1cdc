package wheel

import (
	"maps"
	"time"
)

// A timerID is a generation number that its queue never issues twice, so a
// stale handle cannot match a stranger. IDs are even, leaving room for a flag.
type timerID uint64

// revivedFlag is set in the id of an entry that is listed in queue.revived.
const revivedFlag timerID = 1

// A key identifies a timer for life.
type key struct {
	id   timerID
	home ref // the entry that it was first given
}

// A queue gives the timers in a set of levels an identity. Like the levels,
// it reads no clock and takes no lock.
type queue struct {
	levels  levels
	pending int
	lastID  timerID

	// revived locates pending timers that were reset after they had fired or
	// stopped, and found their home taken. Handles are values, so they cannot
	// be told of the move.
	revived     map[timerID]ref
	revivedPeak int
}

func newQueue(tick time.Duration) queue {
	return queue{levels: newLevels(tick)}
}

// add schedules a new timer and returns by when advance must be called for it.
func (q *queue) add(when instant, f func()) (key, instant) {
	q.lastID += 2
	r, e := q.levels.alloc()
	e.f, e.when, e.id = f, when, q.lastID
	q.pending++
	return key{id: e.id, home: r}, q.levels.link(r, e)
}

// stop removes a timer and reports whether it was pending.
func (q *queue) stop(k key) bool {
	r, ok := q.find(k)
	if ok {
		e := q.levels.at(r)
		q.levels.unlink(e)
		q.release(r, e)
	}
	return ok
}

// reset schedules a timer again. It returns whether the timer was pending, and
// by when advance must be called for it.
func (q *queue) reset(k key, when instant, f func()) (bool, instant) {
	r, wasPending := q.find(k)
	if wasPending {
		q.levels.unlink(q.levels.at(r))
	} else {
		r = q.revive(k, f)
	}
	e := q.levels.at(r)
	e.when = when
	return wasPending, q.levels.link(r, e)
}

// advance appends the callbacks of due timers to due, moving at most budget
// timers, and returns when it should next be called.
func (q *queue) advance(now instant, budget int, due []func()) ([]func(), instant) {
	next := q.levels.advance(now, budget, func(r ref, e *entry) {
		due = append(due, e.f)
		q.release(r, e)
	})
	return due, next
}

func (q *queue) find(k key) (ref, bool) {
	if q.levels.idAt(k.home) == k.id {
		return k.home, true
	}
	r, ok := q.revived[k.id]
	return r, ok
}

func (q *queue) revive(k key, f func()) ref {
	r, e := q.levels.alloc()
	e.f, e.id = f, k.id
	q.pending++
	if r != k.home {
		if q.revived == nil {
			q.revived = make(map[timerID]ref)
		}
		e.id |= revivedFlag
		q.revived[k.id] = r
		q.revivedPeak = max(q.revivedPeak, len(q.revived))
	}
	return r
}

// release forgets an entry that has been unlinked.
func (q *queue) release(r ref, e *entry) {
	if e.id&revivedFlag != 0 {
		delete(q.revived, e.id&^revivedFlag)
		q.shrinkRevived()
	}
	q.levels.free(r)
	q.pending--
}

// shrinkRevived replaces a large map that is nearly empty, since a Go map
// keeps the memory of its peak.
func (q *queue) shrinkRevived() {
	if q.revivedPeak > chunkSize && len(q.revived) < q.revivedPeak/64 {
		q.revived = maps.Collect(maps.All(q.revived))
		q.revivedPeak = len(q.revived)
	}
}
