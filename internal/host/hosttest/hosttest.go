// Package hosttest gives tests a host and a session that need no etcd, and work under testing/synctest.
package hosttest

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/clock"
	"github.com/rota/rota/internal/health"
	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/wheel"
)

// New returns a host that is serving, and has no session. It is told to stop when the test ends.
func New(t *testing.T) *host.Host {
	h := host.New(host.Config{
		Namespace: "test", Name: "node", Build: "v1", Runtime: &runtime{},
		Clock: clock.New(nil, time.Second), Log: zap.NewNop(), Warnings: health.NewList(zap.NewNop()),
	})
	h.Start(t.Context())
	return h
}

// runtime uses the standard library's timers, which follow a test's fake time.
type runtime struct {
	host.System
	timers sync.Map // of *wheel.Timer to *time.Timer
}

func (r *runtime) SetTimer(timer *wheel.Timer, deadline time.Time, f func()) {
	if set, ok := r.timers.LoadAndDelete(timer); ok {
		set.(*time.Timer).Stop()
	}
	if !deadline.IsZero() {
		r.timers.Store(timer, time.AfterFunc(time.Until(deadline), f))
	}
}

// Session has a lease that holds until it is told otherwise. Embed it, and add the reads and
// writes that the test needs.
type Session struct {
	host.Session
	// Lapsed makes the lease's guard fail.
	Lapsed atomic.Bool

	id  string
	ctx context.Context
}

// NewSession returns a session that lasts as long as the test.
func NewSession(t *testing.T, id string) *Session { return &Session{id: id, ctx: t.Context()} }

// ID implements host.Session.
func (s *Session) ID() string { return s.id }

// Context implements host.Session.
func (s *Session) Context() context.Context { return s.ctx }

// MayAcquire implements host.Session.
func (*Session) MayAcquire() bool { return true }

// Guard implements host.Session.
func (s *Session) Guard() (guard failover.Guard) {
	if s.Lapsed.Load() {
		return guard
	}
	return guard.Renewed(time.Now(), time.Minute)
}
