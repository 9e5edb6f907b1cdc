package registry

import (
	"bytes"
	"context"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Cache mirrors a range of keys and tells its feeds what changed.
type Cache struct {
	conn *Conn
	keys Range

	mu      sync.Mutex
	entries map[string]Entry
	// revision is that of the last list or event; 0 before the first list.
	revision int64
	// epoch is that of the last list.
	epoch *epoch
	feeds map[*Feed]struct{}
}

// NewCache returns a cache that is empty until it is run.
func (c *Conn) NewCache(keys Range) *Cache {
	return &Cache{conn: c, keys: keys, feeds: map[*Feed]struct{}{}}
}

// Run keeps the cache up to date until ctx ends.
func (c *Cache) Run(ctx context.Context) {
	c.conn.follow(ctx, c.keys, func() (int64, error) {
		epoch := c.conn.epoch.Load()
		entries, revision, err := c.conn.List(ctx, c.keys)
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
		f.state.Restored = f.state.Restored || c.epoch != nil && c.epoch != epoch
	}
	c.entries, c.revision, c.epoch = entries, revision, epoch
}

func (c *Cache) deliver(events []*clientv3.Event) {
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, event := range events {
		key, entry := string(event.Kv.Key[len(c.conn.prefix):]), entryAfter(event)
		if entry.Exists() {
			c.entries[key] = entry
		} else {
			delete(c.entries, key)
		}
		c.revision = event.Kv.ModRevision
		for f := range c.feeds {
			f.collector.Changed(key, entry)
			f.collector.Watched(key, entry, now)
		}
	}
	for f := range c.feeds {
		f.state.Revision, f.state.Live = c.revision, true
		notify(f.wake)
	}
}

// Collector gathers the changes that a feed's reader has not taken yet. It should merge them by
// key, so that a slow reader costs bounded memory. Its methods run under the cache's lock.
type Collector interface {
	// Changed gets a key's latest entry, which is zero if the key was deleted.
	Changed(key string, e Entry)
	// Watched also gets each write that the watch delivers, and when. A list does not call it.
	Watched(key string, e Entry, at time.Time)
}

// FeedState describes the changes that a Collector has gathered.
type FeedState struct {
	// Revision is the one that all of them are as of.
	Revision int64
	// Relisted means that the keys were listed, so some writes may not have been Watched.
	Relisted bool
	// Restored means that etcd's revision has gone back.
	Restored bool
	// Live means that the watch has answered, and so delivers without delay.
	Live bool
}

// Feed is one reader's view of a cache. A slow reader holds nothing up.
type Feed struct {
	cache *Cache
	wake  chan struct{}
	// These are guarded by cache.mu.
	collector Collector
	state     FeedState
}

// Subscribe returns a feed whose first collector gets all keys.
func (c *Cache) Subscribe(first Collector) *Feed {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := &Feed{cache: c, wake: make(chan struct{}, 1), collector: first}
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
			f.collector.Changed(key, e)
		}
	}
	for key := range before {
		if !after[key].Exists() {
			f.collector.Changed(key, Entry{})
		}
	}
	f.state.Revision, f.state.Relisted = revision, true
	notify(f.wake)
}

// Ready receives when the collector may have something new.
func (f *Feed) Ready() <-chan struct{} { return f.wake }

// Swap gives the feed a new collector. The caller may then read the former one, whose state it returns.
func (f *Feed) Swap(next Collector) FeedState {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	state := f.state
	f.collector, f.state = next, FeedState{Revision: state.Revision}
	return state
}

// Close ends the subscription.
func (f *Feed) Close() {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	delete(f.cache.feeds, f)
}
