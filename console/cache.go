package console

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// pollInterval is how often a page polls. Cached reads expire on whole multiples of it, so one
	// page triggers every refresh, and more pages trigger no more.
	pollInterval = time.Second
	// A read is cached for cacheFactor times as long as it took, and at most for maxCacheTime.
	cacheFactor  = 10
	maxCacheTime = time.Minute
	// watchedFor is how long after a request its key counts as being on a screen.
	watchedFor = 3 * pollInterval
	maxKeys    = 128
)

// readCache caches one kind of read for all callers, for longer if the read is slow. The request
// that finds an entry expired refreshes it. The cache time is multiplied by the number of keys
// being watched, so ten screens of ten jobs load etcd as much as one does.
type readCache[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]*cacheEntry[V]
	// fixedExpiry keeps the base cache time at pollInterval. Otherwise slow reads lengthen it.
	fixedExpiry bool
}

// cacheEntry's fields are guarded by readCache.mu.
type cacheEntry[V any] struct {
	last *cachedRead[V]
	// busy is closed when the read in progress ends, and is nil without one.
	busy  chan struct{}
	asked time.Time
}

// cachedRead is immutable, and so is what its value refers to.
type cachedRead[V any] struct {
	value V
	err   error
	began time.Time
	// edits is the value of server.edits when the read began.
	edits          int64
	cost, cacheFor time.Duration
}

var errAbandoned = errors.New("the read was abandoned")

func (g *readCache[K, V]) get(s *server, c *call, key K, read func(context.Context) (V, error)) (V, error) {
	arrived, edits := s.clock(), s.edits.Load()
	for {
		g.mu.Lock()
		entry, watched := g.find(key, arrived)
		last, busy := entry.last, entry.busy
		if last != nil && last.edits >= edits && last.isFreshFor(arrived, watched, busy != nil) {
			g.mu.Unlock()
			return last.use(c)
		}
		if busy == nil {
			entry.busy = make(chan struct{})
			g.mu.Unlock()
			return g.refresh(s, c, entry, last, read).use(c)
		}
		g.mu.Unlock()
		select {
		case <-busy:
		case <-c.ctx.Done():
			var zero V
			return zero, c.ctx.Err()
		}
	}
}

// isFreshFor reports whether the read is recent enough for a request that arrived at that time.
// While a refresh is in progress, it stays usable a little longer.
func (r *cachedRead[V]) isFreshFor(arrived time.Time, watched int, busy bool) bool {
	cacheFor := min(r.cacheFor*time.Duration(watched), maxCacheTime)
	if busy {
		cacheFor += watchedFor
	}
	return !arrived.After(r.began.Add(r.cost)) || arrived.Sub(r.began) < cacheFor-r.began.Sub(r.began.Truncate(pollInterval))
}

func (r *cachedRead[V]) use(c *call) (V, error) {
	if c.oldest.IsZero() || r.began.Before(c.oldest) {
		c.oldest = r.began
	}
	return r.value, r.err
}

// find returns the key's entry and how many keys are watched. It forgets idle ones.
func (g *readCache[K, V]) find(key K, now time.Time) (_ *cacheEntry[V], watched int) {
	if g.entries == nil {
		g.entries = map[K]*cacheEntry[V]{}
	}
	if g.entries[key] == nil {
		g.entries[key] = &cacheEntry[V]{}
	}
	if now.After(g.entries[key].asked) {
		g.entries[key].asked = now
	}
	for other, entry := range g.entries {
		switch idle := now.Sub(entry.asked); {
		case other != key && (idle > maxCacheTime || len(g.entries) > maxKeys):
			delete(g.entries, other)
		case idle < watchedFor:
			watched++
		}
	}
	return g.entries[key], watched
}

func (g *readCache[K, V]) refresh(s *server, c *call, entry *cacheEntry[V], last *cachedRead[V], read func(context.Context) (V, error)) *cachedRead[V] {
	r := &cachedRead[V]{err: errAbandoned, began: s.clock(), edits: s.edits.Load(), cacheFor: pollInterval}
	defer func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		close(entry.busy)
		entry.last, entry.busy = r, nil
	}()
	// Others wait for it, so it continues if this caller disconnects.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.anonymous), callTimeout)
	defer cancel()
	r.value, r.err = read(ctx)
	r.cost = s.clock().Sub(r.began)
	// A read that waited for a stalled etcd does not predict the next one, so take the faster of the
	// last two. A read that failed while etcd was answering pings is itself slow.
	usual := r.cost
	if last != nil {
		usual = min(usual, last.cost)
	}
	representative := last == nil || last.err == nil
	if r.err != nil {
		answered := s.answered.Load()
		representative = answered != nil && answered.Sub(r.began) > r.cost/2
	}
	if representative && !g.fixedExpiry {
		r.cacheFor = (cacheFactor * usual).Truncate(pollInterval) + pollInterval
	}
	return r
}
