// Package relay calls users' hooks and loggers on goroutines of their own, so that they cannot delay a
// run.
package relay

import (
	"sync"
	"sync/atomic"
	"time"
)

// Relay passes items to a function in order, on a goroutine that exists only
// while there are some. Send never blocks: past the limit, items are dropped.
type Relay[T any] struct {
	deliver func(T)
	limit   int
	dropped atomic.Int64

	mu    sync.Mutex
	items []T
	// idle is closed when the goroutine ends, and nil while there is none.
	idle chan struct{}
}

// New returns a relay that holds up to limit items besides those being delivered.
func New[T any](limit int, deliver func(T)) *Relay[T] {
	return &Relay[T]{deliver: deliver, limit: limit}
}

// Send queues an item.
func (r *Relay[T]) Send(item T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.items) >= r.limit {
		r.dropped.Add(1)
		return
	}
	r.items = append(r.items, item)
	if r.idle == nil {
		r.idle = make(chan struct{})
		go r.run()
	}
}

func (r *Relay[T]) run() {
	for {
		r.mu.Lock()
		items := r.items
		r.items = nil
		if len(items) == 0 {
			close(r.idle)
			r.idle = nil
			r.mu.Unlock()
			return
		}
		r.mu.Unlock()
		for _, item := range items {
			r.deliver(item)
		}
	}
}

// Dropped counts the items that found the relay full.
func (r *Relay[T]) Dropped() int64 { return r.dropped.Load() }

// Flush waits until all is delivered, or the timeout has passed.
func (r *Relay[T]) Flush(timeout time.Duration) {
	r.mu.Lock()
	idle := r.idle
	r.mu.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-time.After(timeout):
		}
	}
}
