package handler

import "errors"

// ErrEnded refuses a checkpoint that comes after its handler has returned.
var ErrEnded = errors.New("rota: the run has ended")

// waiters are the handler's goroutines that wait until a change, such as a checkpoint, is
// durable. A run has at most one write in progress, and the next takes all changes so far.
//
// The workload calls AwaitWrite and WriteSent under the lock that guards those changes.
type waiters struct {
	// unsent wait for the next write, and sent for the one in progress.
	unsent, sent []chan error
}

// AwaitWrite returns a channel that gets the outcome of the next write. Call CheckPermit
// before waiting, as that write may never be made.
func (c *Call) AwaitWrite() <-chan error {
	c.mu.Lock()
	defer c.mu.Unlock()
	outcome := make(chan error, 1)
	c.waiters.unsent = append(c.waiters.unsent, outcome)
	return outcome
}

// WriteSent says that a write holds all changes so far.
func (c *Call) WriteSent() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiters = waiters{sent: append(c.waiters.sent, c.waiters.unsent...)}
}

// WriteEnded answers those that wait for the write which was sent.
func (c *Call) WriteEnded(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	answer(&c.waiters.sent, err)
}

// FailWaiters answers all that wait.
func (c *Call) FailWaiters(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	answer(&c.waiters.sent, err)
	answer(&c.waiters.unsent, err)
}

func answer(waiting *[]chan error, err error) {
	for _, outcome := range *waiting {
		outcome <- err
	}
	*waiting = nil
}
