package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/connectivity"
)

// activity is a kind of call, with the bounds of its deadline.
type activity struct {
	name        string
	least, most time.Duration
	// small calls are alike enough to teach the store how slow the link is.
	small bool
}

var (
	reading = activity{"read from etcd", 400 * time.Millisecond, 10 * time.Second, true}
	writing = activity{"write to etcd", 400 * time.Millisecond, 10 * time.Second, true}
	listing = activity{"list keys in etcd", 1500 * time.Millisecond, time.Minute, false}
)

// persist repeats a call until it succeeds or ctx ends.
//
// The first deadline is short, so that a frozen member costs little: the client
// sends the next try to another. It follows the link's usual speed and grows
// with each failure, so that a slow etcd is not buried in repeats.
func (s *Store) persist(ctx context.Context, a activity, call func(context.Context) error) error {
	timeout := min(max(a.least, 4*time.Duration(s.usual.Load())), a.most)
	pause := 5 * time.Millisecond
	var last error
	for first := time.Now(); ; timeout, pause = min(timeout*3/2, a.most), min(pause*2, 500*time.Millisecond) {
		start := time.Now()
		tryCtx, cancel := context.WithTimeout(ctx, timeout)
		err := call(tryCtx)
		cancel()
		if err == nil {
			if usual := s.usual.Load(); a.small {
				s.usual.Store(usual + (int64(time.Since(start))-usual)/8)
			}
			s.report(a.name, nil)
			return nil
		}
		if s.hopeless(err) {
			return fmt.Errorf("%s: %w", a.name, err)
		}
		if ctx.Err() == nil || last == nil {
			last = s.explain(err)
		}
		if ctx.Err() == nil && time.Since(first) >= a.least*2 {
			s.report(a.name, last)
			s.reconnect()
		}
		if !sleep(ctx, pause) {
			if !errors.Is(last, ctx.Err()) {
				last = fmt.Errorf("%w after %w", ctx.Err(), last)
			}
			return fmt.Errorf("%s: %w", a.name, last)
		}
	}
}

// hopeless reports whether to give up on an error. A node waits for an operator to
// mend anything, while a client has a caller to tell.
func (s *Store) hopeless(err error) bool {
	if s.client.Ctx().Err() != nil {
		return !s.patient
	}
	return !s.patient && slices.ContainsFunc([]error{
		rpctypes.ErrNoSpace, rpctypes.ErrPermissionDenied, rpctypes.ErrAuthFailed, rpctypes.ErrUserEmpty,
		rpctypes.ErrRequestTooLarge, rpctypes.ErrTooManyOps,
	}, func(final error) bool { return errors.Is(err, final) })
}

// explain adds the address to a bare timeout.
func (s *Store) explain(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer from %s: %w", strings.Join(s.client.Endpoints(), ", "), err)
	}
	return err
}

// reconnect cuts short gRPC's back-off, which grows to two minutes. A restarted
// etcd renews every lease, but only for one TTL.
//
// gRPC's call races with a change of endpoints, so it is made only while no member
// is reachable, when the client cannot be syncing them.
func (s *Store) reconnect() {
	if conn := s.client.ActiveConnection(); conn != nil && conn.GetState() != connectivity.Ready {
		conn.ResetConnectBackoff()
	}
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
