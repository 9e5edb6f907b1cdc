package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/migrate"
	"github.com/rota/rota/internal/store"
)

const (
	standbyTopic   = "standby"
	migrationTopic = "migrate the storage format"

	// A standby's watch shows old nodes leaving, but not how another standby's
	// migration is going. These are the waits between its readings of the format.
	waitingPoll   = 5 * time.Second
	migratingPoll = 50 * time.Millisecond
)

// standBy waits until the namespace is in this build's format, and migrates it if that falls
// to this node. The standby's registration lasts until leaveStandby, so that the node is
// ready without a break.
//
// That registration is apart from those of working nodes, and has no declarations. An old
// leader therefore plans nothing for it, and goes on with the old nodes' specs.
func (m *member) standBy(ctx context.Context) error {
	m.closeStandby()
	m.host.Publish(func(p *host.Permit) { p.Standby = true })
	m.shards.Refresh(m.catalog.names(jobstate.Broadcast)...)
	// An outage that ended this node's lease has ended the old nodes' too. They get
	// the time to register again, or a brief outage would lock them out for good.
	for hold := time.Duration(0); ; hold = m.config.LeaseTTL {
		info := m.config.Node
		info.Started = m.now().Truncate(time.Second)
		session, err := m.store.Join(ctx, store.SessionConfig{
			TTL: m.config.LeaseTTL, Node: info, Quota: m.config.Quota, Standby: true,
			Working: m.watcher.responsive, Lapsed: func(*store.Session) {},
		})
		if err != nil {
			return err
		}
		m.standby.Store(session)
		err = m.awaitMigration(ctx, session, time.Now().Add(hold))
		if err == nil || ctx.Err() != nil || errors.Is(err, store.ErrFormat) {
			return err
		}
		m.host.Log.Warn("lost the standby's lease", zap.String("lease", session.ID()))
		m.closeStandby()
	}
}

func (m *member) awaitMigration(ctx context.Context, session *store.Session, notBefore time.Time) error {
	ctx, cancel := until(ctx, session.Context())
	defer cancel()
	for {
		format, err := m.store.ReadFormat(ctx)
		if err != nil || format.Current() {
			return err
		}
		wait, old := migratingPoll, len(m.watcher.peers.Load().byID)
		switch {
		case format.MigratingFrom == 0 && old > 0:
			wait = waitingPoll
			m.host.Warnings.Set(standbyTopic, fmt.Errorf(
				"this node takes no work until all nodes of storage format %d have stopped; still running: %d", format.Version, old))
			m.createQueues(ctx, session)
		case format.MigratingFrom == 0 && time.Now().Before(notBefore):
			wait = time.Until(notBefore)
			m.host.Warnings.Set(standbyTopic, errors.New("this node takes no work yet: after an outage, older nodes get time to return"))
		default:
			m.host.Warnings.Set(standbyTopic, fmt.Errorf("this node takes no work until the migration to storage format %d has ended", store.Format))
			migrated, err := migrate.Migrate(ctx, m.store, session, m.now)
			if migrated {
				m.host.Log.Info("migrated the storage format", zap.Int("format", store.Format))
				return nil
			} else if ctx.Err() == nil {
				m.problems.Set(migrationTopic, err)
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-m.watcher.changed:
		case <-time.After(wait):
		}
	}
}

// createQueues stores the queues that only the new build declares. A standby's process
// is ready, so it may submit tasks to them.
func (m *member) createQueues(ctx context.Context, session *store.Session) {
	for _, name := range m.catalog.names(jobstate.Queue) {
		if spec := m.catalog.lookup(name).spec; spec != nil && !m.shards.Stored(name).Exists() {
			_ = session.CreateQueue(ctx, name, spec, m.now()) // It fails only when ctx has ended.
		}
	}
}

// leaveStandby does nothing for a node that is no standby.
func (m *member) leaveStandby() {
	m.closeStandby()
	if m.host.Permit().Standby {
		m.host.Publish(func(p *host.Permit) { p.Standby = false })
		m.host.Warnings.Set(standbyTopic, nil)
		m.problems.Set(migrationTopic, nil)
	}
}

func (m *member) closeStandby() {
	if session := m.standby.Swap(nil); session != nil {
		session.Close()
		session.Revoke()
	}
}

// evictOldFormat removes old nodes that read the format before it changed, and registered afterwards.
func (m *member) evictOldFormat(ctx context.Context, session *store.Session) {
	for id, peer := range m.watcher.peers.Load().byID {
		// The watch may still show old nodes that left before the migration.
		if peer.oldFormat {
			_ = session.Evict(ctx, id) // It fails only when ctx has ended.
		}
	}
}
