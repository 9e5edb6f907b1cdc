package registry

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

	"github.com/rota/rota/internal/errkind"
)

// activity is a kind of call.
type activity struct {
	name string
	// hedge is the least wait for an answer before another try is sent.
	hedge time.Duration
	// small calls take about the same time, so they measure the latency.
	small bool
}

// Writing is the activity that a Reporter is told of when writes fail.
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
	// reportAfter is how long a call goes unanswered before it is reported.
	reportAfter = time.Second
)

// RetryRead repeats a read that makes one try, in the way that the Conn repeats its own calls.
func (c *Conn) RetryRead[T any](ctx context.Context, read func(context.Context) (T, error)) (T, error) {
	return c.retry(ctx, reading, read)
}

// retry repeats a call until it succeeds or ctx ends. The call must be safe to repeat,
// also while an earlier try is still running.
//
// When a try goes unanswered for longer than usual, another is sent, which the client
// gives to the next member, and the first answer wins. So a frozen member costs little,
// and the work of a slow one is not lost. The wait grows with each try, so that the
// tries do not overload a slow etcd.
func (c *Conn) retry[T any](ctx context.Context, a activity, call func(context.Context) (T, error)) (zero T, _ error) {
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
		if average := c.latency.Load(); err == nil && a.small {
			c.latency.Store(average + (int64(min(time.Since(began), maxHedge))-average)/8)
		}
		select {
		case answers <- answer{value, err}:
		case <-over.Done():
		}
	}

	began, last, refusals := time.Now(), context.DeadlineExceeded, 0
	hedge, pause := max(a.hedge, 4*time.Duration(c.latency.Load())), 5*time.Millisecond
	next := time.NewTimer(hedge)
	defer next.Stop()
	for tries.Go(try); ; {
		select {
		case got := <-answers:
			switch {
			case got.err == nil:
				c.report(a.name, nil)
				return got.value, nil
			case a == writing && isTooLarge(got.err):
				return zero, fmt.Errorf("%w: %w", ErrTooLarge, got.err)
			case c.isFinal(got.err):
				return zero, unavailable(fmt.Errorf("%s: %w", a.name, got.err))
			case ctx.Err() == nil:
				last = got.err
			}
			if FromLearner(got.err) {
				refusals++
			}
			next.Reset(pause)
			pause = min(2*pause, 500*time.Millisecond)
		case <-next.C:
			if time.Since(began) >= max(reportAfter, 2*a.hedge) {
				c.report(a.name, c.withEndpoints(last))
				c.reconnect(last)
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
			c.report(a.name, nil) // Nobody is trying any more, so nothing would clear it.
			last = c.withEndpoints(last)
			if !errors.Is(last, ctx.Err()) {
				last = fmt.Errorf("%w after %w", ctx.Err(), last)
			}
			return zero, unavailable(fmt.Errorf("%s: %w", a.name, last))
		}
	}
}

// isFinal reports whether to give up on an error. A node gives up only on a request
// that is too large, and waits for an operator to fix the rest. A client tells its caller.
func (c *Conn) isFinal(err error) bool {
	if isTooLarge(err) {
		return true
	}
	if c.keepsTrying {
		return false
	}
	return c.client.Ctx().Err() != nil || slices.ContainsFunc([]error{
		rpctypes.ErrNoSpace, rpctypes.ErrPermissionDenied, rpctypes.ErrAuthFailed, rpctypes.ErrUserEmpty,
	}, func(final error) bool { return errors.Is(err, final) })
}

// DescribeTimeout makes the error of an ended context into one that says that etcd did not answer.
func (c *Conn) DescribeTimeout(err error) error { return unavailable(c.withEndpoints(err)) }

func (c *Conn) withEndpoints(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer from %s: %w", strings.Join(c.client.Endpoints(), ", "), err)
	}
	return err
}

// unavailable gives an error its kind, unless the caller has cancelled.
func unavailable(err error) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	return errkind.Mark(errkind.ErrUnavailable, err)
}

// reconnect cuts short gRPC's back-off, which grows to two minutes. A restarted
// etcd renews every lease, but only for one TTL.
//
// That races with a change of the client's endpoints. So it is done only while no voting
// member is reachable, when the client cannot be syncing them. last is the latest error of
// a call that has long been failing, or nil. It shows if only a learner answers.
func (c *Conn) reconnect(last error) {
	if conn := c.client.ActiveConnection(); conn != nil && (conn.GetState() != connectivity.Ready || FromLearner(last)) {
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
