package shard

import (
	"container/list"
	"sync"
)

// slots enforces a job's MaxPerNode, first come first served.
type slots struct {
	mu      sync.Mutex
	used    int
	waiting list.List // of *schedule
}

// ticket says whether a shard has a slot, or waits for one.
type ticket struct {
	holds   bool
	waiting *list.Element
}

func (sl *slots) holds(w *schedule) bool {
	sl.mu.Lock()
	defer sl.mu.Unlock()
	return w.ticket.holds
}

// take reports whether w has a slot. If not, its shard is stepped when it gets one.
func (sl *slots) take(w *schedule, limit int) bool {
	sl.mu.Lock()
	defer sl.mu.Unlock()
	if w.ticket == (ticket{}) {
		w.ticket.waiting = sl.waiting.PushBack(w)
	}
	sl.handOut(limit, w)
	return w.ticket.holds
}

// free gives up the slot of w, or its place in line.
func (sl *slots) free(w *schedule, limit int) {
	sl.mu.Lock()
	defer sl.mu.Unlock()
	if w.ticket.waiting != nil {
		sl.waiting.Remove(w.ticket.waiting)
	}
	if w.ticket.holds {
		sl.used--
	}
	w.ticket = ticket{}
	sl.handOut(limit, nil)
}

func (sl *slots) handOut(limit int, caller *schedule) {
	for sl.waiting.Len() > 0 && (sl.used < limit || limit == 0) {
		next := sl.waiting.Remove(sl.waiting.Front()).(*schedule)
		next.ticket = ticket{holds: true}
		sl.used++
		if next != caller {
			next.shard.set.host.Go(next.AskAgain) // The caller holds another shard's lock.
		}
	}
}
