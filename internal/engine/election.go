package engine

import (
	"context"
	"sync"
	"time"

	"github.com/rota/rota/internal/leader"
	"github.com/rota/rota/internal/migrate"
	"github.com/rota/rota/internal/store"
)

// contend stands for election whenever there is no leader, and leads when it wins.
// A draining leader stays on until it leaves: it plans its own hand-over soonest.
func (e *Engine) contend(ctx context.Context, session *store.Session, rejoined bool) {
	config := leader.Config{
		Store: e.store, Cluster: e.cluster, Warnings: e.warnings, Strategies: e.config.Strategies,
		Now: func() time.Time { return e.clock.Read().Wall }, Compact: e.config.Compact, Quota: e.config.Quota,
		Compacted: e.compacted,
	}
	joined := time.Now()
	for ctx.Err() == nil {
		seen := e.leader.Load()
		if term := session.Term(seen.entry); term != nil {
			if rejoined {
				config.HoldSpecs = e.config.LeaseTTL - time.Since(joined)
			}
			config.Starting = time.Since(joined) < time.Second
			e.lead(ctx, seen.replaced, term, config)
		} else if !seen.entry.Exists() && e.stage.Load() < draining {
			_ = session.Campaign(ctx)
		} else if store.Vacated(seen.entry, e.alive) && e.stage.Load() < draining {
			_ = session.TakeOver(ctx, seen.entry)
		}
		select {
		case <-ctx.Done():
		case <-seen.replaced.Done():
		}
	}
}

func (e *Engine) lead(ctx, replaced context.Context, term *store.Term, config leader.Config) {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := until(ctx, replaced)
	defer cancel()
	wg.Go(func() { migrate.EndOldClients(ctx, e.store, term, config.Now) })
	e.log.Info("leading")
	e.term.Store(term)
	defer e.term.Store(nil)
	leader.Run(ctx, term, config)
}

// leaderKey is the leader entry as last seen.
type leaderKey struct {
	entry store.Entry
	// replaced ends when a newer leaderKey has been stored.
	replaced context.Context
	replace  context.CancelFunc
}

func (e *Engine) setLeader(entry store.Entry) {
	next := &leaderKey{entry: entry}
	next.replaced, next.replace = context.WithCancel(context.Background())
	if before := e.leader.Swap(next); before != nil {
		before.replace()
	}
}
