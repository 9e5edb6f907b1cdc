package store

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/quota"
)

// lanes is how many transactions a node may have in flight.
const lanes = 12

// write is a change on its way to etcd.
type write struct {
	// build is called on a lane, so that encoding stays off the caller's path.
	build  func(index int) change
	change change
	// space is what the change does to etcd's. The lane sets it.
	space quota.Writes
	// done gets the revision at which the change landed, or 0 and the index of
	// a guard that did not hold, or tooLarge. Every answer is definite.
	done func(index int, revision int64, broken int)
	// index lets many writes share their functions.
	index int
}

// startLanes starts the session's group commit. Any lane may take any write, so a
// caller that needs an order waits for one write to be done before it submits the next.
func (s *Session) startLanes() {
	for i := range lanes {
		l := &lane{session: s, key: s.store.prefix + s.seqKey(i), batch: newBatch(s.store.prefix)}
		s.wg.Go(l.run)
	}
}

// pending is one caller's changes on their way.
type pending struct {
	// revisions holds, once done is closed, where each landed, or 0 if a guard did not hold.
	revisions []int64
	// tooLarge is set likewise for each that etcd can never take.
	tooLarge []bool
	left     atomic.Int64
	done     chan struct{}
}

func (p *pending) settled() bool { return p.left.Load() == 0 }

// submit queues n changes, each atomic by itself. A lane builds each when its turn comes.
func (s *Session) submit(patience time.Duration, n int, build func(i int) change) *pending {
	p := &pending{revisions: make([]int64, n), tooLarge: make([]bool, n), done: make(chan struct{})}
	if p.left.Store(int64(n)); n == 0 {
		close(p.done)
		return p
	}
	block, writes := make([]write, n), make([]*write, n)
	done := func(i int, revision int64, broken int) {
		p.revisions[i], p.tooLarge[i] = revision, broken == tooLarge
		if p.left.Add(-1) == 0 {
			close(p.done)
		}
	}
	for i := range writes {
		block[i] = write{index: i, build: build, done: done}
		writes[i] = &block[i]
	}
	s.writes.push(patience, writes...)
	return p
}

// apply submits changes and waits for their revisions.
func (s *Session) apply(ctx context.Context, changes ...change) ([]int64, error) {
	p := s.submit(0, len(changes), func(i int) change { return changes[i] })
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
