package shard

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/host"
)

// Attempts wait backlogWait in the backlog, and backlogWaitEach more for each one that comes, up to
// maxBacklogWait. The price is that a crash in that time repeats a run that had ended.
const (
	backlogWait     = 3 * time.Millisecond
	backlogWaitEach = 10 * time.Microsecond
	maxBacklogWait  = 250 * time.Millisecond
)

// backlog puts off setting an attempt's timer and recording its end, until the runs that were
// due with it have started. Their records then also share transactions.
//
// It takes no lock. A timer's callback that waits for one makes the wheel start another, which
// waits too, and a burst of thousands of runs would spend its time there.
type backlog struct {
	runtime host.Runtime
	newest  atomic.Pointer[attempt]
	size    atomic.Int64
	// served means that a goroutine is at work on the backlog.
	served atomic.Bool
}

func (b *backlog) push(a *attempt) {
	b.size.Add(1)
	for pushed := false; !pushed; {
		older := b.newest.Load()
		a.older = older
		pushed = b.newest.CompareAndSwap(older, a)
	}
	if !b.served.Load() && !b.served.Swap(true) {
		b.runtime.Go(b.serve)
	}
}

func (b *backlog) serve() {
	for more := true; more; {
		for began, wait := time.Now(), backlogWait; wait > 0; {
			b.runtime.Sleep(context.Background(), max(wait, time.Millisecond))
			wait = min(backlogWait+time.Duration(b.size.Load())*backlogWaitEach, maxBacklogWait) - time.Since(began)
		}
		b.size.Store(0)
		for a := b.newest.Swap(nil); a != nil; {
			older := a.older
			a.older = nil // Once it has left, it may be pushed again.
			a.leaveBacklog()
			a = older
		}
		b.served.Store(false)
		more = b.newest.Load() != nil && !b.served.Swap(true)
	}
}
