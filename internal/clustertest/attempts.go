package clustertest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/job"
)

// Attempt is one call of a handler in this process.
type Attempt struct {
	job.Run
	Node string
	// End is zero until the handler returns.
	Start, End time.Time
	// CancelCause is why its context was cancelled, if it was by then.
	CancelCause error
}

// Recording wraps a handler so that its calls are among the cluster's attempts. A nil one succeeds.
func (n *Node) Recording(handler job.Handler) job.Handler {
	c := n.Cluster
	return func(ctx context.Context, run job.Run) error {
		c.mu.Lock()
		i := len(c.attempts)
		c.attempts = append(c.attempts, Attempt{Run: run, Node: n.Name, Start: time.Now()})
		c.mu.Unlock()
		defer func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.attempts[i].End, c.attempts[i].CancelCause = time.Now(), context.Cause(ctx)
		}()
		if handler == nil {
			return nil
		}
		return handler(ctx, run)
	}
}

// Attempts returns those so far that pass every filter, in the order of their start.
func (c *Cluster) Attempts(filters ...func(Attempt) bool) (passed []Attempt) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range c.attempts {
		if !slices.ContainsFunc(filters, func(passes func(Attempt) bool) bool { return !passes(a) }) {
			passed = append(passed, a)
		}
	}
	return passed
}

// Await returns the attempts that pass the filters, once there are at least n.
func (c *Cluster) Await(n int, filters ...func(Attempt) bool) (passed []Attempt) {
	c.Helper()
	c.Until(fmt.Sprintf("there are %d such attempts", n), func() bool {
		passed = c.Attempts(filters...)
		return len(passed) >= n
	})
	return passed
}

// AwaitMore is Await for the attempts that pass the filters only from now on.
func (c *Cluster) AwaitMore(n int, filters ...func(Attempt) bool) []Attempt {
	c.Helper()
	before := len(c.Attempts(filters...))
	return c.Await(before+n, filters...)[before:]
}
