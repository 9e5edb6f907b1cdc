package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/registry"
)

// SpaceRecord is the leader's count of the namespace's space. It is stored when it has changed
// by enough to matter, so a small namespace has none.
type SpaceRecord struct {
	quota.Own
	// Quota is the leader's Config.EtcdQuota.
	Quota int64 `json:"quota,omitempty"`
	// Stuck means that the leader must not or cannot compact.
	Stuck bool `json:"stuck,omitempty"`
	// Compacting means that a compaction is freeing History.
	Compacting bool `json:"compacting,omitempty"`
	// Compactions counts Rota's, and Early those that left less than quota.Keep.
	Compactions int `json:"compactions,omitempty"`
	Early       int `json:"early,omitempty"`
	// Last is the latest of them, made at LastAt.
	Last   quota.Compaction `json:"last,omitzero"`
	LastAt time.Time        `json:"lastAt,omitzero"`
}

// Space is how full etcd is, with the leader's count.
type Space struct {
	quota.Space
	Record SpaceRecord
	// Revision is etcd's, and Led says whether there is a leader to keep Record up to date.
	Revision  int64
	HasLeader bool

	// wanted holds the size of the latest work that had to wait for a compaction.
	wanted Entry
}

// Usage returns what admission goes by, given what is reserved for tasks.
func (s Space) Usage(reserved int64) quota.Usage {
	u := quota.Usage{Space: s.Space, Reserved: reserved, Compacts: s.HasLeader && !s.Record.Stuck}
	switch {
	case !u.Compacts:
	case s.Record.Compacting:
		u.Compacting = true
	default:
		u.History = s.Record.History
	}
	return u
}

// Space asks one member, with one try. If that tells no quota, the configured one is used, or
// else the leader's. If it tells its size only to root, the size is estimated from the
// leader's count and from what this store has written since.
func (s *Store) Space(ctx context.Context, configured int64) (Space, error) {
	var reached int64
	s.meter.withOwn(func(own *quota.OwnSize) { reached = own.Newest() })
	entries, revision, err := s.conn.GetOnce(ctx, spaceKey, wantedKey, registry.LeaderKey)
	if err != nil {
		return Space{}, err
	}
	if revision < reached { // etcd has been restored from a backup.
		s.meter.withOwn(func(own *quota.OwnSize) { *own = quota.OwnSize{} })
	}
	space := Space{Revision: revision, wanted: entries[1], HasLeader: registry.Leader(entries[2]) != ""}
	space.Record, _ = decode[SpaceRecord](spaceKey, entries[0]) // The leader replaces a corrupt one.
	configured = cmp.Or(configured, space.Record.Quota)

	switch size, err := s.conn.Size(ctx); {
	case errors.Is(err, rpctypes.ErrPermissionDenied):
		// A record that was copied from another etcd can name a revision that is yet to come.
		space.Space = s.meter.estimate(space.Record.Live+space.Record.History, min(space.Record.Revision, entries[0].Revision), configured)
	case err != nil:
		return Space{}, err
	default:
		space.Space = quota.Measured(size.File, size.InUse, cmp.Or(size.Quota, configured))
		space.Alarm = size.Alarm
		if !space.Assumed {
			s.meter.maxSent.Store(max(space.Headroom()/2, 1)) // etcd counts more for each operation than a batch does.
			s.meter.maxReplaced.Store(space.PerRevision())
		}
	}
	s.meter.measured.Store(!space.Estimated)
	return space, nil
}

// awaitSpace is Space, repeated until it succeeds or ctx ends.
func (s *Store) awaitSpace(ctx context.Context, configured int64) (Space, error) {
	return s.conn.RetryRead(ctx, func(ctx context.Context) (Space, error) { return s.Space(ctx, configured) })
}

// Usage reads all that admission goes by. etcd walks every task's key for it.
func (s *Store) Usage(ctx context.Context, configured int64) (quota.Usage, error) {
	space, err := s.awaitSpace(ctx, configured)
	if err != nil {
		return quota.Usage{}, err
	}
	reserved, err := s.reserved(ctx)
	return space.Usage(reserved), err
}

// reserved returns the sum of all tasks' reserves. A task that has failed has used its reserve.
func (s *Store) reserved(ctx context.Context) (int64, error) {
	pages, err := s.conn.Query(ctx, countOf(tasksDir), countOf(failedDir), countOf(recurringDir))
	return int64(max(pages[0].Count-pages[1].Count, 0))*quota.TaskReserve + int64(pages[2].Count)*quota.RecurringReserve, err
}

// sizeOf returns the space that a directory's keys take, without their history. It reads at
// the revision for as long as etcd has that, and stops once the size is over most.
func (s *Store) sizeOf(ctx context.Context, dir string, revision, most int64) (size int64, _ error) {
	rest, limit := registry.Dir(dir), firstPage/4
	for size <= most {
		page, err := s.conn.Page(ctx, rest, revision, limit)
		if err != nil {
			return 0, err
		}
		if page == nil {
			revision = 0
			continue
		}
		for key, e := range page.All("") {
			size += s.meter.stored(key, len(e.Value))
		}
		if !page.More {
			break
		}
		// Small values say little about those after them, so pages grow by steps.
		rest.From, limit = page.After(page.Len()), min(nextPageLimit(page), 2*limit)
	}
	return size, nil
}

// These bound the pages in which values of unknown size are read.
const (
	firstPage = 128
	maxPage   = 8192
	pageBytes = 2 << 20
)

// nextPageLimit returns how many keys make about pageBytes, going by the page before.
func nextPageLimit(page *registry.Page) int {
	return min(max(page.Len()*pageBytes/(page.Bytes()+1), 1), maxPage)
}
