package engine

import (
	"errors"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/job"
)

// attempt is a call for a shard, and its handler's job.Control.
type attempt struct {
	call
	shard *shard

	// orphaned means that its lease or generation is gone, and its result of no use.
	// It and stopped are guarded by shard.mu.
	orphaned bool
	stopped  time.Time
}

func (s *shard) start(t *turn, run job.Run) *attempt {
	s.attempt = &attempt{shard: s}
	s.attempt.begin(s.engine, t.view, run, t.clock)
	return s.attempt
}

func (a *attempt) perform() { a.invoke(a, a.finish) }

func (a *attempt) finish(ending failover.Ending) {
	s := a.shard
	t := s.lock()
	outcome := failover.Interrupted
	if !a.orphaned {
		outcome = s.machine.Ended(t.Rules, t.Now, ending)
	}
	s.attempt = nil
	s.answerSavers(errEnded)
	// Even if its next run is due, it goes to the back of the line.
	s.job.slots.give(s, t.Rules.Spec.MaxPerNode)
	a.tell(ending, outcome, t.clock)
	s.leave(&t)
}

// steer cancels the handler or asks it to yield, as the turn calls for.
func (a *attempt) steer(t *turn, action *failover.Action) {
	s := a.shard
	cause := s.engine.whyCancel(t.guard)
	if errors.Is(cause, job.ErrLeaseLost) {
		s.answerSavers(cause)
	} else if cause == nil {
		cause = action.Cancel
	}
	if cause != nil && a.stopped.IsZero() {
		a.stop(cause, t.Now)
		action.Wake = s.machine.Cancelled(t.Now)
	}
	if action.Yield {
		a.askToYield()
	}
}

func (a *attempt) stop(cause error, now time.Time) {
	if a.stopped.IsZero() {
		a.stopped = now
		a.cancel(cause)
	}
}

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
