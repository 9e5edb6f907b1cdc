package node

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/leader"
	"github.com/rota/rota/internal/migrate"
	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/internal/store"
)

// campaign stands for election whenever there is no leader, and leads when it wins.
// A draining leader stays on until it leaves, since it can plan its own hand-over soonest.
func (m *member) campaign(ctx context.Context, session *store.Session, rejoined bool) {
	config := leader.Config{
		Store: m.store, Cluster: m.watcher.cache, Warnings: m.host.Warnings, Strategies: m.config.Strategies,
		Now: m.now, Compact: m.config.Compact, Quota: m.config.Quota, Compacted: m.compacted,
	}
	joined := time.Now()
	for ctx.Err() == nil {
		seen, permit := m.watcher.leader.Load(), m.host.Permit()
		switch term := session.Term(seen.entry); {
		case term != nil:
			if rejoined {
				config.HoldSpecs = m.config.LeaseTTL - time.Since(joined)
			}
			config.Starting = time.Since(joined) < time.Second
			m.lead(ctx, seen.replaced, term, config)
		case permit.Phase >= host.Draining:
		case !seen.entry.Exists():
			_ = session.Campaign(ctx)
		case store.Vacated(seen.entry, permit.Alive):
			_ = session.TakeOver(ctx, seen.entry)
		}
		select {
		case <-ctx.Done():
		case <-seen.replaced.Done():
		}
	}
}

func (m *member) lead(ctx, replaced context.Context, term *store.Term, config leader.Config) {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := until(ctx, replaced)
	defer cancel()
	wg.Go(func() { migrate.EndOldClients(ctx, m.store, term, m.now) })

	m.host.Log.Info("leading")
	m.term.Store(term)
	defer m.term.Store(nil)
	leader.Run(ctx, term, config)
}

func (m *member) compacted(c quota.Compaction, before, after quota.Space) {
	fields := []zap.Field{
		zap.Int64("revision", c.Revision), zap.Duration("historyKept", c.Kept.Round(time.Second)),
		zap.Int64("inUseBefore", before.InUse), zap.Int64("inUseAfter", after.InUse), zap.Int64("quota", after.Quota),
	}
	m.compactions.Add(1)
	if c.Early() {
		m.earlyCompactions.Add(1)
		m.host.Log.Warn("compacted etcd early, as this namespace's writes were about to fill it", fields...)
	} else {
		m.host.Log.Info("compacted etcd", fields...)
	}
}
