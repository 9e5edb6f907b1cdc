package registry

import (
	"context"
	"slices"
	"sync/atomic"
	"time"
)

// Write is a change on its way to etcd. Its methods run on a lane, and must not block.
type Write interface {
	// Build is called once, when the write's turn comes. So encoding stays off the caller's path.
	Build() Change
	// Done is called once, unless the session ends first.
	Done(Result)
}

// Result is the definite answer to a write.
type Result struct {
	// Revision is where the change landed, or 0 if it never will.
	Revision int64
	// If it never will, either it is TooLarge, or Failed is the index of a condition that did not hold.
	Failed   int
	TooLarge bool
}

// Submit queues a write. Any lane may take any write, so they have no order.
func (s *Session) Submit(w Write) { s.writes.push(0, w) }

// NewWrite returns a Write of a change that is built already.
func NewWrite(c Change, done func(Result)) Write { return &builtWrite{c, done} }

type builtWrite struct {
	change Change
	done   func(Result)
}

func (w *builtWrite) Build() Change { return w.change }
func (w *builtWrite) Done(r Result) { w.done(r) }

// Results are the answers to several changes, by index.
type Results struct {
	// Revisions holds where each landed, or 0 if it never will.
	Revisions []int64
	TooLarge  []bool
}

// AnyTooLarge reports whether etcd can never take one of the changes.
func (r Results) AnyTooLarge() bool { return slices.Contains(r.TooLarge, true) }

// writeGroup is one caller's changes on their way. Results is complete once done is closed.
type writeGroup struct {
	Results
	build func(i int) Change
	left  atomic.Int64
	done  chan struct{}
}

func (g *writeGroup) finished() bool { return g.left.Load() == 0 }

type groupWrite struct {
	group *writeGroup
	index int
}

func (w *groupWrite) Build() Change { return w.group.build(w.index) }

func (w *groupWrite) Done(r Result) {
	g := w.group
	g.Revisions[w.index], g.TooLarge[w.index] = r.Revision, r.TooLarge
	if g.left.Add(-1) == 0 {
		close(g.done)
	}
}

func (s *Session) submitGroup(maxWait time.Duration, n int, build func(i int) Change) *writeGroup {
	g := &writeGroup{Results: Results{make([]int64, n), make([]bool, n)}, build: build, done: make(chan struct{})}
	g.left.Store(int64(n))
	if n == 0 {
		close(g.done)
		return g
	}
	block, writes := make([]groupWrite, n), make([]Write, n)
	for i := range writes {
		block[i] = groupWrite{g, i}
		writes[i] = &block[i]
	}
	s.writes.push(maxWait, writes...)
	return g
}

// ApplyEach makes n changes, each atomic by itself, and waits for the answers. They may wait up
// to maxWait to share a transaction with others. After an error, any of them may still land.
func (s *Session) ApplyEach(ctx context.Context, maxWait time.Duration, n int, build func(i int) Change) (Results, error) {
	g := s.submitGroup(maxWait, n, build)
	if err := s.Wait(ctx, g.done); err != nil {
		return Results{}, err
	}
	return g.Results, nil
}

// Apply makes one change, and returns its revision, or 0 if it never will land.
func (s *Session) Apply(ctx context.Context, c Change) (int64, error) {
	results, err := s.ApplyEach(ctx, 0, 1, func(int) Change { return c })
	if err != nil {
		return 0, err
	}
	return results.Revisions[0], nil
}

// WriteOnce makes one try of at most a second, outside the lanes and with no condition. It is
// for a write that is wrong if it is repeated, or whose caller must not wait for etcd.
func (s *Session) WriteOnce(ctx context.Context, o Op) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return s.conn.writeOnce(ctx, o, s.lease())
}

// Wait returns nil once done is closed, or an error if ctx or the session ends first.
func (s *Session) Wait(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return s.conn.DescribeTimeout(context.Cause(ctx))
	case <-s.ctx.Done():
		return context.Cause(s.ctx)
	}
}
