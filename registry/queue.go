package registry

import (
	"context"
	"runtime"
	"sync"
	"time"
)

// busyWait is how long items that do not fill a batch wait for a busy worker before an
// idle one takes them. A transaction costs etcd as much as dozens of its operations do,
// so a few large ones are cheaper than many small ones.
const busyWait = 3 * time.Millisecond

// queue hands items to workers in batches, oldest first. It has no bound of its
// own: each shard, task or caller has at most one request in it.
type queue[T any] struct {
	limit int
	// wake holds a token when an idle worker should look.
	wake chan struct{}

	mu    sync.Mutex
	items []T
	// by is when the most urgent item should be taken.
	by time.Time
	// busy counts the workers between take and done.
	busy int
}

func newQueue[T any](limit int) *queue[T] {
	return &queue[T]{limit: limit, wake: make(chan struct{}, 1)}
}

// push adds items that may wait up to maxWait for others to share their batch.
func (q *queue[T]) push(maxWait time.Duration, items ...T) {
	by := time.Now().Add(maxWait)
	q.mu.Lock()
	defer q.mu.Unlock()
	before := len(q.items)
	q.items = append(q.items, items...)
	if before == 0 || by.Before(q.by) {
		q.by = by
		notify(q.wake)
	} else if before < q.limit && len(q.items) >= q.limit {
		notify(q.wake)
	}
}

// take calls each with as many items as fill the batch of a worker that has some already. It waits
// only if the worker has none. It reports false once ctx has ended; otherwise done must follow.
func (q *queue[T]) take(ctx context.Context, has int, each func(T)) bool {
	for ctx.Err() == nil {
		var later <-chan time.Time
		q.mu.Lock()
		switch wait := time.Until(q.by) + time.Duration(min(q.busy, 1))*busyWait; {
		case has > 0, len(q.items) >= q.limit, len(q.items) > 0 && wait <= 0:
			defer q.mu.Unlock()
			q.remove(min(len(q.items), q.limit-has), each)
			return true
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
	return false
}

func (q *queue[T]) remove(n int, each func(T)) {
	for _, item := range q.items[:n] {
		each(item)
	}
	clear(q.items[:n])
	q.items = q.items[n:]
	if len(q.items) > 0 {
		notify(q.wake)
	} else {
		q.items = nil
	}
	q.busy++
}

// done first lets the callers that were just answered come back with more, for as
// long as they keep coming. Otherwise the first to return would be sent alone.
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
