package store

import (
	"strings"
	"time"

	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/registry"
)

// Cache is a registry.Cache whose feeds sort the keys by what they hold.
type Cache struct{ *registry.Cache }

// Cluster returns a cache of what every node follows: jobs, plans, operator commands,
// requests, nodes, the leader and signals. Its traffic does not grow with scheduled runs.
func (s *Store) Cluster() *Cache { return &Cache{s.conn.NewCache(watchedByAll)} }

// Declarations returns a cache of all nodes' declarations, which the leader follows.
func (s *Store) Declarations() *Cache { return &Cache{s.conn.NewCache(registry.Dir(declaredDir))} }

// Flows returns a cache of receipts and follow-ups' states, which the leader follows.
func (s *Store) Flows() *Cache { return &Cache{s.conn.NewCache(registry.Dir(flowDir))} }

// Feed is a registry.Feed of updates, for one reader.
type Feed struct {
	*registry.Feed
	pending *collector
}

// Subscribe returns a feed whose first update holds everything.
func (c *Cache) Subscribe() *Feed {
	first := new(collector)
	return &Feed{c.Cache.Subscribe(first), first}
}

// Take returns what has changed since the last call.
func (f *Feed) Take() Update {
	taken := f.pending
	f.pending = new(collector)
	taken.FeedState = f.Swap(f.pending)
	return Update(*taken)
}

// Update holds the latest entry of each key that changed; a deleted key has the zero Entry.
type Update struct {
	registry.FeedState

	Jobs, Plans, Nodes map[string]Entry
	Commands           map[ShardID]Entry
	Pages              map[PageID]Entry
	Requests           map[RequestID]Entry
	// Maintenance is by NodeID, and States by job.
	Maintenance, States map[string]Entry
	Receipts            map[ReceiptID]Entry
	// Leader is nil if the key did not change.
	Leader *Entry

	// These are signals. Only a watch delivers them, so some may be missing if Relisted is set.
	Released                       map[ShardID]struct{}
	ClockSamples                   map[string]ClockSample
	ReportRequested, TimeRequested bool
}

// collector is an Update that is being filled, as a registry.Collector.
type collector Update

func (u *collector) Changed(key string, e Entry) {
	rest := key[strings.IndexByte(key, '/')+1:]
	switch key[:len(key)-len(rest)] {
	case jobsDir:
		set(&u.Jobs, names.Unescape(rest), e)
	case planDir:
		set(&u.Plans, names.Unescape(rest), e)
	case nodesDir:
		set(&u.Nodes, rest, e)
	case commandsDir:
		if job, index, ok := splitNumber[int](rest); ok {
			set(&u.Commands, ShardID{job, index}, e)
		}
	case declaredDir:
		if node, page, ok := splitNumber[int](rest); ok {
			set(&u.Pages, PageID{node, page}, e)
		}
	case requestsDir:
		if job, id, ok := splitNumber[int64](rest); ok {
			set(&u.Requests, RequestID{job, id}, e)
		}
	case maintenanceDir:
		set(&u.Maintenance, names.Unescape(rest), e)
	case flowDir:
		if job, name, _ := strings.Cut(rest, "/"); name == stateName {
			set(&u.States, names.Unescape(job), e)
		} else if id, ok := splitReceipt(rest); ok {
			set(&u.Receipts, id, e)
		}
	case "":
		if key == registry.LeaderKey {
			u.Leader = new(e)
		}
	}
}

func (u *collector) Watched(key string, e Entry, at time.Time) {
	switch node, isSample := strings.CutPrefix(key, clockSamplesDir); {
	case key == pingKey:
		u.ReportRequested = true
	case key == timeRequestKey:
		u.TimeRequested = u.TimeRequested || e.Exists()
	case key == registry.SignalKey:
		ids, _ := decode[[]ShardID](key, e) // A corrupt signal names no shard.
		for _, id := range ids {
			set(&u.Released, id, struct{}{})
		}
	case isSample:
		if sample, err := decode[ClockSample](key, e); err == nil {
			sample.Seen = at
			set(&u.ClockSamples, node, sample)
		}
	}
}
