package handler

import (
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/job"
)

// CheckPermit cancels the call if its lease may have expired or the drain has timed out,
// and reports whether either is so. Call it whenever those may have changed.
func (c *Call) CheckPermit() (cancelled bool) {
	phase := c.host.Permit().Phase
	leaseLost := c.session != nil && !c.session.Guard().Holds(time.Now())
	switch {
	case leaseLost:
		c.Cancel(job.ErrLeaseLost)
	case phase >= host.Cancelling:
		c.Cancel(job.ErrShutdown)
	default:
		return false
	}
	// After the cancellation, so that a handler which gives up on this error counts as interrupted.
	if leaseLost || phase >= host.Abandoning {
		c.FailWaiters(job.ErrLeaseLost)
	}
	return true
}

// Cancel cancels the handler's context. Only the first cause counts.
func (c *Call) Cancel(cause error) {
	c.mu.Lock()
	if c.cancelled.IsZero() {
		c.cancelled = time.Now()
	}
	c.mu.Unlock()
	c.cancel(cause)
}

// StuckAt returns when the handler counts as stuck if it has not returned, by the monotonic
// clock. It is zero if the call has no timeout and has not been cancelled.
func (c *Call) StuckAt() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	cancelled := c.cancelled
	if timeout := c.started.Add(c.timeout); c.timeout > 0 && (cancelled.IsZero() || timeout.Before(cancelled)) {
		cancelled = timeout
	}
	if cancelled.IsZero() {
		return cancelled
	}
	return cancelled.Add(failover.StuckAfter)
}

// Yielding implements job.Control.
func (c *Call) Yielding() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.yield == nil {
		c.yield = make(chan struct{})
		if c.askedToYield {
			close(c.yield)
		}
	}
	return c.yield
}

// AskToYield closes the channel that Yielding returns.
func (c *Call) AskToYield() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.askedToYield && c.yield != nil {
		close(c.yield)
	}
	c.askedToYield = true
}
