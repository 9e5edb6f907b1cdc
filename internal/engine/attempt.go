package engine

import (
	"sync/atomic"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/clock"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

// attempt is a call for a shard, and its handler's job.Control.
type attempt struct {
	call
	shard *shard
	// after is the job's After. direct means that this run did not come from upstream.
	after  []string
	direct bool

	// phase says who records the end, and older links the backlog.
	phase atomic.Int32
	older *attempt
	// leisure is until when the end may wait in the backlog.
	leisure time.Time
	ending  failover.Ending
	ended   clock.Reading

	// orphaned means that its lease or generation is gone, and its result of no use.
	// It and stopped are guarded by shard.mu.
	orphaned bool
	stopped  time.Time
}

// The phases of an attempt.
const (
	listed    int32 = iota // running, and in the backlog
	watched                // running, with its timer set
	returned               // the backlog will record its end
	concluded              // its own goroutine has
)

func (s *shard) start(t *turn, run job.Run) *attempt {
	errand := s.machine.Record().Requested
	a := &attempt{shard: s, after: t.Job.Spec.After, direct: errand != nil && errand.Direct}
	a.begin(s.engine, t.view, run, t.clock)
	// The next fire is most likely one window on. A slot is wanted back at once,
	// and somebody waits for the end of a requested or followed run.
	if t.Job.Spec.MaxPerNode == 0 && run.Cause == job.Scheduled && !t.Job.Followed && len(t.Requests) == 0 {
		a.leisure = run.ScheduledAt.Add(run.ScheduledAt.Sub(run.Since)/time.Duration(run.Folded+1) - maxLinger)
	}
	s.attempt = a
	s.engine.backlog.push(a)
	return a
}

func (a *attempt) perform() { a.invoke(a, a.finish) }

func (a *attempt) finish(ending failover.Ending) {
	a.ending, a.ended = ending, a.engine.clock.Read()
	if ending.Err != nil || !a.ended.Wall.Before(a.leisure) {
		a.phase.Store(concluded)
		a.conclude()
	} else if a.phase.Swap(returned) == watched {
		a.engine.backlog.push(a)
	}
}

// attend does what was put off.
func (a *attempt) attend() {
	if a.phase.CompareAndSwap(listed, watched) {
		a.shard.poke(false)
	} else if a.phase.Load() == returned {
		a.conclude()
	}
}

func (a *attempt) conclude() {
	s := a.shard
	t := s.lock()
	outcome := job.Interrupted
	if !a.orphaned {
		outcome = s.machine.Ended(t.Job, a.ended.Wall, a.ending)
	}
	s.attempt = nil
	s.answerSavers(errEnded)
	// Even if its next run is due, it goes to the back of the line.
	s.job.slots.give(s, t.Job.Spec.MaxPerNode)
	a.tell(a.ending, outcome, a.ended)
	s.leave(&t)
}

// steer cancels the handler or asks it to yield, as the turn calls for.
func (a *attempt) steer(t *turn, action *scheduler.Action) {
	s := a.shard
	cause := s.engine.whyCancel(t.guard)
	if s.engine.givesUpSaving(cause) {
		s.answerSavers(job.ErrLeaseLost)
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
	return a.save(func() { a.shard.machine.Checkpoint(value) })
}

// save changes the running shard's record, under its lock, and waits until that is durable.
func (a *attempt) save(change func()) error {
	s, saved := a.shard, make(chan error, 1)
	t := s.lock()
	switch {
	case s.attempt != a:
		saved <- errEnded
	case a.orphaned:
		saved <- job.ErrLeaseLost
	default:
		if change(); s.machine.Saved() && t.guard.Holds(time.Now()) {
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
