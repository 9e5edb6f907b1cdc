package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/clock"
	"github.com/rota/rota/job"
)

// call is one call of a handler, for a shard or for a task.
type call struct {
	engine  *Engine
	run     job.Run
	handler job.Handler
	timeout time.Duration
	started time.Time

	ctx    context.Context
	cancel context.CancelCauseFunc
	// yield is closed by whoever sets asked.
	yield  chan struct{}
	asked  atomic.Bool
	result atomic.Pointer[failover.Bytes]
}

var (
	errEnded  = errors.New("rota: the run has ended")
	errGoexit = errors.New("the handler called runtime.Goexit")
)

// begin counts the call as running. invoke must follow.
func (c *call) begin(e *Engine, view *jobView, run job.Run, now clock.Reading) {
	c.engine, c.run, c.handler, c.timeout, c.started = e, run, view.handler, view.rules.Spec.Timeout, now.Mono
	c.ctx, c.cancel = context.WithCancelCause(e.values)
	c.yield = make(chan struct{})
	e.running.Add(1)
	e.emit(job.Event{Kind: job.Started, At: now.Wall, Run: run})
}

// invoke calls the handler and then finish, however the handler leaves.
func (c *call) invoke(control job.Control, finish func(failover.Ending)) {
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
		ending := failover.Ending{Err: err, Cause: context.Cause(ctx), AskedToYield: c.asked.Load(), Result: c.result.Load()}
		if ending.Cause == nil && errors.Is(err, job.ErrShutdown) && c.engine.stopping() {
			ending.Cause = job.ErrShutdown
		}
		c.cancel(nil)
		finish(ending)
	}()
	if err = c.handler(ctx, c.run); err != nil {
		// A nil pointer in an error panics here, and not later under a lock.
		_, _ = err.Error(), job.IsPermanent(err)
	}
}

// tell reports the end of the call, and stops counting it as running.
func (c *call) tell(ending failover.Ending, outcome job.Outcome, now clock.Reading) {
	e := c.engine
	e.emit(job.Event{Kind: job.Ended, At: now.Wall, Run: c.run, Err: ending.Err, Took: now.Mono.Sub(c.started), Outcome: outcome})
	if ending.Err != nil {
		level, message := zap.WarnLevel, "run interrupted"
		switch outcome {
		case job.Retrying:
			message = "attempt failed; it will be retried"
		case job.Failed:
			level, message = zap.ErrorLevel, "run failed"
		}
		e.log.Log(level, message, zap.String("run", c.run.ID), zap.Int("attempt", c.run.Attempt), zap.String("error", ending.Text()))
	}
	if e.running.Add(-1); e.stage.Load() >= draining {
		e.progress.raise()
	}
}

// Yielding implements job.Control.
func (c *call) Yielding() <-chan struct{} { return c.yield }

func (c *call) askToYield() {
	if !c.asked.Swap(true) {
		close(c.yield)
	}
}

// whyCancel returns the cause with which every call under this guard must be
// cancelled, or nil.
func (e *Engine) whyCancel(guard failover.Guard) error {
	switch {
	case !guard.Holds(time.Now()):
		return job.ErrLeaseLost
	case e.stage.Load() >= aborting:
		return job.ErrShutdown
	default:
		return nil
	}
}

// givesUpSaving reports whether calls that are cancelled with this cause must stop
// waiting for their checkpoints.
func (e *Engine) givesUpSaving(cause error) bool {
	return errors.Is(cause, job.ErrLeaseLost) || e.stage.Load() >= abandoning
}
