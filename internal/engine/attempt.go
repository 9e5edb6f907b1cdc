package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"go.uber.org/zap"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/job"
)

// attempt is one call of a handler. It is the handler's job.Control.
type attempt struct {
	shard   *shard
	run     job.Run
	handler job.Handler
	timeout time.Duration
	started time.Time
	ctx     context.Context
	cancel  context.CancelCauseFunc

	// The rest is guarded by shard.mu.

	// orphaned means that its lease or generation is gone, and its result of no use.
	orphaned bool
	stopped  time.Time
	// yield is made on first use, and closed once asked is set.
	yield chan struct{}
	asked bool
}

func (s *shard) start(t *turn, run job.Run) *attempt {
	a := &attempt{shard: s, run: run, handler: t.view.handler, timeout: t.Rules.Spec.Timeout, started: t.clock.Mono}
	a.ctx, a.cancel = context.WithCancelCause(s.engine.values)
	s.attempt = a
	s.engine.running.Add(1)
	s.engine.emit(job.Event{Kind: job.Started, At: t.Now, Run: run})
	return a
}

func (a *attempt) call() {
	invoke(job.WithControl(a.ctx, a), a.handler, a.run, a.timeout, a.finish)
}

var errGoexit = errors.New("the handler called runtime.Goexit")

// invoke calls a handler and then finish, however the handler leaves.
func invoke(ctx context.Context, handler job.Handler, run job.Run, timeout time.Duration, finish func(failover.Ending)) {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, job.ErrTimeout)
		defer cancel()
	}
	err := errGoexit
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
		finish(failover.Ending{Err: err, Cause: context.Cause(ctx)})
	}()
	if err = handler(ctx, run); err != nil {
		// A nil pointer in an error panics here, and not later under a lock.
		_, _ = err.Error(), job.IsPermanent(err)
	}
}

func (a *attempt) finish(ending failover.Ending) {
	s, e := a.shard, a.shard.engine
	a.cancel(nil)
	t := s.lock()
	outcome := failover.Interrupted
	if ending.Asked = a.asked; !a.orphaned {
		outcome = s.machine.Ended(t.Rules, t.Now, ending)
	}
	s.attempt = nil
	s.answerSavers(errEnded)
	// Even if its next run is due, it goes to the back of the line.
	s.job.slots.give(s, t.Rules.Spec.MaxPerNode)
	e.emit(job.Event{Kind: job.Ended, At: t.Now, Run: a.run, Err: ending.Err, Took: t.clock.Mono.Sub(a.started)})
	e.logEnding(a.run, outcome, ending)
	s.leave(&t)
	if e.running.Add(-1); e.stage.Load() >= draining {
		e.progress.raise()
	}
}

func (e *Engine) logEnding(run job.Run, outcome failover.Outcome, ending failover.Ending) {
	if ending.Err == nil {
		return
	}
	level, message := zap.WarnLevel, "run interrupted"
	switch outcome {
	case failover.Retrying:
		message = "attempt failed; it will be retried"
	case failover.Failed:
		level, message = zap.ErrorLevel, "run failed"
	}
	e.log.Log(level, message, zap.String("run", run.ID), zap.Int("attempt", run.Attempt), zap.String("error", ending.Text()))
}

// steer cancels the handler or asks it to yield, as the turn calls for.
func (a *attempt) steer(t *turn, action *failover.Action) {
	s, cause := a.shard, action.Cancel
	switch {
	case !t.guard.Holds(time.Now()):
		cause = job.ErrLeaseLost
		s.answerSavers(cause)
	case s.engine.stage.Load() >= aborting:
		cause = job.ErrShutdown
	}
	if cause != nil && a.stopped.IsZero() {
		a.stop(cause, t.Now)
		action.Wake = s.machine.Cancelled(t.Now)
	}
	if action.Yield && !a.asked {
		if a.asked = true; a.yield != nil {
			close(a.yield)
		}
	}
}

func (a *attempt) stop(cause error, now time.Time) {
	if a.stopped.IsZero() {
		a.stopped = now
		a.cancel(cause)
	}
}

// Yielding implements job.Control.
func (a *attempt) Yielding() <-chan struct{} {
	a.shard.mu.Lock()
	defer a.shard.mu.Unlock()
	if a.yield == nil {
		if a.yield = make(chan struct{}); a.asked {
			close(a.yield)
		}
	}
	return a.yield
}

var errEnded = errors.New("rota: the run has ended")

// SaveCheckpoint implements job.Control.
func (a *attempt) SaveCheckpoint(value string) error {
	s, saved := a.shard, make(chan error, 1)
	t := s.lock()
	switch {
	case s.attempt != a:
		saved <- errEnded
	case a.orphaned:
		saved <- job.ErrLeaseLost
	default:
		if s.machine.Checkpoint(value); s.machine.Saved() && t.guard.Holds(time.Now()) {
			saved <- nil
		} else if s.machine.Dirty() {
			s.savers = append(s.savers, saved)
		} else {
			s.saving = append(s.saving, saved)
		}
	}
	s.leave(&t)
	return <-saved
}

func (s *shard) answerSavers(err error) {
	for _, saver := range append(s.saving, s.savers...) {
		saver <- err
	}
	s.saving, s.savers = nil, nil
}
