package store

import (
	"context"
	"runtime"
	"sync"
	"time"
)

// gather is how long less than a batch waits for a busy worker before an idle one
// takes it. A transaction costs etcd as much as dozens of its operations do, so a
// few large ones beat many small ones.
const gather = 3 * time.Millisecond

// queue hands items to workers in batches, oldest first. It has no bound of its
// own: each shard, task or caller has at most one request in it.
type queue[T any] struct {
	limit int
	// wake holds a token when an idle worker should look.
	wake chan struct{}

	mu    sync.Mutex
	items []T
	// by is when the most pressing of the items should leave.
	by time.Time
	// busy counts the workers between take and done.
	busy int
}

func newQueue[T any](limit int) *queue[T] {
	return &queue[T]{limit: limit, wake: make(chan struct{}, 1)}
}

// push adds items that may wait so long for company.
func (q *queue[T]) push(patience time.Duration, items ...T) {
	by := time.Now().Add(patience)
	q.mu.Lock()
	defer q.mu.Unlock()
	before := len(q.items)
	if q.items = append(q.items, items...); before == 0 || by.Before(q.by) {
		q.by = by
		notify(q.wake)
	} else if before < q.limit && len(q.items) >= q.limit {
		notify(q.wake)
	}
}

// take tops up batch, and waits only while that is empty. It returns nil once ctx
// has ended; otherwise done must follow.
func (q *queue[T]) take(ctx context.Context, batch []T) []T {
	for ctx.Err() == nil {
		var later <-chan time.Time
		q.mu.Lock()
		switch wait := time.Until(q.by) + time.Duration(min(q.busy, 1))*gather; {
		case len(batch) > 0, len(q.items) >= q.limit, len(q.items) > 0 && wait <= 0:
			defer q.mu.Unlock()
			return q.fill(batch)
		case len(q.items) > 0:
			later = time.After(wait)
		}
		q.mu.Unlock()
		select {
		case <-ctx.Done():
		case <-q.wake:
		case <-later:
		}
	}
	return nil
}

func (q *queue[T]) fill(batch []T) []T {
	n := min(len(q.items), q.limit-len(batch))
	batch = append(batch, q.items[:n]...)
	clear(q.items[:n])
	if q.items = q.items[n:]; len(q.items) > 0 {
		notify(q.wake)
	} else {
		q.items = nil
	}
	q.busy++
	return batch
}

// done first lets the callers that were just answered come back with more, for as
// long as they keep coming. Otherwise the first to return would travel alone.
func (q *queue[T]) done() {
	for seen := -1; ; runtime.Gosched() {
		q.mu.Lock()
		n := len(q.items)
		if n <= seen || n >= q.limit {
			q.busy--
			q.mu.Unlock()
			return
		}
		seen = n
		q.mu.Unlock()
	}
}

// notify leaves a token in a channel of capacity one.
func notify(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
