package wheel

import (
	"maps"
	"time"
)

// A timerID is a generation number that its queue never issues twice, so a stale handle cannot
// match another timer. Its low bits are flags.
type timerID uint64

const (
	movedFlag  timerID = 1 << iota // the entry is listed in queue.moved; never set in a key
	repeatFlag                     // the entry is one run of a Repeater
	staleFlag                      // the entry is listed in queue.unfiled; never set in a key
	idStep
)

// A key identifies a timer for as long as it exists.
type key struct {
	id   timerID
	home ref // the entry that it was first given
}

// A queue gives the timers in a set of levels an identity. Like the levels,
// it reads no clock and takes no lock.
type queue struct {
	levels  levels
	lastID  timerID
	unfiled unfiled

	// pending counts the one-shot timers in the levels, and the Repeaters. Repeaters update this count
	// themselves, because they keep their place while a run is under way.
	pending int

	// moved locates timers that are not in their key's home entry. Either they were reset after firing
	// or stopping, when that entry was taken, or compact moved them. Handles are values, so they
	// cannot be updated.
	moved     map[timerID]ref
	movedPeak int

	swept int // how far compact has come through the slab's notFull list
}

func newQueue(tick time.Duration) queue {
	return queue{levels: newLevels(tick)}
}

// add schedules a new timer and returns the time by which advance must be called.
func (q *queue) add(when instant, f func()) (key, instant) {
	q.pending++
	return q.enter(when, f, 0)
}

// addRun is add for the next run of a Repeater.
func (q *queue) addRun(when instant, f func()) (key, instant) { return q.enter(when, f, repeatFlag) }

func (q *queue) enter(when instant, f func(), flags timerID) (key, instant) {
	q.lastID += idStep
	r, e := q.levels.alloc()
	e.f, e.when, e.id, e.next = f, when, q.lastID|flags, r
	return key{id: q.lastID | flags, home: r}, min(when, q.markUnfiled(r, e))
}

// stop removes a timer. It returns whether that was pending, and the time by which advance must be
// called.
func (q *queue) stop(k key) (bool, instant) {
	r, e := q.find(k)
	if e == nil {
		return false, never
	}
	q.forget(e)
	e.f, e.id = nil, e.id&staleFlag
	return true, q.markUnfiled(r, e)
}

// reset schedules a timer again. It returns whether the timer was pending, and the time by which
// advance must be called.
func (q *queue) reset(k key, when instant, f func()) (bool, instant) {
	r, e := q.find(k)
	wasPending := e != nil
	if !wasPending {
		r, e = q.revive(k, f)
	} else if when >= e.when && e.when >= q.levels.horizon {
		// Postponed, as a timeout usually is. It is filed again when its slot cascades.
		e.when = when
		return true, never
	}
	e.when = when
	return wasPending, min(when, q.markUnfiled(r, e))
}

// advance appends the callbacks of due timers to due, moving at most budget
// timers, and returns when it should next be called.
func (q *queue) advance(now instant, budget int, due []func()) ([]func(), instant) {
	q.file()
	next := q.levels.advance(now, budget, func(r ref, e *entry) {
		due = append(due, e.f)
		q.forget(e)
		q.levels.free(r)
	})
	return due, next
}

// find returns a nil entry for a timer that is not pending.
func (q *queue) find(k key) (ref, *entry) {
	if e := q.levels.peek(k.home); e != nil && e.id&^staleFlag == k.id {
		return k.home, e
	}
	if r, ok := q.moved[k.id]; ok {
		return r, q.levels.at(r)
	}
	return 0, nil
}

func (q *queue) revive(k key, f func()) (ref, *entry) {
	r, e := q.levels.alloc()
	e.f, e.id, e.next = f, k.id, r
	q.pending++
	if r != k.home {
		q.recordMove(r, e)
	}
	return r, e
}

func (q *queue) recordMove(r ref, e *entry) {
	if q.moved == nil {
		q.moved = make(map[timerID]ref)
	}
	q.moved[e.id&^movedFlag] = r
	q.movedPeak = max(q.movedPeak, len(q.moved))
	e.id |= movedFlag
}

// forget takes a timer out of the counts.
func (q *queue) forget(e *entry) {
	if e.id&repeatFlag == 0 {
		q.pending--
	}
	if e.id&movedFlag != 0 {
		delete(q.moved, e.id&^(movedFlag|staleFlag))
		q.shrinkMoved()
	}
}

// shrinkMoved replaces a large map that is nearly empty, since a Go map
// keeps the memory of its peak.
func (q *queue) shrinkMoved() {
	if q.movedPeak > chunkSize && len(q.moved) < q.movedPeak/64 {
		q.moved = maps.Collect(maps.All(q.moved))
		q.movedPeak = len(q.moved)
	}
}
