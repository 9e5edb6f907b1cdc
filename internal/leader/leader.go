// Package leader does what one node does for all: it stores the spec that the
// nodes agree on, plans shards, sees resizes and deletions through, releases
// follow-ups and clears up.
//
// It is level-triggered. Each round compares what is stored with what should be,
// so a new leader needs nothing from the last. Its plans are only advice.
package leader

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rota/rota/internal/health"
	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/sharding"
)

// Config is what a leader borrows from its node.
type Config struct {
	Store      *store.Store
	Cluster    *store.Cache
	Now        func() time.Time
	Warnings   *health.Board
	Strategies map[string]sharding.Strategy
	// Compact lets the leader compact etcd, whose quota is Quota unless it tells its own.
	Compact bool
	Quota   int64
	// Compacted hears of each compaction.
	Compacted func(c quota.Compaction, before, after quota.Space)
	// HoldSpecs is how long to leave changed specs alone. After an outage, the first
	// node back must not pass for all of them.
	HoldSpecs time.Duration
	// Starting means that the leader has only just joined, so others may be about to.
	Starting bool
}

// topic starts each of the leader's warnings.
const topic = "leader: "

type leader struct {
	Config
	term    *store.Term
	keeper  *store.Keeper
	members members
	jobs    map[string]*jobState
	plans   map[string]*planState
	// planned is the latest plan made here.
	planned sharding.Plan

	// declaredBefore is what the nodes declared at the last look at the specs.
	declaredBefore map[string]declaration

	// budget is the room for the round's specs. readmit fires when those that had none are due another try.
	budget  budget
	readmit <-chan time.Time

	// holding is true while HoldSpecs lasts.
	holding bool
	// changed means that specs and plans need another look.
	changed bool
	// inspect holds the jobs whose resize or deletion may be able to go on.
	inspect map[string]struct{}
	// reviewing holds the resizes to inspect again when review fires.
	reviewing map[string]struct{}
	review    <-chan time.Time
}

// Run leads until ctx ends.
func Run(ctx context.Context, term *store.Term, config Config) {
	defer config.Warnings.Clear(topic)
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	declarations := config.Store.Declarations()
	cluster, pages := config.Cluster.Subscribe(), declarations.Subscribe()
	defer cluster.Close()
	wg.Go(func() { declarations.Run(ctx) })
	wg.Go(func() { followFlows(ctx, term, config) })
	wg.Go(func() { clearUp(ctx, term, config) })
	wg.Go(func() { supersedeFormer(ctx, term, config) })
	wg.Go(func() { sweepHistory(ctx, term, config) })
	keeper := &store.Keeper{
		Compact: config.Compact, Quota: config.Quota, Now: config.Now, Compacted: config.Compacted,
		Warn: func(err error) { config.Warnings.Set(topic+"etcd space", err) },
	}
	wg.Go(func() { keeper.Run(ctx, term) })

	l := &leader{
		Config: config, term: term, keeper: keeper, members: newMembers(), holding: config.HoldSpecs > 0,
		jobs: map[string]*jobState{}, plans: map[string]*planState{},
		inspect: map[string]struct{}{}, reviewing: map[string]struct{}{},
	}
	l.loop(ctx, cluster, pages)
}

func (l *leader) loop(ctx context.Context, cluster, pages *store.Feed) {
	hold := time.After(l.HoldSpecs)
	// A round waits until the last one's writes have come back through the cache.
	// One that removed nothing never does, hence the timeout.
	var written, declared int64
	var echo, joining <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-hold:
			l.holding, l.changed = false, true
		case <-echo:
			written = 0
		case <-l.review:
			for name := range l.reviewing {
				l.watch(name)
			}
			clear(l.reviewing)
		case <-l.readmit:
			l.changed = true
		case <-joining:
		case <-cluster.Ready():
		case <-pages.Ready():
		}
		fromCluster, fromPages := cluster.Take(), pages.Take()
		var err error
		// The two watches race, so a job could be made anew from a withdrawn declaration.
		if l.absorb(fromCluster) {
			l.keeper.JobRemoved()
			if declared, err = l.Store.LastDeclared(ctx); err != nil {
				return
			}
		}
		l.changed = l.members.update(fromCluster.Nodes, fromPages.Pages) || l.changed
		if fromPages.Revision < max(declared, 1) || fromCluster.Revision < max(written, 1) {
			continue
		}

		// Replicas that start together are planned for together, which spares a hand-over.
		if wait := l.members.awaited(l.Starting && l.planned == nil); wait > 0 && l.changed {
			joining = time.After(wait)
			continue
		}

		revisions, err := l.term.Apply(ctx, l.round(ctx))
		if err != nil {
			return
		}
		written = slices.Max(append(revisions, 0))
		if echo = nil; written != 0 {
			echo = time.After(time.Second)
		}
	}
}

// absorb reports whether a job was removed.
func (l *leader) absorb(u store.Update) (removed bool) {
	for name, entry := range u.Jobs {
		removed = removed || !entry.Exists()
		l.setJob(name, entry)
	}
	for name, entry := range u.Plans {
		p, planned := &planState{entry: entry}, l.planned[name]
		if l.plans[name] = p; !entry.Exists() {
			delete(l.plans, name)
		}
		// Its own plan is no news, or a strategy that never answers the same would never rest.
		l.changed = l.changed || !entry.Exists() || planned == nil || !slices.Equal(p.forShards(len(planned)), planned)
	}
	l.changed = l.changed || len(u.Jobs) > 0

	for id := range u.Requests {
		l.watch(id.Job)
	}
	for id := range u.Released {
		l.watch(id.Job)
	}
	if u.Relisted || len(u.Nodes) > 0 {
		for name := range l.jobs {
			l.watch(name)
		}
	}
	return removed
}

func (l *leader) round(ctx context.Context) (edits []store.Edit) {
	if l.changed {
		l.changed = false
		l.withdrawRefusals(ctx)
		edits = l.storeSpecs(ctx)
		edits = append(edits, l.plan()...)
	}
	return append(edits, l.advance(ctx)...)
}
