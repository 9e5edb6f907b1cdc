package engine

import (
	"context"
	"slices"
	"time"

	"github.com/rota/rota/internal/due"
	"github.com/rota/rota/internal/store"
)

// partition is one spell of owning a queue's shard. It keeps a hint for each
// pending task. A hint is only a reason to read the task, so a stale one does no harm.
type partition struct {
	engine  *Engine
	queue   *queue
	index   int
	token   int64
	session *store.Session
	ctx     context.Context
	close   context.CancelFunc

	// view is nil while no task may be claimed.
	view  *jobView
	hints due.Index
}

// steerPartition runs a partition for as long as the shard is owned.
func (s *shard) steerPartition(t *turn) {
	q := t.view.queue
	owned := q != nil && s.machine.Owned() && s.machine.Record().Owner != ""
	if s.partition != nil && (!owned || s.partition.queue != q) {
		s.closePartition()
	}
	if !owned {
		return
	}
	e := s.engine
	if s.partition == nil {
		p := &partition{engine: e, queue: q, index: s.index, token: s.machine.Record().Token, session: s.life.session}
		p.ctx, p.close = context.WithCancel(p.session.Context())
		p.change(func() { q.owned, e.tasks.open[s.id()] = append(q.owned, p), p })
		e.tasks.wg.Go(func() { p.session.FollowTasks(p.ctx, q.name, p.index, p) })
		s.partition = p
	}
	p := s.partition
	p.change(func() {
		// The clock may have stepped, so the timer is set anew.
		if p.view, q.wake = nil, (time.Time{}); t.Wanted && t.MayStart && !t.Job.Paused() {
			p.view = t.view
		}
	})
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
	delete(s.engine.tasks.open, s.id())
	p.view, p.hints = nil, due.Index{}
	p.queue.owned = slices.DeleteFunc(p.queue.owned, func(other *partition) bool { return other == p })
	for _, f := range s.engine.tasks.flights {
		if f.partition == p && f.idle() {
			f.land(time.Time{})
		}
	}
	p.queue.kick()
}

// change edits an open partition, and has the queue act on the result.
func (p *partition) change(edit func()) {
	p.engine.tasks.mu.Lock()
	defer p.engine.tasks.mu.Unlock()
	if p.ctx.Err() == nil {
		edit()
		p.queue.kick()
	}
}

// Reset implements registry.HintSink.
func (p *partition) Reset() { p.change(func() { p.hints = due.Index{} }) }

// Loaded implements registry.HintSink.
func (p *partition) Loaded(hints []store.Hint) {
	p.change(func() {
		for _, h := range hints {
			if h.Due != store.Never {
				p.hints.Add(h.ID, h.Due)
			}
		}
	})
}

// Changed implements registry.HintSink.
func (p *partition) Changed(hints []store.Hint) {
	t, q := &p.engine.tasks, p.queue
	t.mu.Lock()
	defer t.mu.Unlock()
	if p.ctx.Err() != nil {
		return
	}
	for _, h := range hints {
		// What was read ahead is out of date.
		if f := t.flights[p.task(h.ID)]; f != nil && f.idle() {
			f.land(time.Time{})
			q.kick()
		}
		if h.Due == store.Never {
			p.hints.Remove(h.ID)
			continue
		}
		// Most tasks are submitted well ahead, and change nothing for now.
		if p.hints.Set(h.ID, h.Due); q.wake.IsZero() || readTime(h.Due).Before(q.wake) {
			q.kick()
		}
	}
}

func (p *partition) task(id string) store.TaskID {
	return store.TaskID{Queue: p.queue.name, Partition: p.index, ID: id}
}
