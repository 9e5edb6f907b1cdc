package registry

import (
	"context"
	"sync"
)

// queue hands items to workers in batches, oldest first. It has no bound of its
// own: each shard has at most one item in it.
type queue[T any] struct {
	mu    sync.Mutex
	items []T
	// wake holds a token whenever items may be waiting and no worker is on its way.
	wake chan struct{}
}

func (q *queue[T]) push(items ...T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.items = append(q.items, items...)
	notify(q.waker())
}

func (q *queue[T]) waker() chan struct{} {
	if q.wake == nil {
		q.wake = make(chan struct{}, 1)
	}
	return q.wake
}

// take tops up batch to at most limit items. It waits only while batch is empty,
// and returns nothing once ctx has ended.
func (q *queue[T]) take(ctx context.Context, batch []T, limit int) []T {
	for ctx.Err() == nil {
		q.mu.Lock()
		n := min(len(q.items), max(0, limit-len(batch)))
		batch = append(batch, q.items[:n]...)
		clear(q.items[:n])
		wake := q.waker()
		if q.items = q.items[n:]; len(q.items) > 0 {
			notify(wake)
		} else {
			q.items = nil
		}
		q.mu.Unlock()
		if len(batch) > 0 {
			return batch
		}
		select {
		case <-ctx.Done():
		case <-wake:
		}
	}
	return nil
}

// notify leaves a token in a channel of capacity one.
func notify(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
