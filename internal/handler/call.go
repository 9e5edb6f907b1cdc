// Package handler makes one call of a user's handler, for a scheduled run or a task alike.
//
// A [Call] gives the handler its context and timeout, survives a panic, cancels it when the
// node may no longer work, lets it wait for checkpoints, and reports how it ended. It does not
// know what is stored, or what the end means for retries.
package handler

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/clock"
	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/job"
)

var errGoexit = errors.New("the handler called runtime.Goexit")

// Call is made to be embedded in a type that adds the rest of job.Control and job.Flow.
// Use Begin, Invoke and End in that order. Its other methods are safe for concurrent use.
type Call struct {
	Run job.Run

	host *host.Host
	// session is nil for work that needs no lease.
	session host.Session
	handler job.Handler
	timeout time.Duration
	started time.Time
	ctx     context.Context
	cancel  context.CancelCauseFunc

	// mu is taken last of all locks.
	mu sync.Mutex
	// yield is made at first use, as few handlers ask for it.
	yield        chan struct{}
	askedToYield bool
	// cancelled is when Cancel was first called, by the monotonic clock.
	cancelled time.Time
	result    *failover.Bytes
	waiters   waiters
}

// Begin counts the call as running. The call is cancelled if the session's lease may have expired.
func (c *Call) Begin(h *host.Host, session host.Session, handler job.Handler, run job.Run, timeout time.Duration, now clock.Reading) {
	c.host, c.session, c.handler, c.Run, c.timeout, c.started = h, session, handler, run, timeout, now.Mono
	c.ctx, c.cancel = context.WithCancelCause(h.Values())
	h.Running.Add(1)
	h.Emit(job.Event{Kind: job.Started, At: now.Wall, Run: run})
}

// Invoke calls the handler, and then finish, even if the handler panics or ends its goroutine.
func (c *Call) Invoke(control job.Control, finish func(failover.Ending)) {
	ctx := job.WithControl(c.ctx, control)
	if c.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, c.timeout, job.ErrTimeout)
		defer cancel()
	}
	err := errGoexit
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
		finish(c.ending(err, context.Cause(ctx)))
	}()
	err = c.handler(ctx, c.Run)
	if err != nil {
		// A nil pointer in an error panics here, and not later under a lock.
		_, _ = err.Error(), job.IsPermanent(err)
	}
}

func (c *Call) ending(err, cause error) failover.Ending {
	if cause == nil && errors.Is(err, job.ErrShutdown) && c.host.Stopping() {
		cause = job.ErrShutdown
	}
	c.cancel(nil)
	c.FailWaiters(ErrEnded)
	c.mu.Lock()
	defer c.mu.Unlock()
	return failover.Ending{Err: err, Cause: cause, AskedToYield: c.askedToYield, Result: c.result}
}

// End reports the outcome, and stops counting the call as running.
func (c *Call) End(ending failover.Ending, outcome job.Outcome, now clock.Reading) {
	c.FailWaiters(ErrEnded) // A goroutine that the handler left behind may have asked since it returned.
	h := c.host
	h.Emit(job.Event{Kind: job.Ended, At: now.Wall, Run: c.Run, Err: ending.Err, Took: now.Mono.Sub(c.started), Outcome: outcome})
	if ending.Err != nil {
		level, message := zap.WarnLevel, "run interrupted"
		switch outcome {
		case job.Retrying:
			message = "attempt failed; it will be retried"
		case job.Failed:
			level, message = zap.ErrorLevel, "run failed"
		}
		h.Log.Log(level, message, zap.String("run", c.Run.ID), zap.Int("attempt", c.Run.Attempt), zap.String("error", ending.Text()))
	}
	h.Decrement(&h.Running)
}

// SetResult implements job.Flow.
func (c *Call) SetResult(value string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.result = new(failover.Bytes(value))
	return nil
}
