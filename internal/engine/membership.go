package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rota/rota/internal/clock"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
)

// belong keeps the node registered, with a new lease whenever one is lost. It
// joins while joining lasts, and stays while staying does, which covers the
// drain. It returns an error only if the node must not join at all.
func (e *Engine) belong(joining, staying context.Context) error {
	defer e.leaveStandby()
	for rejoined := false; ; rejoined = true {
		session, info, err := e.join(joining, rejoined)
		if err != nil && joining.Err() != nil {
			return nil
		} else if err != nil {
			return fmt.Errorf("rota: %w", err)
		}
		e.log.Info("joined", zap.String("lease", session.ID()))
		e.setSession(session)
		e.leaveStandby()
		e.refreshBroadcasts()

		// Runs are cancelled at once, however long the leader's work takes to stop.
		spare := context.AfterFunc(session.Context(), func() { e.leaseLost(session) })
		ctx, cancel := until(session.Context(), staying)
		e.serve(ctx, session, info, rejoined)
		cancel()
		lost := session.Context().Err() != nil
		if spare() && lost {
			e.leaseLost(session) // serve saw the end first.
		}
		if lost {
			e.log.Warn("lost the lease", zap.String("lease", session.ID()), zap.Error(context.Cause(session.Context())))
		}
		session.Close()
		e.setSession(nil)
		// If only the registration was deleted, the lease may still hold the leader key.
		if staying.Err() == nil || e.running.Load() == 0 && e.shouldRevoke.Load() {
			session.Revoke()
		}
	}
}

// until returns a context that also ends when other does.
func until(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(other, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

func (e *Engine) join(ctx context.Context, rejoined bool) (*store.Session, store.NodeInfo, error) {
	info := e.config.Node
	format, err := e.store.ReadFormat(ctx)
	if err := errors.Join(ctx.Err(), err); err != nil {
		return nil, info, err
	}
	e.onStandby.Store(!format.Current())
	// Shards are handed over as soon as the node shows up, so it must be listening.
	select {
	case <-e.live:
	case <-ctx.Done():
		return nil, info, ctx.Err()
	}
	if !rejoined {
		if err := e.checkCatalog(); err != nil {
			return nil, info, err
		}
	}
	e.clock.Join()
	for {
		info.Pages, info.Started = e.catalog.restart(), e.clock.Read().Wall.Truncate(time.Second)
		session, err := e.store.Join(ctx, store.SessionConfig{
			TTL: e.config.LeaseTTL, Node: info, Quota: e.config.Quota, Working: e.working, Lapsed: e.leaseLost,
		})
		if !errors.Is(err, store.ErrNotMigrated) {
			return session, info, err
		}
		if err := e.standBy(ctx); err != nil {
			return nil, info, err
		}
	}
}

// working is the watchdog: a node that cannot schedule lets its lease run out.
func (e *Engine) working() bool { return time.Since(*e.beat.Load()) < e.config.LeaseTTL }

// leaseLost cancels the node's runs when its guard lapses or its session ends.
func (e *Engine) leaseLost(session *store.Session) {
	// Not on the caller's goroutine, which keeps the lease alive.
	go e.sweep(false)
	if !e.lapsed.Swap(true) {
		e.log.Warn("the lease may have expired; cancelling all runs", zap.String("lease", session.ID()))
		e.emit(job.Event{Kind: job.LeaseLost, At: time.Now()})
	}
}

func (e *Engine) setSession(session *store.Session) {
	e.session.Store(session)
	for _, name := range e.jobNames() {
		e.editJob(name, func(*jobState) {})
	}
}

// serve keeps what etcd says of this node true, until ctx ends.
func (e *Engine) serve(ctx context.Context, session *store.Session, info store.NodeInfo, rejoined bool) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { e.answerPings(ctx, session) })
	wg.Go(func() {
		// A leader stores times too.
		if e.checkClock(ctx, session) {
			wg.Go(func() { e.showClock(ctx, session) })
			wg.Go(func() {
				if session.RaiseTokenBase(ctx, e.clock.Read().Wall) == nil {
					e.sweep(false)
				}
			})
			e.contend(ctx, session, rejoined)
		}
	})
	joined := time.Now()
	// The leader plans for a node only once it has declared.
	e.awaitClockVerdict(ctx)
	if !rejoined {
		close(e.clockChecked)
	}
	// These calls fail only when ctx has ended.
	for ctx.Err() == nil {
		now := e.clock.Read()
		if reason := e.whyDraining(now); reason != info.Draining || now.Refused() != info.ClockRefused {
			if now.Refused() {
				info.Started = now.Wall.Add(-time.Since(joined)).Truncate(time.Second)
			}
			info.Draining, info.ClockRefused = reason, now.Refused()
			_ = session.Announce(ctx, info)
		}
		e.evictOutdated(ctx, session)
		e.catalog.send(func(pages map[int]string) { _ = session.Declare(ctx, pages) })
		select {
		case <-ctx.Done():
		case <-e.chores:
		}
	}
}

func (e *Engine) whyDraining(now clock.Reading) string {
	switch {
	case e.stage.Load() >= draining:
		return "shutting down"
	case e.benched.Load():
		return "drained by an operator"
	case !now.Trusted:
		return "its clock is wrong"
	default:
		return ""
	}
}
