package engine

import (
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/job"
	"github.com/rota/rota/registry"
)

const (
	// A task that is running on another live node is looked at again this often.
	lookAgain = 500 * time.Millisecond
	// A refused claim waits this long, in case the watch that would explain it has stalled.
	afterRefusal = 20 * time.Millisecond
)

// flight takes one task from its hint to its last write, on a goroutine of its
// own. A process has at most one flight of a task, across leases too.
type flight struct {
	call
	partition *partition
	id        registry.TaskID

	// calling means that the handler has not returned, and again that another hint
	// came up meanwhile. tasks.mu guards both.
	calling, again bool
	// lapsed is closed when the guard lapses during the call.
	lapsed chan struct{}
	lapse  sync.Once

	// mu orders the writes after the claim, and guards stored.
	mu     sync.Mutex
	stored registry.StoredTask
}

// launch is called under tasks.mu.
func (p *partition) launch(id string) {
	e := p.engine
	f := &flight{partition: p, id: registry.TaskID{Queue: p.queue.name, Partition: p.index, ID: id}}
	if other := e.tasks.flights[f.id]; other != nil {
		other.again = true
		return
	}
	if e.tasks.flights == nil {
		e.tasks.flights = map[registry.TaskID]*flight{}
	}
	e.tasks.flights[f.id] = f
	p.queue.ahead++
	e.unsettled.Add(1)
	go f.fly()
}

func (f *flight) fly() {
	p := f.partition
	// retryAt, if set, is when the task needs another look that no watch event will ask for.
	var retryAt time.Time
	defer func() { f.land(retryAt) }()

	var due bool
	if due, retryAt = f.read(); due {
		select {
		case p.queue.workers <- struct{}{}:
		case <-p.ctx.Done():
			due = false
		}
	}
	view := f.boarded(due)
	if !due {
		return
	}
	if view != nil && f.claim(view) && f.start(view) {
		f.invoke(f, func(ending failover.Ending) { f.finish(view, ending) })
		return
	}
	<-p.queue.workers
	retryAt = p.engine.clock.Read().Wall.Add(afterRefusal)
}

// read reports whether the task can be claimed, or else when to look again.
func (f *flight) read() (due bool, retryAt time.Time) {
	p, e := f.partition, f.partition.engine
	tasks, err := p.session.LoadTasks(p.ctx, f.id)
	if err != nil {
		return false, time.Time{}
	}
	f.stored = tasks[0]
	task, now := f.stored.Task, e.clock.Read().Wall
	switch {
	case f.stored.Err != nil:
		e.log.Error("a task cannot be read, and will not run", zap.String("queue", f.id.Queue), zap.Error(f.stored.Err))
		return false, time.Time{}
	case task == nil || task.State == failover.TaskFailed:
		return false, time.Time{}
	case task.Due().After(now):
		return false, task.Due()
	case task.Owner != p.session.ID() && e.peers.Load().alive(task.Owner):
		return false, now.Add(lookAgain)
	}
	return true, time.Time{}
}

// boarded makes room for another read ahead, and returns the view to claim under, if any.
func (f *flight) boarded(working bool) *jobView {
	p, e := f.partition, f.partition.engine
	e.tasks.mu.Lock()
	defer e.tasks.mu.Unlock()
	p.queue.ahead--
	p.dispatch()
	if working && !p.queue.showing && p.ctx.Err() == nil {
		p.queue.showing = true
		e.tasks.wg.Go(p.showWorking)
	}
	return p.view
}

// claim reports whether the task is now this node's to run.
func (f *flight) claim(view *jobView) bool {
	p, was := f.partition, f.stored.Task
	w := registry.TaskWrite{
		ID: f.id, Was: f.stored, IfQueue: view.rules.Revision,
		Task: was.Claim(p.session.ID(), p.engine.clock.Read().Wall, rand.Float64()),
	}
	if was.Owner != p.session.ID() {
		w.IfGone = was.Owner
	}
	revision, _ := p.session.StoreTask(w)
	if revision == 0 {
		return false
	}
	f.stored.Task, f.stored.Revision = w.Task, revision
	if was.Crashes >= failover.MaxRecoveries && was.State == failover.TaskRunning {
		p.engine.log.Error("a task keeps killing its node, and has failed", zap.String("queue", f.id.Queue), zap.String("task", f.id.ID))
	}
	return w.Task.State == failover.TaskRunning
}

// start checks the guard and the clock once more, and puts the task back if they say no.
func (f *flight) start(view *jobView) bool {
	p, e := f.partition, f.partition.engine
	run := f.stored.Task.Run(view.rules, f.id.ID, p.index, p.token)
	now := e.clock.Read()
	// Under the lock, so that either this sees a lapse or the sweep sees this.
	e.tasks.mu.Lock()
	allowed := p.session.Guard().AllowsStart(time.Now()) && e.stage.Load() == serving && !now.Wall.Before(run.ScheduledAt)
	if allowed {
		f.begin(e, view, run, now)
		f.calling, f.lapsed = true, make(chan struct{})
	}
	e.tasks.mu.Unlock()
	if !allowed {
		_ = f.update(failover.Task.Unclaim)
	}
	return allowed
}

func (f *flight) finish(view *jobView, ending failover.Ending) {
	e := f.engine
	e.tasks.mu.Lock()
	f.calling = false
	e.tasks.mu.Unlock()
	now := e.clock.Read()
	f.tell(ending, ending.Outcome(view.rules.Spec.Retries+1-f.run.Attempt), now)
	// The next claim can share a transaction with this write.
	<-f.partition.queue.workers
	// If the lease ends first, the task's next owner finds it running and recovers it.
	_ = f.update(func(t failover.Task) *failover.Task { return t.End(view.rules, ending, now.Wall, rand.Float64()) })
}

var errTaskGone = errors.New("rota: the task is no longer this run's")

// update changes the claimed task. It reads again after a refusal, since cancelling
// a recurring task edits it even while it runs.
func (f *flight) update(change func(failover.Task) *failover.Task) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	session := f.partition.session
	for f.stored.Task != nil && f.stored.Task.Owner == session.ID() {
		next := change(*f.stored.Task)
		revision, err := session.StoreTask(registry.TaskWrite{ID: f.id, Was: f.stored, Task: next})
		if err != nil {
			return job.ErrLeaseLost
		}
		if revision != 0 {
			f.stored.Task, f.stored.Revision = next, revision
			return nil
		}
		tasks, err := session.LoadTasks(session.Context(), f.id)
		if err != nil {
			return job.ErrLeaseLost
		}
		f.stored = tasks[0]
	}
	return errTaskGone
}

// SaveCheckpoint implements job.Control.
func (f *flight) SaveCheckpoint(value string) error {
	if !f.partition.session.Guard().Holds(time.Now()) {
		f.steer()
		return job.ErrLeaseLost
	}
	saved := make(chan error, 1)
	go func() {
		saved <- f.update(func(t failover.Task) *failover.Task {
			t.Checkpoint = failover.Bytes(value)
			return &t
		})
	}()
	select {
	case err := <-saved:
		f.steer()
		return err
	case <-f.lapsed:
		return job.ErrLeaseLost
	}
}

// land ends the flight, and leaves a hint if the task needs one.
func (f *flight) land(retryAt time.Time) {
	p, e := f.partition, f.partition.engine
	e.tasks.mu.Lock()
	delete(e.tasks.flights, f.id)
	again := f.again
	e.tasks.mu.Unlock()
	if again {
		// The hint may have been that of a later spell of owning the partition.
		if s := e.find(registry.ShardID{Job: f.id.Queue, Index: p.index}); s != nil {
			s.mu.Lock()
			p, retryAt = s.partition, time.Unix(0, 0)
			s.mu.Unlock()
		}
	}
	if p != nil && !retryAt.IsZero() {
		p.Loaded([]registry.Hint{{ID: f.id.ID, Due: registry.DueMillis(retryAt)}})
	}
	if e.unsettled.Add(-1); e.stage.Load() >= draining {
		e.progress.raise()
	}
}

// steer cancels the handler or asks it to yield, as the node's state calls for.
func (f *flight) steer() {
	cause := f.engine.whyCancel(f.partition.session.Guard())
	if cause != nil {
		f.cancel(cause)
	}
	if errors.Is(cause, job.ErrLeaseLost) {
		f.lapse.Do(func() { close(f.lapsed) })
	}
	if f.engine.stage.Load() >= draining {
		f.askToYield()
	}
}

// calling returns the flights whose handler has not returned.
func (t *tasks) calling() (flights []*flight) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range t.flights {
		if f.calling {
			flights = append(flights, f)
		}
	}
	return flights
}
