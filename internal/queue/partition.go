package queue

import (
	"context"
	"slices"
	"time"

	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
)

// Work says how a partition's tasks are run. The zero Work claims none.
type Work struct {
	Job     *jobstate.Parsed
	Handler job.Handler
	// Workers is how many of the queue's tasks may run on the node at once.
	Workers int
}

// Partition is one of a queue's shards, from when the node acquires it until it lets go.
type Partition struct {
	queue   *queue
	index   int
	token   int64
	session host.Session
	// ctx ends when the partition is closed, or its session ends.
	ctx    context.Context
	cancel context.CancelFunc

	// These are guarded by queue.mu. hints has each pending task that is not active.
	work  Work
	hints dueIndex
}

func (q *queue) open(index int, session host.Session, token int64) *Partition {
	p := &Partition{queue: q, index: index, token: token, session: session}
	p.ctx, p.cancel = context.WithCancel(session.Context())
	q.mu.Lock()
	defer q.mu.Unlock()
	q.partitions = append(q.partitions, p)
	q.host.Go(func() { session.FollowTasks(p.ctx, q.name, index, (*hintSink)(p)) })
	return p
}

// Update sets how tasks are run from now on. Call it also when the clock has stepped.
func (p *Partition) Update(work Work) {
	p.edit(func() {
		p.work, p.queue.wake = work, time.Time{}
		if work.Job != nil {
			p.queue.workers = work.Workers
		}
	})
}

// Close stops claiming. Tasks that are claimed go on, as a claim does not depend on the partition.
func (p *Partition) Close() {
	q := p.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	p.cancel()
	p.work, p.hints = Work{}, dueIndex{}
	q.partitions = slices.DeleteFunc(q.partitions, func(other *Partition) bool { return other == p })
	for _, t := range q.active {
		if t.partition == p && t.onlyWaits() {
			t.drop()
		}
	}
	q.wakeUp()
}

// edit changes a partition that is open, and has the queue act on the result.
func (p *Partition) edit(change func()) {
	p.queue.mu.Lock()
	defer p.queue.mu.Unlock()
	if p.ctx.Err() == nil {
		change()
		p.queue.wakeUp()
	}
}

// hintSink is a partition as a store.HintSink.
type hintSink Partition

func (s *hintSink) Reset() { (*Partition)(s).edit(func() { s.hints = dueIndex{} }) }

func (s *hintSink) Loaded(hints []store.Hint) {
	(*Partition)(s).edit(func() {
		for _, h := range hints {
			if h.Due != store.Never {
				s.hints.Add(h.ID, h.Due)
			}
		}
	})
}

func (s *hintSink) Changed(hints []store.Hint) {
	q := s.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	for _, h := range hints {
		// What was read ahead is out of date.
		if t := q.active[h.ID]; t != nil && t.onlyWaits() {
			t.drop()
			q.wakeUp()
		}
		if h.Due == store.Never {
			s.hints.Remove(h.ID)
			continue
		}
		s.hints.Set(h.ID, h.Due)
		// Most tasks are submitted well ahead, and change nothing for now.
		if q.wake.IsZero() || readTime(h.Due).Before(q.wake) {
			q.wakeUp()
		}
	}
}
