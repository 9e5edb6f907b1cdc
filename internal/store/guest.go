package store

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	// guestTTL outlasts the outages that a caller would wait through.
	guestTTL = 30 * time.Second
	// guestIdle is how long a guest keeps a session that nobody uses.
	guestIdle = 2 * time.Second
)

// Guest gives a program that is not a node the same group commit, so concurrent
// callers share transactions. It needs the sequence keys too: a submission sent
// twice could otherwise bring back a task that has since run or been cancelled.
//
// It holds a lease and goroutines only while in use, and so needs no Close.
type Guest struct {
	store *Store
	// opening is held to open a session, which takes I/O.
	opening chan struct{}
	// rewrites admits the writes that replace what is stored.
	rewrites Admission

	mu      sync.Mutex
	session *Session
	users   int
	used    time.Time
	// abandoned are the calls whose writes may yet land although their caller has
	// left. Later calls wait for them, so that writes land in the order of calls.
	abandoned []*pending
}

// NewGuest returns a guest that has not yet touched etcd.
func (s *Store) NewGuest() *Guest { return &Guest{store: s, opening: make(chan struct{}, 1)} }

// LoadTasks reads tasks.
func (g *Guest) LoadTasks(ctx context.Context, ids []TaskID) ([]StoredTask, error) {
	session, err := g.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer g.leave()
	return session.LoadTasks(ctx, ids...)
}

// StoreTasks applies writes, each by itself, and returns the revision of each, or
// 0 where it was refused. After an error, any of them may have landed.
func (g *Guest) StoreTasks(ctx context.Context, writes []TaskWrite) ([]int64, error) {
	return g.applyRewrites(ctx, len(writes), func(i int) rewrite { return writes[i].rewrite(g.store) },
		func(i int) change { return writes[i].change() })
}

// Apply is Store.Apply for an edit that its guards do not keep from landing twice.
func (g *Guest) Apply(ctx context.Context, e Edit) (applied bool, _ error) {
	revisions, err := g.ApplyEach(ctx, []Edit{e})
	return err == nil && revisions[0] != 0, err
}

// ApplyEach makes edits, each by itself, and returns the revision of each, or 0 where it
// was refused.
func (g *Guest) ApplyEach(ctx context.Context, edits []Edit) ([]int64, error) {
	return g.applyRewrites(ctx, len(edits), func(i int) rewrite { return edits[i].rewrite(g.store) },
		func(i int) change { return edits[i].change })
}

func (g *Guest) apply(ctx context.Context, n int, build func(i int) change) ([]int64, error) {
	session, err := g.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer g.leave()
	p := session.submit(0, n, func(i int) change {
		if ctx.Err() != nil {
			return change{}
		}
		return build(i)
	})
	if err = session.wait(ctx, p.done); err == nil {
		err = ctx.Err() // Some may have been left out.
	}
	if err != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.session == session { // Otherwise its lease has been revoked.
			g.abandoned = append(g.abandoned, p)
		}
		return nil, fmt.Errorf("the write may or may not have been stored: %w", err)
	}
	if slices.Contains(p.tooLarge, true) {
		return nil, ErrTooLarge
	}
	return p.revisions, nil
}

func (g *Guest) enter(ctx context.Context) (*Session, error) {
	for {
		g.mu.Lock()
		session := g.session
		g.abandoned = slices.DeleteFunc(g.abandoned, (*pending).settled)
		var first *pending
		if len(g.abandoned) > 0 {
			first = g.abandoned[0]
		}
		open := session != nil && session.ctx.Err() == nil
		if open && first == nil {
			g.users++
			g.mu.Unlock()
			return session, nil
		}
		g.mu.Unlock()

		if open {
			_ = session.wait(ctx, first.done)
		} else if err := g.open(ctx, session); err != nil {
			return nil, err
		}
		if ctx.Err() != nil {
			return nil, g.store.explain(context.Cause(ctx))
		}
	}
}

func (g *Guest) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.users, g.used = g.users-1, time.Now()
}

// open replaces a session that has ended, unless another caller has.
func (g *Guest) open(ctx context.Context, ended *Session) error {
	select {
	case g.opening <- struct{}{}:
		defer func() { <-g.opening }()
	case <-ctx.Done():
		return nil
	}
	g.mu.Lock()
	current := g.session
	g.mu.Unlock()
	if current != ended {
		return nil
	}
	if ended != nil {
		// With its sequence keys gone, nothing that it sent can land.
		if err := ended.revoke(ctx); err != nil {
			return err
		}
	}
	session, err := g.store.Join(ctx, SessionConfig{
		TTL: guestTTL, Working: func() bool { return true }, Lapsed: (*Session).End, guest: true,
	})
	if err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.session, g.used, g.abandoned = session, time.Now(), nil
	go g.retire(session)
	return nil
}

// retire ends a session once it is idle, or its etcd client is closed.
func (g *Guest) retire(session *Session) {
	defer context.AfterFunc(g.store.client.Ctx(), session.End)()
	for sleep(session.ctx, guestIdle/2) {
		g.mu.Lock()
		if g.users == 0 && time.Since(g.used) > guestIdle {
			session.End()
		}
		g.mu.Unlock()
	}
	session.Close()
	if g.store.client.Ctx().Err() == nil {
		session.Revoke()
	}
}
