package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/rota/rota/job"
)

const (
	// maxGrace is the most that cancelled handlers get to return. With the default
	// drain timeout, a stop then fits Kubernetes' default 30 seconds.
	maxGrace = 5 * time.Second
	// flushPatience is how long the last writes may go without progress. It
	// outlasts an etcd election.
	flushPatience = 3 * time.Second
)

// drain hands every shard over: idle ones at once, busy ones as their runs end.
func (e *Engine) drain() error {
	idle := func() bool { return e.running.Load() == 0 }
	e.stage.Store(draining)
	e.chores.raise()
	e.sweep(false)
	if !e.await(e.config.DrainTimeout, idle) {
		e.stage.Store(aborting)
		e.sweep(false)
		// A handler that waits for its checkpoint to be stored is not ignoring anything.
		if grace := min(max(e.config.DrainTimeout, time.Second), maxGrace); !e.await(grace*3/4, idle) {
			e.stage.Store(abandoning)
			e.sweep(false)
			e.await(grace/4, idle)
		}
	}

	flushed := e.flush()
	if !flushed {
		e.log.Warn("etcd did not take the hand-over; the shards move when the lease expires",
			zap.Int64("unsettled", e.unsettled.Load()))
		e.emit(job.Event{Kind: job.LeaseLost, At: time.Now()})
	}
	e.shouldRevoke.Store(flushed)
	stuck := e.runningIDs()
	if len(stuck) == 0 {
		return nil
	}
	// The lease is left to expire, and must not keep the cluster leaderless till then.
	if term := e.term.Load(); term != nil {
		ctx, cancel := context.WithTimeout(e.values, time.Second)
		defer cancel()
		_ = term.Resign(ctx)
	}
	return fmt.Errorf("rota: %d handlers ignored their cancellation, and keep their shards until the lease expires: %q",
		len(stuck), stuck[:min(len(stuck), 10)])
}

// stopping reports whether the node has been told to stop. A handler can learn of that
// before drain does, so it also makes sure that no further run starts.
func (e *Engine) stopping() bool {
	select {
	case <-e.stop:
		e.stage.CompareAndSwap(serving, draining)
	default:
	}
	return e.stage.Load() >= draining
}

// flush waits until only stuck handlers are left.
func (e *Engine) flush() bool {
	for {
		left := e.unsettled.Load()
		if left <= e.running.Load() {
			return true
		}
		session := e.session.Load()
		if session == nil || !session.Guard().Holds(time.Now()) ||
			!e.await(flushPatience, func() bool { return e.unsettled.Load() < left }) {
			return false
		}
	}
}

// await reports whether done came true in time.
func (e *Engine) await(patience time.Duration, done func() bool) bool {
	timeout := time.After(patience)
	for !done() {
		select {
		case <-e.progress:
		case <-timeout:
			return done()
		}
	}
	return true
}

func (e *Engine) runningIDs() (ids []string) {
	for _, s := range e.allShards() {
		s.mu.Lock()
		if s.attempt != nil {
			ids = append(ids, s.attempt.run.ID)
		}
		s.mu.Unlock()
	}
	for _, c := range e.tasks.calls() {
		ids = append(ids, c.run.ID)
	}
	slices.Sort(ids)
	return ids
}
