package shard

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/clock"
	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/wheel"
)

// keeper holds a shard's record. Its methods are called under the shard's lock.
type keeper interface {
	// prepare completes the step with who the node is, and what it may do with the shard.
	prepare(*step)
	// carryOut starts the action if it is a read or a write. It reports whether that has
	// ended already, so that the machine can go on.
	carryOut(*step, scheduler.Action) (ended bool)
	// busy keeps the node from forgetting the shard.
	busy(*step) bool
}

// workload is what runs on a shard. Its methods are called under the shard's lock.
type workload interface {
	// decide steps the machine.
	decide(*step) scheduler.Action
	// act starts and stops work, given the machine's last action. It returns when to step again, or zero.
	act(*step, scheduler.Action) (wake time.Time)
	// writeSent says that a write holds the present record, and writeStored that it has landed.
	writeSent()
	writeStored()
	// abandon says that the shard was lost with no hand-over: its lease or generation is gone.
	abandon()
	// running returns the Run.ID of a handler that has not returned, or "".
	running() string
}

// shard lasts across leases and generations for as long as its handler runs. That is why
// a process never runs one shard twice at once.
type shard struct {
	set      *Set
	job      *jobEntry
	index    int
	kind     jobstate.Kind
	keeper   keeper
	workload workload

	// planned and command are written under Set.mu.
	planned atomic.Bool
	command atomic.Pointer[scheduler.Command]

	// mu guards the rest, and the keeper and the workload.
	mu      sync.Mutex
	machine scheduler.Shard
	// forgotten means that the set no longer has the shard. Late callbacks then do nothing.
	forgotten bool
	// warning is what the node's warnings say of this shard.
	warning string

	timer wheel.Timer
	// wake is when timer fires, by the wall clock as of the clock step wakeSteps.
	wake      time.Time
	wakeSteps int
	onTimer   func()
}

// step is one pass over a shard under its lock: its inputs, and what is left to do afterwards.
type step struct {
	scheduler.Env
	clock  clock.Reading
	permit *host.Permit
	view   *jobView

	// warning and start are set by the keeper or the workload.
	warning string
	start   *attempt
}

// A step is passed to interfaces, so it cannot be on the stack.
var spareSteps = sync.Pool{New: func() any { return new(step) }}

func newShard(set *Set, j *jobEntry, index int, kind jobstate.Kind) *shard {
	s := &shard{set: set, job: j, index: index, kind: kind, machine: scheduler.NewShard(index)}
	switch kind {
	case jobstate.Sharded:
		s.keeper, s.workload = &owner{shard: s}, &schedule{shard: s}
	case jobstate.Queue:
		s.keeper, s.workload = &owner{shard: s}, &partition{shard: s}
	case jobstate.Broadcast:
		s.keeper, s.workload = &broadcaster{shard: s}, &schedule{shard: s}
	}
	s.onTimer = func() {
		// Timers may block, so an on-time run needs no goroutine of its own.
		if a := s.step(func(*step) { s.wake = time.Time{} }); a != nil {
			a.invoke()
		}
	}
	return s
}

func (s *shard) id() store.ShardID { return store.ShardID{Job: s.job.name, Index: s.index} }

// update gives the shard some news under its lock, and lets it act. The news may be nil.
func (s *shard) update(news func(*step)) {
	if a := s.step(news); a != nil {
		s.set.host.GoHandler(a.invoke)
	}
}

// reread is update for a shard whose stored record, or whose present owner, may have changed.
func (s *shard) reread() { s.update(func(*step) { s.machine.Stale() }) }

// step is update, but leaves it to the caller to invoke an attempt that is to start.
func (s *shard) step(news func(*step)) *attempt {
	now := s.set.host.Clock.Read()
	s.mu.Lock()
	if s.forgotten {
		s.mu.Unlock()
		return nil
	}
	st := spareSteps.Get().(*step)
	s.prepare(st, now)
	if news != nil {
		news(st)
	}
	action := s.workload.decide(st)
	for s.keeper.carryOut(st, action) {
		action = s.workload.decide(st)
	}
	s.setTimer(s.workload.act(st, action), now)
	s.setWarning(s.warningAfter(st))
	start := st.start
	unused := action.Kind == scheduler.Forget && s.workload.running() == "" && !s.keeper.busy(st)
	s.mu.Unlock()

	*st = step{}
	spareSteps.Put(st)
	if unused {
		s.set.forget(s)
	}
	return start
}

func (s *shard) prepare(st *step, now clock.Reading) {
	h := s.set.host
	st.clock, st.permit, st.view = now, h.Permit(), s.job.view.Load()
	st.Node, st.Build, st.Now, st.Alive = h.Name, h.Build, now.Wall, st.permit.Alive
	st.Job, st.Requests = st.view.parsed.ForShard(s.index), st.view.requests
	st.Wanted = s.planned.Load() && st.view.Handler != nil && st.view.Kind == s.kind && st.permit.Phase == host.Serving
	s.keeper.prepare(st)
}

func (s *shard) setTimer(wake time.Time, now clock.Reading) {
	if !wake.Equal(s.wake) || now.Steps != s.wakeSteps {
		s.wake, s.wakeSteps = wake, now.Steps
		s.set.host.SetTimer(&s.timer, now.Deadline(wake), s.onTimer)
	}
}

// markForgotten ends the shard if it is still of no use, and reports whether it was.
func (s *shard) markForgotten() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	unwanted := !s.planned.Load() || s.set.host.Permit().Phase != host.Serving
	s.forgotten = unwanted && s.machine.Idle() && s.workload.running() == ""
	if s.forgotten {
		s.set.host.SetTimer(&s.timer, time.Time{}, nil)
		s.setWarning("")
	}
	return s.forgotten
}

const (
	stuckWarning = "stuck: its handler was cancelled and has not returned"
	// futureLimit is how far in the future a shard's last window may end before that is reported.
	futureLimit = time.Minute
)

func (s *shard) warningAfter(st *step) string {
	switch r := s.machine.Record(); {
	case !s.machine.Owned():
	case r.State == scheduler.Stuck:
		return stuckWarning
	case r.State == scheduler.Parked:
		return fmt.Sprintf("parked: its node died during %d attempts", r.Seen())
	case !r.Fresh && r.Since.Sub(st.Now) > futureLimit:
		return fmt.Sprintf("it has run up to %s, which is in the future; wait until then, or reset it", r.Since.Format(time.RFC3339))
	}
	return st.warning
}

func (s *shard) setWarning(warning string) {
	if warning == s.warning {
		return
	}
	s.warning = warning
	var err error
	if warning != "" {
		err = errors.New(warning)
	}
	s.set.host.Warnings.Set(fmt.Sprintf("job %q shard %d", s.job.name, s.index), err)
}
