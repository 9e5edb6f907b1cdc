package engine

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/clock"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
	"github.com/rota/rota/wheel"
)

// shard carries out the decisions of a failover.Shard. It outlives leases and
// generations for as long as its handler runs, which is how a process never
// overlaps itself.
type shard struct {
	engine *Engine
	job    *jobState
	index  int
	// mirror is nil unless the job is a broadcast. What it points to is guarded by mu.
	mirror *mirror
	// planned and order are written under Engine.mu.
	planned atomic.Bool
	order   atomic.Pointer[scheduler.Command]
	// ticket is guarded by job.slots.
	ticket ticket

	mu      sync.Mutex
	machine scheduler.Shard
	// life is what machine belongs to. Callbacks from another life are ignored.
	life life
	// keys is nil if life has no session.
	keys     *store.Shard
	retired  bool
	standing standing
	// attempt is the handler that has not returned, perhaps from an earlier life.
	attempt *attempt
	// partition is set while the shard is a queue's, and owned.
	partition *partition
	// savers wait for the next write, and saving for the one in flight.
	savers, saving []chan error
	// fanning holds a token while a batch of sub-tasks is on its way. It is made at first use.
	fanning chan struct{}
	// trouble is what the health board says of this shard.
	trouble string
	corrupt error

	timer wheel.Timer
	// wake is when timer fires, by the wall clock as of wakeSteps.
	wake      time.Time
	wakeSteps int
	onTimer   func()
}

type life struct {
	session             *store.Session
	created, generation int64
}

// turn is one visit to a shard, under its lock.
type turn struct {
	scheduler.Env
	clock clock.Reading
	view  *jobView
	guard failover.Guard
}

func newShard(e *Engine, j *jobState, index int, broadcast bool) *shard {
	s := &shard{engine: e, job: j, index: index, machine: scheduler.NewShard(index)}
	if broadcast {
		s.mirror = &mirror{}
	}
	s.onTimer = func() {
		t := s.lock()
		s.wake = time.Time{}
		// The wheel lets callbacks block, so an on-time run needs no goroutine of its own.
		if a := s.unlock(&t); a != nil {
			a.perform()
		}
	}
	return s
}

func (s *shard) id() store.ShardID { return store.ShardID{Job: s.job.name, Index: s.index} }

// poke steps the shard after a change around it.
func (s *shard) poke(stale bool) {
	t := s.lock()
	if stale {
		s.machine.Stale()
	}
	s.leave(&t)
}

// leave is unlock for callers that must not block.
func (s *shard) leave(t *turn) {
	if a := s.unlock(t); a != nil {
		go a.perform()
	}
}

// lock begins a turn, first starting a new life if the lease or generation has changed.
func (s *shard) lock() turn {
	e := s.engine
	t := turn{clock: e.clock.Read()}
	s.mu.Lock()
	if s.retired {
		return t
	}
	t.view = s.job.view.Load()
	session := e.session.Load()
	if now := (life{session, t.view.created, t.view.rules.Generation}); now != s.life && s.mirror == nil {
		s.restart(now, &t)
	}
	t.Env = scheduler.Env{
		Node: e.config.Node.Name, Build: e.config.Node.Build, Now: t.clock.Wall,
		Job: t.view.rules.ForShard(s.index), Requests: t.view.requests, Alive: e.peers.Load().alive, Suspects: s,
	}
	willing := s.planned.Load() && t.view.handler != nil && e.stage.Load() == serving
	if s.mirror != nil {
		t.Self, t.Wanted, t.MayStart = self, willing && t.view.broadcast != nil && !t.clock.Refused(), true
		t.guard = t.guard.Renewed(t.clock.Mono, time.Hour)
		return t
	}
	if order := s.order.Load(); order != nil {
		t.Command = *order
	}
	if session == nil {
		return t
	}
	t.Self, t.guard = session.ID(), session.Guard()
	t.Wanted = willing && t.view.broadcast == nil && t.clock.MayWork() && session.MayAcquire() && !e.benched.Load()
	// The guard is checked by a time read after any wait for the lock.
	if t.MayStart = t.guard.AllowsStart(time.Now()); !t.MayStart {
		e.blocked.Store(true)
	}
	return t
}

func (s *shard) restart(next life, t *turn) {
	if s.machine.Owned() {
		s.changedHands(job.Released, t)
	}
	if s.attempt != nil {
		s.attempt.orphaned = true
		s.attempt.stop(job.ErrLeaseLost, t.clock.Wall)
	}
	s.machine, s.life, s.corrupt = scheduler.NewShard(s.index), next, nil
	if s.keys = nil; next.session != nil {
		s.keys = next.session.Shard(s.id(), next.generation, t.view.rules.Spec.Shards)
	}
	s.answerSavers(job.ErrLeaseLost)
	s.closePartition()
}

// unlock steps the machine and ends the turn. It returns an attempt that the
// caller must perform, if one is to start.
func (s *shard) unlock(t *turn) *attempt {
	if s.retired {
		s.mu.Unlock()
		return nil
	}
	var action scheduler.Action
	if s.mirror == nil {
		action = s.step(t)
	} else {
		action = s.stepAlone(t)
	}
	var started *attempt
	switch action.Kind {
	case scheduler.Read:
		s.read()
	case scheduler.Store:
		s.store(action.Write)
	case scheduler.Start:
		started, action.Wake = s.start(t, action.Run), time.Time{} // The backlog sets its timer.
	}
	if s.attempt != nil && started == nil {
		s.attempt.steer(t, &action)
	}
	s.steerPartition(t)
	s.checkUp(t, &action)
	s.arm(t, action.Wake)
	done := action.Kind == scheduler.Forget && s.attempt == nil && !s.showing()
	s.mu.Unlock()
	if done {
		s.engine.forget(s)
	}
	return started
}

// step asks the machine what to do, and sees to the slot that it needs for that.
func (s *shard) step(t *turn) scheduler.Action {
	limit, slots := t.Job.Spec.MaxPerNode, &s.job.slots
	defer s.updateStanding(s.machine.Saved())
	t.MayStart = t.MayStart && s.attempt == nil
	t.Slot = limit == 0 || slots.holds(s)
	action := s.machine.Step(&t.Env)
	if action.Kind == scheduler.AwaitSlot && slots.take(s, limit) {
		t.Slot = true
		action = s.machine.Step(&t.Env)
	}
	if action.Kind != scheduler.AwaitSlot && !s.machine.WantsSlot() && s.attempt == nil {
		slots.give(s, limit)
	}
	return action
}

func (s *shard) arm(t *turn, wake time.Time) {
	if wake.Equal(s.wake) && t.clock.Steps == s.wakeSteps {
		return
	}
	s.timer.Stop()
	s.timer, s.wake, s.wakeSteps = wheel.Timer{}, wake, t.clock.Steps
	if !wake.IsZero() {
		s.timer = s.engine.wheel.AtFunc(t.clock.Deadline(wake), s.onTimer)
	}
}

// retire reports whether the shard is still of no use, and if so ends it.
func (s *shard) retire() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	unwanted := !s.planned.Load() || s.engine.stage.Load() != serving
	if s.retired = unwanted && s.machine.Idle() && s.attempt == nil; s.retired {
		s.timer.Stop()
		s.setTrouble("")
	}
	return s.retired
}
