package registry

import (
	"context"
	"sync"
	"time"
)

const (
	// lanes is how many transactions a node may have in flight.
	lanes = 4

	// An unhurried write waits linger for company. While writes keep pouring in,
	// at least burst in each linger, they wait on up to maxLinger: encoding and
	// sending them now would take the CPU from runs that have yet to start. The
	// price is that a crash in that time repeats a run that had ended.
	linger    = 4 * time.Millisecond
	maxLinger = 60 * time.Millisecond
	burst     = 64
)

// write is a change on its way to etcd.
type write struct {
	// build is called on a lane, so that encoding stays off the caller's path.
	build  func() change
	change change
	// done gets the revision at which the change landed, or 0 and the index of
	// a guard that did not hold. Either answer is definite.
	done func(revision int64, broken int)
}

// writer is a session's group commit. Any lane may take any write, so a caller
// that needs an order waits for one write to be done before it submits the next.
type writer struct {
	ready queue[*write]

	mu sync.Mutex
	// held are unhurried writes; timer is running whenever there are some.
	held      []*write
	heldSince time.Time
	heldSeen  int
	timer     *time.Timer
}

func (w *writer) start(s *Session) {
	for i := range lanes {
		l := &lane{session: s, key: s.store.prefix + s.seqKey(i), batch: newBatch(s.store.prefix)}
		s.wg.Go(l.run)
	}
}

func (w *writer) submit(x *write, unhurried bool) {
	if !unhurried {
		w.ready.push(x)
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.held = append(w.held, x); len(w.held) == 1 {
		w.heldSince, w.heldSeen = time.Now(), 0
		w.timer = time.AfterFunc(linger, w.release)
	}
}

func (w *writer) release() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.held)-w.heldSeen >= burst && time.Since(w.heldSince) < maxLinger {
		w.heldSeen = len(w.held)
		w.timer.Reset(linger)
		return
	}
	w.ready.push(w.held...)
	w.held = nil
}

// apply submits changes, each atomic by itself, and waits for them all. It returns
// the revision of each, or 0 where a guard did not hold.
func (s *Session) apply(ctx context.Context, changes ...change) ([]int64, error) {
	type answer struct {
		index    int
		revision int64
	}
	answers := make(chan answer, len(changes))
	writes := make([]*write, len(changes))
	for i, c := range changes {
		writes[i] = &write{change: c, done: func(revision int64, _ int) { answers <- answer{i, revision} }}
	}
	s.writer.ready.push(writes...)

	revisions := make([]int64, len(changes))
	for range changes {
		select {
		case a := <-answers:
			revisions[a.index] = a.revision
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-s.ctx.Done():
			return nil, s.ctx.Err()
		}
	}
	return revisions, nil
}
