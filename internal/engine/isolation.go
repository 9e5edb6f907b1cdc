package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/clock"
	"github.com/rota/rota/internal/task"
)

// isolationTick is how often the line of suspects is looked at while some wait.
const isolationTick = 50 * time.Millisecond

// suspect is a shard or a task that was running during a crash.
type suspect interface {
	// askAgain is called, with no lock held, when the answer to its ask has changed. It must not block.
	askAgain()
}

// isolation is the process's failover.Suspects. Its lock is taken last.
type isolation struct {
	clock   *clock.Clock
	changed signal

	mu       sync.Mutex
	suspects failover.Suspects[suspect]
}

func (i *isolation) ask(who suspect, suspicion failover.Suspicion) (_ failover.Overlap, ok bool) {
	now := i.clock.Read().Wall
	i.mu.Lock()
	defer i.mu.Unlock()
	overlap, ok := i.suspects.Ask(who, suspicion, now)
	if !ok {
		i.changed.raise()
	}
	return overlap, ok
}

func (i *isolation) unmarked(who suspect) { i.change(func() { i.suspects.Unmarked(who) }) }
func (i *isolation) leave(who suspect)    { i.change(func() { i.suspects.Leave(who) }) }

func (i *isolation) change(edit func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	edit()
	if i.suspects.Waiting() > 0 {
		i.changed.raise()
	}
}

// run starts suspects as their turns come. It also keeps a warning up while some wait.
func (i *isolation) run(ctx context.Context, warn func(topic string, err error)) {
	var tick <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-i.changed:
		case <-tick:
		}
		now := i.clock.Read().Wall
		i.mu.Lock()
		changed, waiting := i.suspects.Advance(now), i.suspects.Waiting()
		i.mu.Unlock()
		for _, who := range changed {
			who.askAgain()
		}
		var warning error
		tick = nil
		if waiting > 0 {
			tick, warning = time.After(isolationTick), errIsolating
		}
		warn("crash isolation", warning)
	}
}

var errIsolating = errors.New("runs and tasks that were in progress during two crashes are starting one at a time, to find the cause")

// standing is a shard's place among the suspects. It is guarded by shard.mu.
type standing struct {
	// listed means that it has one, and asked that the present step has asked for it.
	listed, asked bool
}

// Admit implements failover.Admitter.
func (s *shard) Admit(suspicion failover.Suspicion) (_ failover.Overlap, ok bool) {
	s.standing = standing{listed: true, asked: true}
	return s.engine.isolation.ask(s, suspicion)
}

func (s *shard) askAgain() { s.poke(false) }

// updateStanding follows a step. saved says whether etcd held all that the shard knew before it.
func (s *shard) updateStanding(saved bool) {
	switch {
	case !s.standing.listed:
	case saved && !s.standing.asked && s.attempt == nil:
		s.standing.listed = false
		s.engine.isolation.leave(s)
	case s.machine.Saved() && !s.machine.Record().Alone, s.attempt != nil && s.attempt.orphaned:
		s.engine.isolation.unmarked(s)
	}
	s.standing.asked = false
}

// admit reports whether a task that is due may be claimed as far as other suspects are
// concerned. If not, it waits for them without a worker. The caller holds tasks.mu.
func (f *flight) admit() bool {
	suspicion, starts := f.stored.Task.NextAttempt()
	if !starts || !suspicion.Suspect() {
		return true
	}
	overlap, ok := f.partition.engine.isolation.ask(f, suspicion)
	f.suspect, f.overlap = true, overlap
	if !ok {
		f.enter(isolated)
	}
	return ok
}

func (f *flight) askAgain() {
	e := f.partition.engine
	e.tasks.mu.Lock()
	defer e.tasks.mu.Unlock()
	switch {
	case f.idle():
		e.isolation.unmarked(f)
		f.enter(waiting)
		f.partition.queue.kick()
	case f.call != nil && !f.unmarking:
		// One that is still being claimed has no call, and is asked again at the next tick.
		f.unmarking = true
		e.tasks.wg.Go(f.call.storeOverlap)
	}
}

// storeOverlap records that another suspect is about to start beside a running task.
func (c *taskCall) storeOverlap() {
	c.mu.Lock()
	defer c.mu.Unlock()
	f, isolation := c.flight, &c.engine.isolation
	if c.returned || !f.isMine() {
		return // The flight is about to end, and then leaves.
	}
	overlap, _ := isolation.ask(f, f.stored.Task.Suspicion)
	if f.stored.Task.Newest {
		// It fails only if the task is no longer this node's to write.
		_ = f.update(func(t task.Record) *task.Record { return t.Beside(overlap) })
	}
	isolation.unmarked(f)
}
