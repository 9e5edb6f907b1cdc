package store

import (
	"bytes"
	"context"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Cache mirrors a range of keys and tells its feeds what changed.
type Cache struct {
	store    *Store
	from, to string

	mu      sync.Mutex
	entries map[string]Entry
	// revision is that of the last list or event; 0 before the first list.
	revision int64
	// epoch is that of the last list.
	epoch *epoch
	feeds map[*Feed]struct{}
}

// Cluster returns a cache of what every node follows: jobs, plans, orders,
// requests, nodes, the leader and signals. Its traffic does not grow with scheduled fires.
func (s *Store) Cluster() *Cache { return s.newCache(jobsDir, releasedKey+"\x00") }

// Declarations returns a cache of all nodes' declarations, which the leader follows.
func (s *Store) Declarations() *Cache {
	return s.newCache(declaredDir, clientv3.GetPrefixRangeEnd(declaredDir))
}

// Flows returns a cache of receipts and follow-ups' states, which the leader follows.
func (s *Store) Flows() *Cache { return s.newCache(flowDir, clientv3.GetPrefixRangeEnd(flowDir)) }

func (s *Store) newCache(from, to string) *Cache {
	return &Cache{store: s, from: from, to: to, feeds: map[*Feed]struct{}{}}
}

// Run keeps the cache up to date until ctx ends.
func (c *Cache) Run(ctx context.Context) {
	c.store.follow(ctx, c.from, c.to, func() (int64, error) {
		epoch := c.store.epoch.Load()
		entries, revision, err := c.store.list(ctx, c.from, c.to)
		if err == nil {
			c.replace(entries, revision, epoch)
		}
		return revision, err
	}, c.deliver)
}

func (c *Cache) replace(entries map[string]Entry, revision int64, epoch *epoch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for f := range c.feeds {
		f.relist(c.entries, entries, revision)
		f.pending.Restored = f.pending.Restored || c.epoch != nil && c.epoch != epoch
	}
	c.entries, c.revision, c.epoch = entries, revision, epoch
}

func (c *Cache) deliver(events []*clientv3.Event) {
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, event := range events {
		key, entry := string(event.Kv.Key[len(c.store.prefix):]), Entry{}
		if event.Type == clientv3.EventTypeDelete {
			delete(c.entries, key)
		} else {
			entry = entryOf(event.Kv)
			c.entries[key] = entry
		}
		c.revision = event.Kv.ModRevision
		for f := range c.feeds {
			f.pending.note(key, entry)
			f.pending.signal(key, entry, now)
		}
	}
	for f := range c.feeds {
		f.pending.Revision, f.pending.Live = c.revision, true
		notify(f.wake)
	}
}

// Feed is one reader's view of a cache. Changes that it has not taken yet merge
// by key, so a slow reader holds nothing up and costs bounded memory.
type Feed struct {
	cache   *Cache
	wake    chan struct{}
	pending Update // guarded by cache.mu
}

// Subscribe returns a feed whose first update holds everything.
func (c *Cache) Subscribe() *Feed {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := &Feed{cache: c, wake: make(chan struct{}, 1)}
	c.feeds[f] = struct{}{}
	if c.revision != 0 {
		f.relist(nil, c.entries, c.revision)
	}
	return f
}

func (f *Feed) relist(before, after map[string]Entry, revision int64) {
	for key, e := range after {
		// After a restore, one revision can have had two values.
		if before[key].Revision != e.Revision || !bytes.Equal(before[key].Value, e.Value) {
			f.pending.note(key, e)
		}
	}
	for key := range before {
		if !after[key].Exists() {
			f.pending.note(key, Entry{})
		}
	}
	f.pending.Revision, f.pending.Relisted = revision, true
	notify(f.wake)
}

// Ready receives when there may be an update to take.
func (f *Feed) Ready() <-chan struct{} { return f.wake }

// Take returns what has changed since the last call.
func (f *Feed) Take() Update {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	update := f.pending
	f.pending = Update{Revision: update.Revision}
	return update
}

// Close ends the subscription.
func (f *Feed) Close() {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	delete(f.cache.feeds, f)
}
