package wheel

// To file a timer is to link it into its slot's list. That touches its two neighbours, which in a
// large wheel are cache misses. So a call only changes the timer's own entry, and marks it as
// unfiled. The lists are updated for a few dozen entries at a time, so that their cache misses
// overlap. A timer that is stopped before that is never filed at all.
const filingBatch = 64

// unfiled lists the entries that have staleFlag set.
type unfiled struct {
	refs [filingBatch]ref
	n    int
}

// markUnfiled records that an entry must be filed, and files the batch if it is full. It returns
// the time by which advance must be called for the entries that it filed.
func (q *queue) markUnfiled(r ref, e *entry) instant {
	if e.id&staleFlag != 0 {
		return never
	}
	e.id |= staleFlag
	q.unfiled.refs[q.unfiled.n] = r
	q.unfiled.n++
	if q.unfiled.n < filingBatch {
		return never
	}
	return q.file()
}

// file puts each unfiled entry where it belongs, and frees the stopped ones. It returns the time by
// which advance must be called for them.
func (q *queue) file() instant {
	l, next := &q.levels, never
	for _, r := range q.unfiled.refs[:q.unfiled.n] {
		e := l.at(r)
		if e.next != r {
			l.unlink(e)
		}
		e.id &^= staleFlag
		if e.id == 0 {
			l.free(r)
		} else {
			next = min(next, l.link(r, e))
		}
	}
	q.unfiled.n = 0
	return next
}
