package store

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/registry"
)

// meter counts what all of a store's sessions write. It is a registry.Meter that paces nothing.
type meter struct {
	prefixLen int
	// maxSent and maxReplaced limit a batch, going by the last reading of etcd's size. 0 is no limit.
	maxSent, maxReplaced atomic.Int64
	// measured means that etcd tells its size, so that own is not needed.
	measured atomic.Bool

	mu  sync.Mutex
	own quota.OwnSize
}

// stored returns the space that a key of the namespace takes, with a value of the given length.
func (m *meter) stored(key string, value int) int64 {
	return quota.Stored(m.prefixLen + len(key) + value)
}

func (m *meter) Cost(c *registry.Change) (cost registry.Cost) {
	for i := range c.Then {
		o := &c.Then[i]
		stored := m.stored(o.Key, len(o.Value))
		cost.Added += stored
		if o.Key == c.ReplacedKey {
			cost.Replaced += m.stored(o.Key, c.ReplacedBytes)
		} else if !slices.Contains(c.If, registry.Absent(o.Key)) {
			cost.Replaced += stored // Most values replace one of their own size.
		}
		if o.Deletes() {
			cost.Replaced += stored // etcd's tombstone is history too.
		}
	}
	return cost
}

func (m *meter) BatchLimit() (sent, replaced int64) { return m.maxSent.Load(), m.maxReplaced.Load() }

func (m *meter) Pace(batch []registry.Prepared, _ int64) (int, int64) { return len(batch), 0 }

func (m *meter) Finished(_, added, revision int64) {
	if revision != 0 && !m.measured.Load() {
		m.withOwn(func(own *quota.OwnSize) { own.Wrote(added, revision) })
	}
}

func (m *meter) withOwn(use func(*quota.OwnSize)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	use(&m.own)
}

// estimate returns the space of an etcd that does not tell its size, given a count of the namespace.
func (m *meter) estimate(counted, revision, etcdQuota int64) (space quota.Space) {
	m.withOwn(func(own *quota.OwnSize) {
		own.Counted(counted, revision)
		space = quota.Estimate(own.Bytes(), etcdQuota)
	})
	return space
}

// Bytes returns the space that the edit's keys and values take.
func (e Edit) Bytes(s *Store) int64 { return s.meter.Cost(&e.change).Added }
