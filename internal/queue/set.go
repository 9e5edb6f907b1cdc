// Package queue runs the tasks of the partitions that a node owns.
//
// A task goes through these stages, in batches. Only a running handler has a goroutine to itself.
//
//  1. The watch gives a hint: the task's ID and due time. That is all the node keeps of most tasks.
//  2. Up to a second before it is due, the task is read, and becomes an active task.
//  3. When it is due and a worker is free, it is claimed by compare-and-swap.
//  4. Its handler runs, and its end is stored.
//
// A hint is only a reason to read a task, so a stale one does no harm. What each write stores
// is decided by package task.
//
// Each queue has one lock, which is never held during I/O or a handler. Set.mu is taken before it.
package queue

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/store"
)

// Config is what queues need besides their host.
type Config struct {
	// Admit asks for room in etcd, and returns a function to call once the write has landed.
	Admit func(context.Context, store.Work) (landed func(), _ error)
	// Followed reports whether a job has a follow-up.
	Followed func(job string) bool
}

// Set holds the queues in which a node owns a partition or still runs a task.
type Set struct {
	host   *host.Host
	config Config

	mu     sync.Mutex
	queues map[string]*queue
}

// NewSet returns an empty set.
func NewSet(h *host.Host, config Config) *Set {
	return &Set{host: h, config: config, queues: map[string]*queue{}}
}

// Open starts to follow a partition that the node has acquired. It claims nothing until Update.
func (s *Set) Open(id store.ShardID, session host.Session, token int64) *Partition {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queues[id.Job]
	if q == nil {
		q = &queue{set: s, host: s.host, name: id.Job, active: map[string]*activeTask{}}
		s.queues[id.Job] = q
	}
	return q.open(id.Index, session, token)
}

// removeIfUnused forgets a queue that has nothing left to do on this node.
func (s *Set) removeIfUnused(q *queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.unused() && s.queues[q.name] == q {
		delete(s.queues, q.name)
	}
}

// eachActive calls f for each active task, under its queue's lock.
func (s *Set) eachActive(f func(*activeTask)) {
	s.mu.Lock()
	queues := slices.Collect(maps.Values(s.queues))
	s.mu.Unlock()
	for _, q := range queues {
		q.mu.Lock()
		for _, t := range q.active {
			f(t)
		}
		q.mu.Unlock()
	}
}

// CheckPermit cancels running handlers, or asks them to yield, as the node's permit requires.
func (s *Set) CheckPermit() {
	draining := s.host.Permit().Phase >= host.Draining
	s.eachActive(func(t *activeTask) {
		if t.call == nil {
			return
		}
		t.call.CheckPermit()
		if draining {
			t.call.AskToYield()
		}
	})
}

// RunningIDs returns the Run.ID of each handler that has not returned.
func (s *Set) RunningIDs() (ids []string) {
	s.eachActive(func(t *activeTask) {
		if t.call != nil {
			ids = append(ids, t.call.Run.ID)
		}
	})
	return ids
}

// Claimed counts the tasks from the start of their claim until their end is stored.
func (s *Set) Claimed() (n int) {
	s.eachActive(func(t *activeTask) {
		if t.stage == working || t.stage == ending {
			n++
		}
	})
	return n
}
