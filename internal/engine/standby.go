package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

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
func (e *Engine) standBy(ctx context.Context) error {
	e.closeStandby()
	e.onStandby.Store(true)
	e.refreshBroadcasts()
	// An outage that ended this node's lease has ended the old nodes' too. They get
	// the time to register again, or a brief outage would lock them out for good.
	for hold := time.Duration(0); ; hold = e.config.LeaseTTL {
		info := e.config.Node
		info.Started = e.clock.Read().Wall.Truncate(time.Second)
		session, err := e.store.Join(ctx, store.SessionConfig{
			TTL: e.config.LeaseTTL, Node: info, Quota: e.config.Quota, Standby: true,
			Working: e.working, Lapsed: func(*store.Session) {},
		})
		if err != nil {
			return err
		}
		e.standby.Store(session)
		err = e.awaitMigration(ctx, session, time.Now().Add(hold))
		if err == nil || ctx.Err() != nil || errors.Is(err, store.ErrFormat) {
			return err
		}
		e.log.Warn("lost the standby's lease", zap.String("lease", session.ID()))
		e.closeStandby()
	}
}

func (e *Engine) awaitMigration(ctx context.Context, session *store.Session, notBefore time.Time) error {
	ctx, cancel := until(ctx, session.Context())
	defer cancel()
	for {
		format, err := e.store.ReadFormat(ctx)
		if err != nil || format.Current() {
			return err
		}
		wait, old := migratingPoll, len(e.peers.Load().joined)
		switch {
		case format.MigratingFrom == 0 && old > 0:
			wait = waitingPoll
			e.warnings.Set(standbyTopic, fmt.Errorf(
				"this node takes no work until all nodes of storage format %d have stopped; still running: %d", format.Version, old))
			e.createQueues(ctx, session)
		case format.MigratingFrom == 0 && time.Now().Before(notBefore):
			wait = time.Until(notBefore)
			e.warnings.Set(standbyTopic, errors.New("this node takes no work yet: after an outage, older nodes get time to return"))
		default:
			e.warnings.Set(standbyTopic, fmt.Errorf("this node takes no work until the migration to storage format %d has ended", store.Format))
			migrated, err := migrate.Migrate(ctx, e.store, session, func() time.Time { return e.clock.Read().Wall })
			if migrated {
				e.log.Info("migrated the storage format", zap.Int("format", store.Format))
				return nil
			} else if ctx.Err() == nil {
				e.problems.Set(migrationTopic, err)
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-e.chores:
		case <-time.After(wait):
		}
	}
}

// createQueues stores the queues that only the new build declares. A standby's process
// is ready, so it may submit tasks to them.
func (e *Engine) createQueues(ctx context.Context, session *store.Session) {
	for _, name := range e.catalog.queues() {
		e.mu.Lock()
		stored := e.jobs[name] != nil && e.jobs[name].entry.Exists()
		e.mu.Unlock()
		if spec := e.catalog.spec(name); !stored && spec != nil {
			_ = session.CreateQueue(ctx, name, spec, e.clock.Read().Wall) // It fails only when ctx has ended.
		}
	}
}

// leaveStandby does nothing for a node that is no standby.
func (e *Engine) leaveStandby() {
	e.closeStandby()
	if e.onStandby.Swap(false) {
		e.warnings.Set(standbyTopic, nil)
		e.problems.Set(migrationTopic, nil)
	}
}

func (e *Engine) closeStandby() {
	if session := e.standby.Swap(nil); session != nil {
		session.Close()
		session.Revoke()
	}
}

// evictOutdated removes old nodes that read the format before it changed, and registered afterwards.
func (e *Engine) evictOutdated(ctx context.Context, session *store.Session) {
	for node := range e.peers.Load().outdated {
		// The watch may still show old nodes that left before the migration.
		_ = session.Evict(ctx, node) // It fails only when ctx has ended.
	}
}
