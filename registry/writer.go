package registry

import (
	"context"
	"sync"
	"sync/atomic"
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

// pending is one caller's changes on their way.
type pending struct {
	// revisions holds, once done is closed, where each landed, or 0 if a guard did not hold.
	revisions []int64
	left      atomic.Int64
	done      chan struct{}
}

func (p *pending) settled() bool { return p.left.Load() == 0 }

// submit queues n changes, each atomic by itself. A lane builds each when its turn comes.
func (s *Session) submit(n int, build func(i int) change) *pending {
	p := &pending{revisions: make([]int64, n), done: make(chan struct{})}
	if p.left.Store(int64(n)); n == 0 {
		close(p.done)
		return p
	}
	writes := make([]*write, n)
	for i := range writes {
		writes[i] = &write{
			build: func() change { return build(i) },
			done: func(revision int64, _ int) {
				if p.revisions[i] = revision; p.left.Add(-1) == 0 {
					close(p.done)
				}
			},
		}
	}
	s.writer.ready.push(writes...)
	return p
}

// apply submits changes and waits for their revisions.
func (s *Session) apply(ctx context.Context, changes ...change) ([]int64, error) {
	p := s.submit(len(changes), func(i int) change { return changes[i] })
	if err := s.wait(ctx, p.done); err != nil {
		return nil, err
	}
	return p.revisions, nil
}

// wait returns nil once done is closed, or why it never will be.
func (s *Session) wait(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return s.store.explain(context.Cause(ctx))
	case <-s.ctx.Done():
		return context.Cause(s.ctx)
	}
}
