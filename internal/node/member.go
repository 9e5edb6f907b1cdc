package node

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/rota/rota/internal/health"
	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/shard"
	"github.com/rota/rota/internal/store"
)

// member is the node as a member of its cluster. It opens each session, and does the work that lasts as long as one.
type member struct {
	config   Config
	host     *host.Host
	store    *store.Store
	catalog  *catalog
	shards   *shard.Set
	watcher  *watcher
	problems *health.List
	// checkCatalog refuses declarations that conflict with etcd, and report describes the node.
	checkCatalog func() error
	report       func() store.Report

	// clockChecked is closed once the node has joined, and compared its clock if it could.
	clockChecked chan struct{}
	// standby is the node's session while it waits for a migration.
	standby atomic.Pointer[store.Session]
	// term is nil unless this node leads.
	term atomic.Pointer[store.Term]
	// compactions counts those that the node has made as leader, and earlyCompactions a part of them.
	compactions, earlyCompactions atomic.Int64
	// handedOver is set by a drain whose last writes reached etcd.
	handedOver atomic.Bool
}

// keepRegistered takes a new lease whenever one is lost. It joins until joining ends, and stays
// until staying does, which is after the drain. It returns an error only if the node must not join at all.
func (m *member) keepRegistered(joining, staying context.Context) error {
	defer m.leaveStandby()
	for rejoined := false; ; rejoined = true {
		session, info, err := m.join(joining, rejoined)
		if err != nil && joining.Err() != nil {
			return nil
		} else if err != nil {
			return fmt.Errorf("rota: %w", err)
		}
		m.host.Log.Info("joined", zap.String("lease", session.ID()))
		m.setSession(hostSession{session})
		m.leaveStandby()
		m.shards.Refresh(m.catalog.names(jobstate.Broadcast)...)

		// Runs are cancelled at once, however long the leader's work takes to stop.
		stopWaiting := context.AfterFunc(session.Context(), func() { m.watcher.leaseLost(session) })
		ctx, cancel := until(session.Context(), staying)
		m.serve(ctx, session, info, rejoined)
		cancel()
		lost := session.Context().Err() != nil
		if stopWaiting() && lost {
			m.watcher.leaseLost(session) // serve saw the end first.
		}
		if lost {
			m.host.Log.Warn("lost the lease", zap.String("lease", session.ID()), zap.Error(context.Cause(session.Context())))
		}
		session.Close()
		m.setSession(nil)
		// If only the registration was deleted, the lease may still hold the leader key.
		if staying.Err() == nil || m.host.Running.Load() == 0 && m.handedOver.Load() {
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

func (m *member) join(ctx context.Context, rejoined bool) (*store.Session, store.NodeInfo, error) {
	info := m.config.Node
	format, err := m.store.ReadFormat(ctx)
	if err := errors.Join(ctx.Err(), err); err != nil {
		return nil, info, err
	}
	m.host.Publish(func(p *host.Permit) { p.Standby = !format.Current() })
	// Shards are handed over as soon as the node is registered, so its watch must be live first.
	select {
	case <-m.watcher.live:
	case <-ctx.Done():
		return nil, info, ctx.Err()
	}
	if !rejoined {
		if err := m.checkCatalog(); err != nil {
			return nil, info, err
		}
	}
	m.host.Clock.Join()
	for {
		info.Pages, info.Started = m.catalog.markAllUnsent(), m.now().Truncate(time.Second)
		session, err := m.store.Join(ctx, store.SessionConfig{
			TTL: m.config.LeaseTTL, Node: info, Quota: m.config.Quota, Working: m.watcher.responsive, Lapsed: m.watcher.leaseLost,
		})
		if !errors.Is(err, store.ErrNotMigrated) {
			return session, info, err
		}
		if err := m.standBy(ctx); err != nil {
			return nil, info, err
		}
	}
}

func (m *member) now() time.Time { return m.host.Clock.Read().Wall }

// hostSession is a store's session as a host.Session.
type hostSession struct{ *store.Session }

func (s hostSession) Shard(id store.ShardID, generation int64, shards int) host.Record {
	return s.Session.Shard(id, generation, shards)
}

func (m *member) setSession(session host.Session) {
	m.host.Publish(func(p *host.Permit) { p.Session = session })
	m.shards.Refresh(m.shards.Jobs()...)
}

// serve keeps what etcd says of this node true, until ctx ends.
func (m *member) serve(ctx context.Context, session *store.Session, info store.NodeInfo, rejoined bool) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { m.answerPings(ctx, session) })
	wg.Go(func() {
		// All of these store times, so they wait for the clock to be accepted.
		if m.awaitClockAccepted(ctx, session) {
			wg.Go(func() { m.storeClockSamples(ctx, session) })
			wg.Go(func() {
				if session.RaiseTokenBase(ctx, m.now()) == nil {
					m.shards.StepAll()
				}
			})
			m.campaign(ctx, session, rejoined)
		}
	})
	joined := time.Now()
	m.awaitClockVerdict(ctx)
	if !rejoined {
		close(m.clockChecked)
	}
	// The calls to the session fail only when ctx has ended.
	for ctx.Err() == nil {
		now, reason := m.host.Clock.Read(), m.host.Permit().Refusal()
		if reason == "" && !now.Trusted {
			reason = "its clock is wrong"
		}
		if reason != info.Draining || now.Refused() != info.ClockRefused {
			if now.Refused() {
				info.Started = now.Wall.Add(-time.Since(joined)).Truncate(time.Second)
			}
			info.Draining, info.ClockRefused = reason, now.Refused()
			_ = session.Announce(ctx, info)
		}
		m.evictOldFormat(ctx, session)
		m.catalog.send(func(pages map[int]string) { _ = session.Declare(ctx, pages) })
		select {
		case <-ctx.Done():
		case <-m.watcher.changed:
		}
	}
}

// answerPings tells `rota doctor` how the node is. That goes through etcd, as nodes open no port.
func (m *member) answerPings(ctx context.Context, session *store.Session) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.watcher.pinged:
			_ = session.Report(ctx, m.report())
		}
	}
}
