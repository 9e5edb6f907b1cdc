package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/connectivity"
)

// activity is a kind of call.
type activity struct {
	name string
	// hedge is the least wait for an answer before another try is sent.
	hedge time.Duration
	// small calls are alike enough to teach the store how slow the link is.
	small bool
}

// Writing is the activity that a Reporter hears of when writes fail.
const Writing = "write to etcd"

var (
	reading = activity{"read from etcd", 100 * time.Millisecond, true}
	writing = activity{Writing, 100 * time.Millisecond, true}
	listing = activity{"list keys in etcd", time.Second, false}
)

const (
	// tryTimeout ends a try, which could otherwise wait for ever on a frozen member.
	tryTimeout = 30 * time.Second
	// maxHedge is the longest wait between tries, unless the link is slower.
	maxHedge = 3 * time.Second
	// complainAfter is how long a call goes unanswered before it is reported.
	complainAfter = time.Second
)

// persist repeats a call until it succeeds or ctx ends. The call must be safe to
// repeat, also beside itself.
//
// When a try goes unanswered for longer than is usual, another is sent, which the
// client gives to the next member, and the first answer wins. So a frozen member
// costs little, and a slow one loses nothing that it has done. The wait grows with
// each try, so that a slow etcd is not buried in them.
func persist[T any](ctx context.Context, s *Store, a activity, call func(context.Context) (T, error)) (zero T, _ error) {
	type answer struct {
		value T
		err   error
	}
	var tries sync.WaitGroup
	defer tries.Wait()
	over, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan answer)
	try := func() {
		ctx, cancel := context.WithTimeout(over, tryTimeout)
		defer cancel()
		began := time.Now()
		value, err := call(ctx)
		if usual := s.usual.Load(); err == nil && a.small {
			s.usual.Store(usual + (int64(min(time.Since(began), maxHedge))-usual)/8)
		}
		select {
		case answers <- answer{value, err}:
		case <-over.Done():
		}
	}

	began, last, refusals := time.Now(), context.DeadlineExceeded, 0
	hedge, pause := max(a.hedge, 4*time.Duration(s.usual.Load())), 5*time.Millisecond
	next := time.NewTimer(hedge)
	defer next.Stop()
	for tries.Go(try); ; {
		select {
		case got := <-answers:
			switch {
			case got.err == nil:
				s.report(a.name, nil)
				return got.value, nil
			case a == writing && isTooLarge(got.err):
				return zero, fmt.Errorf("%w: %w", ErrTooLarge, got.err)
			case s.hopeless(got.err):
				return zero, fmt.Errorf("%s: %w", a.name, got.err)
			case ctx.Err() == nil:
				last = got.err
			}
			if FromLearner(got.err) {
				refusals++
			}
			next.Reset(pause)
			pause = min(2*pause, 500*time.Millisecond)
		case <-next.C:
			if time.Since(began) >= max(complainAfter, 2*a.hedge) {
				s.report(a.name, s.explain(last))
				s.reconnect(last)
			}
			tries.Go(try)
			// A try that needs a new login makes two calls, so the login can meet a learner
			// every time. A second try beside it changes the order.
			if refusals > 1 {
				refusals = 0
				tries.Go(try)
			}
			hedge = max(hedge, min(hedge*3/2, maxHedge))
			next.Reset(hedge)
		case <-ctx.Done():
			s.report(a.name, nil) // Nobody is trying any more, so nothing would clear it.
			if last = s.explain(last); !errors.Is(last, ctx.Err()) {
				last = fmt.Errorf("%w after %w", ctx.Err(), last)
			}
			return zero, fmt.Errorf("%s: %w", a.name, last)
		}
	}
}

// hopeless reports whether to give up on an error. A node waits for an operator to
// fix anything but a request that is too large, while a client has a caller to tell.
func (s *Store) hopeless(err error) bool {
	if isTooLarge(err) {
		return true
	}
	if s.patient {
		return false
	}
	return s.client.Ctx().Err() != nil || slices.ContainsFunc([]error{
		rpctypes.ErrNoSpace, rpctypes.ErrPermissionDenied, rpctypes.ErrAuthFailed, rpctypes.ErrUserEmpty,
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
// is reachable, when the client cannot be syncing them. A learner does not count as a member:
// last is the latest error of a call that has long been failing, or nil.
func (s *Store) reconnect(last error) {
	if conn := s.client.ActiveConnection(); conn != nil && (conn.GetState() != connectivity.Ready || FromLearner(last)) {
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
