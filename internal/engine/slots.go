package engine

import (
	"container/list"
	"sync"
)

// slots enforces a job's MaxPerNode, first come first served.
type slots struct {
	mu      sync.Mutex
	used    int
	waiting list.List // of *shard
}

// ticket is a shard's standing with its job's slots.
type ticket struct {
	holds bool
	place *list.Element
}

func (sl *slots) holds(s *shard) bool {
	sl.mu.Lock()
	defer sl.mu.Unlock()
	return s.ticket.holds
}

// take reports whether s has a slot. If not, s is poked when it gets one.
func (sl *slots) take(s *shard, limit int) bool {
	sl.mu.Lock()
	defer sl.mu.Unlock()
	if !s.ticket.holds && s.ticket.place == nil {
		s.ticket.place = sl.waiting.PushBack(s)
	}
	sl.admit(limit, s)
	return s.ticket.holds
}

// give frees the slot of s, or its place in line.
func (sl *slots) give(s *shard, limit int) {
	sl.mu.Lock()
	defer sl.mu.Unlock()
	if s.ticket.place != nil {
		sl.waiting.Remove(s.ticket.place)
	}
	if s.ticket.holds {
		sl.used--
	}
	s.ticket = ticket{}
	sl.admit(limit, nil)
}

func (sl *slots) admit(limit int, caller *shard) {
	for sl.waiting.Len() > 0 && (sl.used < limit || limit == 0) {
		next := sl.waiting.Remove(sl.waiting.Front()).(*shard)
		next.ticket = ticket{holds: true}
		if sl.used++; next != caller {
			go next.poke(false) // The caller holds another shard's lock.
		}
	}
}
