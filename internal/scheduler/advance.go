package scheduler

import (
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/timeutil"
	"github.com/rota/rota/job"
)

const (
	// onTime is how late a stored run may start without another check of the catch-up policy, and so
	// without a write.
	onTime = time.Second
	// noticeable is how long a run waits or runs before its record shows that to operators.
	noticeable = time.Second
)

// active is the attempt whose handler has not returned.
type active struct {
	running bool
	started time.Time
	// cancelled is when its context was cancelled, or will be by its timeout.
	cancelled time.Time
	overrun   time.Time
	// resizeDeadline is set during a resize; see yield.go.
	resizeDeadline time.Time
}

// advance moves an owned shard with no handler running towards its next run.
func (s *Shard) advance(env *Env) Action {
	parsed, r := env.Job, &s.record
	before := *r
	r.refundBuildTry()
	if env.Command.Revision > r.LastCommand {
		s.applyCommand(env)
	}
	if s.chosenAt != parsed.Revision {
		s.chooseNext(parsed)
	}
	if !env.Wanted || s.mustRelease(env) {
		r.Owner, r.State, r.Started, r.ExemptFromCatchUp = "", Held, time.Time{}, r.ExemptFromCatchUp || s.queued
		r.Alone = false
		return s.write(env)
	}
	action := s.decide(env)
	if s.dirty || *r != before {
		starting := action.Kind == Start
		action = s.write(env)
		s.starting = starting
		return action
	}
	if action.Kind == Start {
		// The durable record names this run, in a state that allows it to start.
		s.active = active{running: true, started: env.Now, overrun: s.overrunAt(parsed, env.Now)}
		if parsed.Spec.Timeout > 0 {
			s.active.cancelled = env.Now.Add(parsed.Spec.Timeout)
		}
		s.queued = false
		s.setResizeDeadline(env)
		action.Run, action.Wake = describeRun(parsed, s.index, s.node, r), s.nextCheck(env.Now)
	}
	return action
}

// decide sets the record's state, and returns what to do once that is stored.
func (s *Shard) decide(env *Env) Action {
	parsed, r, now := env.Job, &s.record, env.Now
	r.Owner, s.chosenAt = env.Self, parsed.Revision
	jitter := parsed.Jitter(s.index)
	if !parsed.Halts(job.Scheduled) && env.MayStart && s.needsLatenessCheck(parsed, now.Add(-jitter)) {
		s.catchUp(parsed, now.Add(-jitter))
		s.latenessChecked = now.Add(-jitter)
	}
	// One write can close only one run, and an earlier one may be waiting to be stored.
	if r.Next.IsZero() && !s.dirty {
		s.giveUpLastWindow(parsed, now)
	}
	requested := s.takeRequested(env)
	if r.Requested != nil {
		jitter = 0
	}

	due := timeutil.Latest(r.Next.Add(jitter), r.NotBefore)
	// These runs are stored as started before they start: an at-most-once run so that it is never
	// repeated, a requested run so that its caller sees it, and the rest so that only a crash during the
	// run counts against it.
	writeFirst := parsed.Spec.AtMostOnce || r.Requested != nil || r.MayHaveStarted || r.Carried || parsed.Spec.Broadcast && r.Unproven()
	started := r.Started
	r.State, r.Started, r.Alone = Ready, time.Time{}, false
	if writeFirst {
		r.State = Held
	}
	switch {
	case r.parks(env.Build) && !r.Next.IsZero():
		r.State = Parked
		return Action{}
	case r.Next.IsZero() || parsed.Halts(r.cause()):
		r.State = Held
		return Action{Wake: requested}
	case now.Before(due):
		return Action{Wake: timeutil.Earliest(due, requested)}
	case !env.MayStart:
		return Action{}
	}
	suspicion, admitted := s.admit(env)
	switch {
	case !admitted:
		return Action{}
	case !env.Slot:
		s.queued = true
		if now.Sub(due) < noticeable {
			return Action{Kind: AwaitSlot, Wake: due.Add(noticeable)}
		}
		if !writeFirst {
			r.State = Waiting
		}
		return Action{Kind: AwaitSlot}
	case writeFirst:
		r.State, r.Started, r.Suspicion = Running, timeutil.Earliest(started, now), suspicion
		if r.Suspect() {
			r.addBuild(env.Build)
		}
	}
	return Action{Kind: Start}
}

// needsLatenessCheck reports whether catchUp must look at the pending run.
func (s *Shard) needsLatenessCheck(parsed *jobstate.Parsed, now time.Time) bool {
	r := &s.record
	if !s.maySkip(parsed) || now.Before(r.Next) {
		return false
	}
	late := now.Sub(r.Next)
	switch {
	case parsed.Spec.MaxLateness > 0 && late > parsed.Spec.MaxLateness:
		return true
	case !s.latenessChecked.Before(r.Next) && now.Sub(s.latenessChecked) < onTime+s.lag.allowance():
		return false // The time since the last check was spent storing its result.
	default:
		return s.dirty || late > onTime
	}
}

// supervise watches over the running handler.
func (s *Shard) supervise(env *Env) Action {
	parsed, r, now := env.Job, &s.record, env.Now
	var action Action
	if now.Sub(s.active.started) >= noticeable {
		state := Running
		if c := s.active.cancelled; !c.IsZero() && now.Sub(c) >= failover.StuckAfter {
			state = Stuck
		}
		if r.State != state {
			r.State, r.Started, s.dirty = state, s.active.started, true
		}
	}
	if r.Newest {
		suspicion, _ := s.admit(env)
		r.Suspicion, s.dirty = suspicion, s.dirty || suspicion != r.Suspicion
	}
	if s.dirty && !s.ownership.Busy() && s.refused != parsed.Revision {
		action = s.write(env)
	}

	switch order := env.Command; {
	case order.Revision > r.LastCommand && order.Kind == Kill && order.Run.Equal(r.Next):
		action.Cancel = job.ErrKilled
	case !s.active.overrun.IsZero() && !now.Before(s.active.overrun):
		action.Cancel = job.ErrOverrun
	}
	s.setResizeDeadline(env)
	action.Yield = !env.Wanted || parsed.Halts(r.cause()) || s.mustRelease(env) || s.active.pastResizeDeadline(now)
	action.Wake = s.nextCheck(now)
	return action
}

// nextCheck returns when supervise has something new to do, or zero.
func (s *Shard) nextCheck(now time.Time) (wake time.Time) {
	moments := [4]time.Time{s.active.started.Add(noticeable), s.active.overrun, s.active.resizeDeadline}
	if !s.active.cancelled.IsZero() {
		moments[3] = s.active.cancelled.Add(failover.StuckAfter)
	}
	for _, t := range moments {
		if t.After(now) {
			wake = timeutil.Earliest(wake, t)
		}
	}
	return wake
}

// Cancelled says that the running handler's context has been cancelled, and
// returns when to step again.
func (s *Shard) Cancelled(now time.Time) (wake time.Time) {
	s.active.cancelled = timeutil.Earliest(s.active.cancelled, now)
	return s.nextCheck(now)
}

// Checkpoint takes the running handler's checkpoint. It is durable once the
// next write has landed if the shard is Dirty, else once the one in progress has.
func (s *Shard) Checkpoint(value string) {
	if r := &s.record; r.Checkpoint != failover.Bytes(value) {
		r.Checkpoint = failover.Bytes(value)
		s.saveRunning()
	}
}

func (s *Shard) saveRunning() {
	s.dirty = true
	if s.record.State != Stuck {
		s.record.State, s.record.Started = Running, s.active.started
	}
}

// WantsSlot reports whether the shard is running, or storing that it is about to.
func (s *Shard) WantsSlot() bool {
	return s.active.running || s.ownership.Writing() && (s.queued || s.starting || s.record.State == Running)
}
