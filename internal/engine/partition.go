package engine

import (
	"context"
	"sync"
	"time"

	"github.com/rota/rota/internal/due"
	"github.com/rota/rota/job"
	"github.com/rota/rota/registry"
	"github.com/rota/rota/wheel"
)

// lookahead is how many due tasks of a queue are read ahead of a free worker. They
// are not claimed, so they can still be cancelled.
const lookahead = 256

// tasks is the node's work on queues. mu guards flights and all of its queues and partitions.
type tasks struct {
	mu      sync.Mutex
	flights map[registry.TaskID]*flight
	// wg waits for the goroutines that follow partitions.
	wg sync.WaitGroup
}

// queue is one declaration of a queue.
type queue struct {
	name       string
	partitions int
	// workers holds a token for each task from its claim to its handler's return.
	workers chan struct{}

	// ready takes turns among the partitions that have a task due.
	ready []*partition
	// ahead counts the flights that have no worker yet.
	ahead int
	// showing is set while a goroutine tells operators how many tasks are running.
	showing bool
}

func newQueue(spec job.Spec) *queue {
	return &queue{name: spec.Name, partitions: spec.Shards, workers: make(chan struct{}, spec.MaxPerNode)}
}

// partition is one spell of owning a queue's shard. It keeps a hint for each
// pending task, and one timer, for the first. A hint is only a reason to read the
// task, so a stale one does no harm.
type partition struct {
	engine  *Engine
	queue   *queue
	index   int
	token   int64
	session *registry.Session
	ctx     context.Context
	close   context.CancelFunc

	// view is nil while no task may be claimed.
	view  *jobView
	hints due.Index
	// listed means that the partition is in queue.ready.
	listed bool
	timer  wheel.Timer
	// wake is the Due that timer is set for, or 0.
	wake int64
}

// steerPartition runs a partition for as long as the shard is owned and wanted.
func (s *shard) steerPartition(t *turn) {
	q := t.view.queue
	if s.partition != nil && s.partition.queue != q || !s.machine.Owned() || s.machine.Record().Owner == "" {
		s.closePartition()
	}
	if q == nil || !s.machine.Owned() || s.machine.Record().Owner == "" {
		return
	}
	e := s.engine
	e.tasks.mu.Lock()
	defer e.tasks.mu.Unlock()
	if s.partition == nil {
		p := &partition{engine: e, queue: q, index: s.index, token: s.machine.Record().Token, session: s.life.session}
		p.ctx, p.close = context.WithCancel(p.session.Context())
		e.tasks.wg.Go(func() { p.session.FollowTasks(p.ctx, q.name, p.index, p) })
		s.partition = p
	}
	p := s.partition
	// The clock may have stepped, so the timer is set anew.
	if p.view, p.wake = nil, 0; t.Wanted && t.MayStart && !t.Rules.Paused() {
		p.view = t.view
	}
	p.dispatch()
}

// closePartition comes before the release is stored. Tasks that are claimed go on.
func (s *shard) closePartition() {
	p := s.partition
	if p == nil {
		return
	}
	s.partition = nil
	s.engine.tasks.mu.Lock()
	defer s.engine.tasks.mu.Unlock()
	p.close()
	p.timer.Stop()
	p.view, p.hints = nil, due.Index{}
}

// change edits the hints, and acts on the result.
func (p *partition) change(edit func()) {
	p.engine.tasks.mu.Lock()
	defer p.engine.tasks.mu.Unlock()
	if p.ctx.Err() == nil {
		edit()
	}
	p.dispatch()
}

// Reset implements registry.HintSink.
func (p *partition) Reset() { p.change(func() { p.hints = due.Index{} }) }

// Loaded implements registry.HintSink.
func (p *partition) Loaded(hints []registry.Hint) {
	p.change(func() {
		for _, h := range hints {
			if h.Due != registry.Never {
				p.hints.Add(h.ID, h.Due)
			}
		}
	})
}

// Changed implements registry.HintSink.
func (p *partition) Changed(hints []registry.Hint) {
	p.change(func() {
		for _, h := range hints {
			if h.Due == registry.Never {
				p.hints.Remove(h.ID)
			} else {
				p.hints.Set(h.ID, h.Due)
			}
		}
	})
}

// dispatch starts flights for the queue's due tasks, as far as there is room.
func (p *partition) dispatch() {
	q, now := p.queue, p.engine.clock.Read()
	if !p.listed {
		p.listed, q.ready = true, append(q.ready, p)
	}
	for len(q.ready) > 0 && q.ahead < lookahead {
		next := q.ready[0]
		q.ready[0], q.ready = nil, q.ready[1:]
		id, at, ok := next.hints.First()
		if next.listed = ok && next.view != nil && at <= now.Wall.UnixMilli(); next.listed {
			q.ready = append(q.ready, next)
			next.hints.Remove(id)
			next.launch(id)
		} else if ok && next.view != nil && at != next.wake {
			next.timer.Stop()
			next.wake = at
			next.timer = p.engine.wheel.AtFunc(now.Mono.Add(time.UnixMilli(at).Sub(now.Wall)), next.onTimer)
		}
	}
}

func (p *partition) onTimer() { p.change(func() { p.wake = 0 }) }

// showWorking tells operators how many of the queue's tasks run here, once a
// second for as long as any do. It stops with the session.
func (p *partition) showWorking() {
	e, q, shown := p.engine, p.queue, 0
	for {
		select {
		case <-time.After(time.Second):
		case <-p.session.Context().Done():
		}
		running := len(q.workers)
		var err error
		if running != shown {
			shown, err = running, p.session.ShowWorking(q.name, running)
		}
		e.tasks.mu.Lock()
		q.showing = err == nil && p.session.Context().Err() == nil && (shown > 0 || len(q.workers) > 0)
		done := !q.showing
		e.tasks.mu.Unlock()
		if done {
			return
		}
	}
}
