package shard

import (
	"sync/atomic"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/clock"
	"github.com/rota/rota/internal/handler"
	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/job"
)

// attempt is one call of a job's handler, and that handler's job.Control and job.Flow.
type attempt struct {
	handler.Call
	schedule *schedule
	// upstreams is the job's After. direct means that this run did not come from them.
	upstreams []string
	direct    bool
	// abandoned means that its lease or generation is gone, so that its outcome is of no use. It is
	// guarded by shard.mu.
	abandoned bool

	// state says who records the end, and older links the backlog.
	state atomic.Int32
	older *attempt
	// A success before deferUntil leaves it to the backlog to record the end.
	deferUntil time.Time
	ending     failover.Ending
	ended      clock.Reading
}

// The states of an attempt.
const (
	justStarted int32 = iota // running, and in the backlog
	timed                    // running, with its shard's timer set
	endDeferred              // returned; the backlog records its end
	endRecorded              // returned; its own goroutine records its end
)

func (w *schedule) start(st *step, run job.Run) *attempt {
	s, spec := w.shard, &st.Job.Spec
	requested := s.machine.Record().Requested
	a := &attempt{schedule: w, upstreams: spec.After, direct: requested != nil && requested.Direct}
	var lease host.Session
	if s.kind != jobstate.Broadcast {
		lease = st.permit.Session
	}
	a.Begin(s.set.host, lease, st.view.Handler, run, spec.Timeout, st.clock)
	// The end can wait until the next run is nearly due, which is most likely one window on.
	// It cannot if another shard may want the slot, or somebody waits for this run.
	if spec.MaxPerNode == 0 && run.Cause == job.Scheduled && !st.Job.Followed && len(st.Requests) == 0 {
		a.deferUntil = run.ScheduledAt.Add(run.ScheduledAt.Sub(run.Since)/time.Duration(run.Folded+1) - maxBacklogWait)
	}
	w.attempt = a
	s.set.backlog.push(a)
	return a
}

func (a *attempt) invoke() { a.Invoke(a, a.returned) }

func (a *attempt) returned(ending failover.Ending) {
	set := a.schedule.shard.set
	a.ending, a.ended = ending, set.host.Clock.Read()
	if ending.Err != nil || !a.ended.Wall.Before(a.deferUntil) {
		a.state.Store(endRecorded)
		a.recordEnd()
	} else if a.state.Swap(endDeferred) == timed {
		set.backlog.push(a)
	}
}

// leaveBacklog does the work that was put off.
func (a *attempt) leaveBacklog() {
	if a.state.CompareAndSwap(justStarted, timed) {
		a.schedule.shard.update(nil)
	} else if a.state.Load() == endDeferred {
		a.recordEnd()
	}
}

func (a *attempt) recordEnd() {
	w, s := a.schedule, a.schedule.shard
	s.update(func(st *step) {
		outcome := job.Interrupted
		if !a.abandoned {
			outcome = s.machine.Ended(st.Job, a.ended.Wall, a.ending)
		}
		w.attempt = nil
		// Even if its next run is due, the shard goes to the back of the line for slots.
		s.job.slots.free(w, st.Job.Spec.MaxPerNode)
		a.End(a.ending, outcome, a.ended)
	})
}

// SaveCheckpoint implements job.Control.
func (a *attempt) SaveCheckpoint(value string) error {
	return a.save(func(*step) { a.schedule.shard.machine.Checkpoint(value) })
}

// save changes the running shard's record under its lock, and waits until that is durable.
func (a *attempt) save(change func(*step)) error {
	s, err := a.schedule.shard, handler.ErrEnded
	var saved <-chan error
	s.update(func(st *step) {
		if a.schedule.attempt != a {
			return
		}
		if a.abandoned {
			err = job.ErrLeaseLost
			return
		}
		change(st)
		saved = a.AwaitWrite()
		a.CheckPermit()
		if !s.machine.Dirty() {
			a.WriteSent() // Nothing has changed since the last write was sent.
		}
		if s.machine.Saved() {
			a.WriteEnded(nil)
		}
	})
	if saved == nil {
		return err
	}
	return <-saved
}
