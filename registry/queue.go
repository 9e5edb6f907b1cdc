package registry

import (
	"context"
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
	// since is when items last began to fill.
	since time.Time
	// busy counts the workers between take and done.
	busy int
}

func newQueue[T any](limit int) *queue[T] {
	return &queue[T]{limit: limit, wake: make(chan struct{}, 1)}
}

func (q *queue[T]) push(items ...T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	before := len(q.items)
	if q.items = append(q.items, items...); before == 0 {
		q.since = time.Now()
	}
	if before == 0 || before < q.limit && len(q.items) >= q.limit {
		notify(q.wake)
	}
}

// take tops up batch, and waits only while that is empty. It returns nil once ctx
// has ended; otherwise done must follow.
func (q *queue[T]) take(ctx context.Context, batch []T) []T {
	for ctx.Err() == nil {
		var later <-chan time.Time
		q.mu.Lock()
		switch wait := gather - time.Since(q.since); {
		case len(batch) > 0, len(q.items) >= q.limit, len(q.items) > 0 && (q.busy == 0 || wait <= 0):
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

func (q *queue[T]) done() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.busy--
}

// notify leaves a token in a channel of capacity one.
func notify(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
