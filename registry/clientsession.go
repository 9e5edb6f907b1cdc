package registry

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	// clientTTL outlasts the outages that a caller would wait through.
	clientTTL = 30 * time.Second
	// ClientIdle is how long a ClientSession keeps a lease that nobody uses.
	ClientIdle = 2 * time.Second
)

// ClientSession gives a program that is not a node the same group commit, so concurrent
// callers share transactions. Such a program needs the sequence keys too: a submission sent
// twice could otherwise bring back a task that has since run or been cancelled.
//
// It holds a lease and goroutines only while in use, and so needs no Close.
type ClientSession struct {
	conn   *Conn
	config SessionConfig
	// opening is held to open a session, which takes I/O.
	opening chan struct{}

	mu      sync.Mutex
	session *Session
	users   int
	used    time.Time
	// abandoned are the calls whose writes may yet land although their caller has
	// left. Later calls wait for them, so that writes land in the order of calls.
	abandoned []*writeGroup
}

// NewClientSession does no I/O. The precondition is that of SessionConfig, for each lease that it takes.
func (c *Conn) NewClientSession(precondition func(context.Context) (Change, error), meter Meter) *ClientSession {
	hooks := func(s *Session) Hooks {
		// The caller is told of a write that is too large.
		return Hooks{Meter: meter, Working: func() bool { return true }, Lapsed: s.End, TooLarge: func(*Change, int, int) {}}
	}
	return &ClientSession{conn: c, config: SessionConfig{TTL: clientTTL, Precondition: precondition, Hooks: hooks}, opening: make(chan struct{}, 1)}
}

// Load reads keys, once the writes of earlier calls have landed or never will.
func (c *ClientSession) Load(ctx context.Context, keys []string) ([]Entry, error) {
	session, err := c.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer c.leave()
	return session.Load(ctx, keys)
}

// ApplyEach makes n changes, each atomic by itself, and returns the revision of each, or 0 where
// a condition did not hold. After an error, ErrTooLarge included, any of them may have landed.
func (c *ClientSession) ApplyEach(ctx context.Context, n int, build func(i int) Change) ([]int64, error) {
	session, err := c.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer c.leave()
	group := session.submitGroup(0, n, func(i int) Change {
		if ctx.Err() != nil {
			return Change{}
		}
		return build(i)
	})
	err = session.Wait(ctx, group.done)
	if err == nil {
		err = ctx.Err() // Some may have been left out.
	}
	if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.session == session { // Otherwise its lease has been revoked.
			c.abandoned = append(c.abandoned, group)
		}
		return nil, fmt.Errorf("the write may or may not have been stored: %w", err)
	}
	if group.AnyTooLarge() {
		return nil, ErrTooLarge
	}
	return group.Revisions, nil
}

// enter returns an open session with no abandoned writes. If it succeeds, leave must follow.
func (c *ClientSession) enter(ctx context.Context) (*Session, error) {
	for {
		c.mu.Lock()
		session := c.session
		c.abandoned = slices.DeleteFunc(c.abandoned, (*writeGroup).finished)
		var first *writeGroup
		if len(c.abandoned) > 0 {
			first = c.abandoned[0]
		}
		open := session != nil && session.ctx.Err() == nil
		if open && first == nil {
			c.users++
			c.mu.Unlock()
			return session, nil
		}
		c.mu.Unlock()

		if open {
			_ = session.Wait(ctx, first.done)
		} else if err := c.open(ctx, session); err != nil {
			return nil, err
		}
		if ctx.Err() != nil {
			return nil, c.conn.DescribeTimeout(context.Cause(ctx))
		}
	}
}

func (c *ClientSession) leave() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.users, c.used = c.users-1, time.Now()
}

// open replaces a session that has ended, unless another caller has done so.
func (c *ClientSession) open(ctx context.Context, ended *Session) error {
	select {
	case c.opening <- struct{}{}:
		defer func() { <-c.opening }()
	case <-ctx.Done():
		return nil
	}
	c.mu.Lock()
	current := c.session
	c.mu.Unlock()
	if current != ended {
		return nil
	}
	if ended != nil {
		// With its sequence keys gone, nothing that it sent can land.
		if err := ended.revoke(ctx); err != nil {
			return err
		}
	}
	session, err := c.conn.Join(ctx, c.config)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.session, c.used, c.abandoned = session, time.Now(), nil
	go c.closeWhenIdle(session) // Nobody waits for it, as there is no Close.
	return nil
}

// closeWhenIdle ends a session once it is idle, or its etcd client is closed.
func (c *ClientSession) closeWhenIdle(session *Session) {
	defer context.AfterFunc(c.conn.client.Ctx(), session.End)()
	for sleep(session.ctx, ClientIdle/2) {
		c.mu.Lock()
		if c.users == 0 && time.Since(c.used) > ClientIdle {
			session.End()
		}
		c.mu.Unlock()
	}
	session.Close()
	if c.conn.client.Ctx().Err() == nil {
		session.Revoke()
	}
}
