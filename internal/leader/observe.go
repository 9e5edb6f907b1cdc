package leader

import (
	"bytes"
	"context"
	"sync"

	"github.com/rota/rota/internal/leader/reconcile"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/sharding"
)

// jobCache lets the loops share one decoding of each job, although each has its own feed.
type jobCache struct {
	mu   sync.Mutex
	jobs map[string]*reconcile.Job
}

// get returns nil for an absent entry.
func (c *jobCache) get(name string, entry store.Entry) *reconcile.Job {
	c.mu.Lock()
	defer c.mu.Unlock()
	j := c.jobs[name]
	// After a restore, one revision can have had two values.
	if j == nil || j.Revision != entry.Revision || !bytes.Equal(j.Value, entry.Value) {
		j = decodeJob(name, entry)
		setOrDelete(&c.jobs, name, j, j != nil)
	}
	return j
}

// decodeJob returns nil for an absent entry, and entryOf is its inverse.
func decodeJob(name string, entry store.Entry) *reconcile.Job {
	if !entry.Exists() {
		return nil
	}
	return reconcile.DecodeJob(name, entry.Value, entry.Revision)
}

func entryOf(j *reconcile.Job) store.Entry {
	if j == nil {
		return store.Entry{}
	}
	return store.Entry{Value: j.Value, Revision: j.Revision}
}

func setOrDelete[M ~map[string]V, V any](m *M, key string, value V, present bool) {
	switch {
	case !present:
		delete(*m, key)
	case *m == nil:
		*m = M{key: value}
	default:
		(*m)[key] = value
	}
}

// observe applies an update to a snapshot. It reports whether a node has joined, and
// whether one has left or is draining.
func observe(s *reconcile.Snapshot, u store.Update, decoded *jobCache) (joined, left bool) {
	for name, entry := range u.Jobs {
		setOrDelete(&s.Jobs, name, decoded.get(name, entry), entry.Exists())
	}
	for name, entry := range u.Plans {
		plan, shards := store.DecodePlan(entry), 0
		for _, indexes := range plan {
			for _, i := range indexes {
				shards = max(shards, i+1)
			}
		}
		setOrDelete(&s.Plans, name, plan.Nodes(shards), entry.Exists())
	}
	for id, entry := range u.Pages {
		if entry.Exists() {
			s.Members.SetPage(id.Node, id.Page, entry.Value)
		} else {
			s.Members.RemovePage(id.Node, id.Page)
		}
	}
	for id, entry := range u.Nodes {
		if !entry.Exists() {
			s.Members.RemoveNode(id)
			left = true
			continue
		}
		// A node whose registration is corrupt is alive, but gets no shards.
		info, err := store.DecodeNode(id, entry)
		node := reconcile.Node{
			Node: sharding.Node{ID: id, Name: info.Name, Weight: info.Weight, Labels: info.Labels}, Pages: info.Pages,
			Draining: err != nil || info.Draining != "", Outdated: err == nil && info.Format < store.Format,
		}
		joined, left = s.Members.SetNode(node) || joined, left || node.Draining
	}
	return joined, left
}

// ReadSnapshot reads the jobs, plans and members that a new leader would see.
func ReadSnapshot(ctx context.Context, s *store.Store) (*reconcile.Snapshot, error) {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	snapshot := &reconcile.Snapshot{}
	for _, cache := range []*store.Cache{s.Cluster(), s.Declarations()} {
		feed := cache.Subscribe()
		wg.Go(func() { cache.Run(ctx) })
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-feed.Ready():
			observe(snapshot, feed.Take(), &jobCache{})
		}
	}
	return snapshot, nil
}
