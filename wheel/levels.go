package wheel

import (
	"math/bits"
	"time"
)

const (
	slotsPerLevel = 64
	levelShift    = 5  // a slot is 1<<levelShift times as wide as one a level down
	numLevels     = 11 // enough to reach never at minTick
	numSlots      = numLevels * slotsPerLevel
)

// levels is the timing wheel's data structure. It reads no clock and takes no lock.
//
// The slots of a level are numbered from the clock's origin: tick t is in slot
// t>>(level*levelShift). A slot's place in its ring is its number modulo 64.
type levels struct {
	slab // entries below numSlots are list heads, level by level
	tick instant

	// cursor is a tick no later than the present, nor than the start of any
	// occupied slot. Each ring holds the 64 slots from the cursor's onwards.
	cursor uint64
	// horizon is where level 0 ends.
	horizon instant

	// occupied has a bit set for exactly the slots that hold a timer.
	occupied [numLevels]uint64

	// latest is the last deadline filed in each occupied slot of level 0. The
	// slot fires then, which is never early and needs no rounding up to a tick.
	latest [slotsPerLevel]instant
}

func newLevels(tick time.Duration) levels {
	l := levels{tick: instant(tick), horizon: never}
	for range numSlots {
		r, head := l.alloc()
		head.prev, head.next = r, r
	}
	return l
}

// link files an entry by its deadline and returns when its slot will be ready.
func (l *levels) link(r ref, e *entry) instant {
	level, slot, cursor := 0, max(uint64(e.when/l.tick), l.cursor), l.cursor
	for slot-cursor >= slotsPerLevel {
		level++
		slot >>= levelShift
		cursor >>= levelShift
	}

	place := slot % slotsPerLevel
	if level == 0 && (l.occupied[0]&(1<<place) == 0 || e.when > l.latest[place]) {
		l.latest[place] = e.when
	}
	l.occupied[level] |= 1 << place

	h := headOf(level, slot)
	head := l.at(h)
	e.prev, e.next = head.prev, h
	l.at(head.prev).next = r
	head.prev = r
	return l.readyAt(level, slot)
}

func (l *levels) unlink(e *entry) {
	l.at(e.prev).next = e.next
	l.at(e.next).prev = e.prev
	if e.prev == e.next { // only the head is left
		l.occupied[e.prev/slotsPerLevel] &^= 1 << (e.prev % slotsPerLevel)
	}
}

// advance fires or cascades at most budget timers, unlinking each one that is due and passing it to
// fire. It returns when there will be more to do, which is no later than now if the budget ran out.
func (l *levels) advance(now instant, budget int, fire func(ref, *entry)) instant {
	for {
		l.moveCursor(now)
		level, slot, at := l.nextSlot(now)
		if at > now || budget == 0 {
			return at
		}
		h := headOf(level, slot)
		for head := l.at(h); head.next != h && budget > 0; budget-- {
			// Working from both ends lets two cache misses overlap.
			r := head.next
			if budget%2 == 1 {
				r = head.prev
			}
			e := l.at(r)
			l.unlink(e)
			if level == 0 {
				fire(r, e)
			} else {
				l.link(r, e)
			}
		}
	}
}

// moveCursor brings the cursor as close to now as the occupied slots allow.
func (l *levels) moveCursor(now instant) {
	cursor := uint64(now / l.tick)
	for level := range numLevels {
		if slot, ok := l.firstSlot(level); ok {
			cursor = min(cursor, slot<<(level*levelShift))
		}
	}
	l.cursor = cursor
	l.horizon = instant(min(cursor+slotsPerLevel, uint64(never/l.tick))) * l.tick
}

// nextSlot returns the lowest slot that can be emptied now, as that is the
// most urgent. If there is none, only at is set, to when there will be one.
func (l *levels) nextSlot(now instant) (level int, slot uint64, at instant) {
	at = never
	for level := range numLevels {
		slot, ok := l.firstSlot(level)
		if !ok {
			continue
		}
		// When the cursor lags behind now, the ring below may not have room yet.
		// The slot that holds the cursor back is then ready, on another level.
		fits := level == 0 || slot-1 <= l.cursor>>(level*levelShift)
		ready := l.readyAt(level, slot)
		if ready <= now && fits {
			return level, slot, ready
		}
		at = min(at, ready)
	}
	return 0, 0, at
}

// firstSlot returns the number of a level's earliest occupied slot.
func (l *levels) firstSlot(level int) (slot uint64, ok bool) {
	from := l.cursor >> (level * levelShift)
	ahead := bits.RotateLeft64(l.occupied[level], -int(from%slotsPerLevel))
	return from + uint64(bits.TrailingZeros64(ahead)), ahead != 0
}

// readyAt returns when an occupied slot fires or, above level 0, cascades.
func (l *levels) readyAt(level int, slot uint64) instant {
	if level == 0 {
		return l.latest[slot%slotsPerLevel]
	}
	return instant((slot-1)<<(level*levelShift)) * l.tick
}

func headOf(level int, slot uint64) ref {
	return ref(level*slotsPerLevel) + ref(slot%slotsPerLevel)
}
