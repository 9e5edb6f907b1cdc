// Package leader does the work that one node does for all. It stores the specs that the
// nodes agree on, plans shards, completes resizes and deletions, releases follow-ups and
// cleans up.
//
// Packages reconcile and flow make the decisions. The loops here watch etcd, call them,
// and apply their edits. They compare what is stored with what should be, so a new leader
// needs nothing from the last one. Plans are only advice.
package leader

import (
	"context"
	"sync"
	"time"

	"github.com/rota/rota/internal/health"
	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/sharding"
)

// Config is what a leader needs from its node.
type Config struct {
	Store      *store.Store
	Cluster    *store.Cache
	Now        func() time.Time
	Warnings   *health.List
	Strategies map[string]sharding.Strategy
	// Compact lets the leader compact etcd. Quota is used if etcd does not report its own.
	Compact bool
	Quota   int64
	// Compacted is called after each compaction.
	Compacted func(c quota.Compaction, before, after quota.Space)
	// HoldSpecs is how long to leave changed specs alone. After an outage, the first node
	// to return must not be taken for the only one.
	HoldSpecs time.Duration
	// Starting means that the leader has only just joined, so others may be about to.
	Starting bool
}

// topic starts each of the leader's warnings.
const topic = "leader: "

// leader is what the loops of one term share.
type leader struct {
	Config
	term    *store.Term
	decoded *jobCache
}

// Run leads until ctx ends.
func Run(ctx context.Context, term *store.Term, config Config) {
	defer config.Warnings.Clear(topic)
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	l := &leader{config, term, &jobCache{}}
	declarations, receipts := config.Store.Declarations(), config.Store.Flows()
	keeper := &store.SpaceKeeper{
		Compact: config.Compact, Quota: config.Quota, Now: config.Now, Compacted: config.Compacted,
		Warn: func(err error) { config.Warnings.Set(topic+"etcd space", err) },
	}
	wg.Go(func() { declarations.Run(ctx) })
	wg.Go(func() { receipts.Run(ctx) })
	wg.Go(func() { keeper.Run(ctx, term) })
	wg.Go(func() { newFollowUps(l).run(ctx, config.Cluster.Subscribe(), receipts.Subscribe()) })
	wg.Go(func() { l.cleanUp(ctx, config.Cluster.Subscribe()) })
	wg.Go(func() { l.sweepHistory(ctx) })
	newReconciler(config, l.decoded, etcdBackend{l, term, keeper}).run(ctx, config.Cluster.Subscribe(), declarations.Subscribe())
}

// feed is a store.Feed. The loop that gets one closes it.
type feed interface {
	Ready() <-chan struct{}
	Take() store.Update
	Close()
}
