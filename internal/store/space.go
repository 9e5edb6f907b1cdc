package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/internal/quota"
)

// These keys sort outside the range that nodes watch.
const (
	spaceKey = "space"
	// wantedKey holds the size of the latest work that had to wait for a compaction.
	wantedKey = "space-wanted"
)

// SpaceRecord is the leader's account of etcd's space. It is stored when it has changed by
// enough to matter, so a small namespace has none.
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

// Space is how full etcd is, with the leader's account.
type Space struct {
	quota.Space
	Record SpaceRecord
	// Revision is etcd's, and Led says whether there is a leader to keep Record up to date.
	Revision int64
	Led      bool

	stored, wanted Entry
}

// Usage returns what admission goes by, given what is reserved for tasks.
func (s Space) Usage(reserved int64) quota.Usage {
	u := quota.Usage{Space: s.Space, Reserved: reserved, Compacts: s.Led && !s.Record.Stuck}
	switch {
	case !u.Compacts:
	case s.Record.Compacting:
		u.Compacting = true
	default:
		u.History = s.Record.History
	}
	return u
}

// Space asks one member. If that tells no quota, the configured one is used, or else the
// leader's. If it tells its size only to root, that is estimated.
func (s *Store) Space(ctx context.Context, configured int64) (Space, error) {
	resp, err := s.client.Txn(ctx).Then(
		clientv3.OpGet(s.prefix+spaceKey), clientv3.OpGet(s.prefix+wantedKey), clientv3.OpGet(s.prefix+leaderKey)).Commit()
	if err != nil {
		return Space{}, err
	}
	space := Space{Revision: resp.Header.Revision, stored: entryAt(resp, 0), wanted: entryAt(resp, 1)}
	leader, _ := decode[leaderValue](leaderKey, entryAt(resp, 2))
	space.Led = leader.Node != ""
	space.Record, _ = decode[SpaceRecord](spaceKey, space.stored) // The leader writes a corrupt one anew.
	configured = cmp.Or(configured, space.Record.Quota)

	switch status, err := s.status(ctx); {
	case errors.Is(err, rpctypes.ErrPermissionDenied):
		space.Space = quota.Estimate(space.Record.Live+space.Record.History, configured)
	case err != nil:
		return Space{}, err
	default:
		space.Space = quota.Measured(status.DbSize, status.DbSizeInUse, cmp.Or(toldQuota(status), configured))
		if !space.Assumed {
			s.headroom.Store(max(space.Headroom(), 1))
			s.perRevision.Store(space.PerRevision())
		}
		space.Alarm = slices.ContainsFunc(status.Errors, func(e string) bool { return strings.Contains(e, "NOSPACE") })
	}
	return space, nil
}

func (s *Store) status(ctx context.Context) (*etcdserverpb.StatusResponse, error) {
	conn := s.client.ActiveConnection()
	if conn == nil {
		return nil, errors.New("the etcd client has no connection")
	}
	// The client's own Status dials anew for each call.
	status, err := clientv3.RetryMaintenanceClient(s.client, conn).Status(ctx, &etcdserverpb.StatusRequest{})
	return status, rpctypes.Error(err)
}

// awaitSpace is Space, repeated until it succeeds or ctx ends.
func (s *Store) awaitSpace(ctx context.Context, configured int64) (Space, error) {
	return persist(ctx, s, reading, func(ctx context.Context) (Space, error) { return s.Space(ctx, configured) })
}

// Usage reads all that admission goes by. It walks every task's key.
func (s *Store) Usage(ctx context.Context, configured int64) (quota.Usage, error) {
	space, err := s.awaitSpace(ctx, configured)
	if err != nil {
		return quota.Usage{}, err
	}
	reserved, err := s.reserved(ctx)
	return space.Usage(reserved), err
}

// reserved returns the sum of all tasks' reserves. One that has failed has used its own.
func (s *Store) reserved(ctx context.Context) (int64, error) {
	count := func(dir string) clientv3.Op {
		return clientv3.OpGet(s.prefix+dir, clientv3.WithPrefix(), clientv3.WithCountOnly())
	}
	resp, err := s.txn(ctx, listing, count(tasksDir), count(failedDir), count(recurringDir))
	if err != nil {
		return 0, err
	}
	counted := func(i int) int64 { return resp.Responses[i].GetResponseRange().Count }
	return max(counted(0)-counted(1), 0)*quota.TaskReserve + counted(2)*quota.RecurringReserve, nil
}

// weigh returns the space that a directory's keys take, without their history. It reads
// at the revision for as long as etcd has that, and stops once it is past the most.
func (s *Store) weigh(ctx context.Context, dir string, revision, most int64) (weight int64, _ error) {
	from, to, limit := s.prefix+dir, clientv3.GetPrefixRangeEnd(s.prefix+dir), firstPage/4
	for weight <= most {
		page, err := s.page(ctx, from, to, revision, limit)
		if err != nil {
			return 0, err
		}
		if page == nil {
			revision = 0
			continue
		}
		bytes := 1
		for _, kv := range page.Kvs {
			bytes += len(kv.Key) + len(kv.Value)
			weight += quota.Stored(len(kv.Key) + len(kv.Value))
		}
		if !page.More {
			break
		}
		// Small values say little of those after them, so pages grow by steps.
		from, limit = after(page), min(max(len(page.Kvs)*pageBytes/bytes, 1), 2*limit, maxPage)
	}
	return weight, nil
}

// Stored returns the space that a key of the namespace takes with a value of so many bytes.
func (s *Store) Stored(key string, value int) int64 {
	return quota.Stored(len(s.prefix) + len(key) + value)
}

// writes returns what the change does to etcd's space.
func (c *change) writes(s *Store) (w quota.Writes) {
	for _, o := range c.ops {
		stored := s.Stored(o.key, len(o.value))
		w.Added += stored
		if o.key == c.former.key {
			w.Replaced += s.Stored(o.key, c.former.bytes)
		} else if !slices.Contains(c.guards, guard{key: o.key}) {
			w.Replaced += stored // Most values replace one of their own size.
		}
		if o.kind == remove || o.kind == removeDir {
			w.Replaced += stored // What marks the removal is history too.
		}
	}
	return w
}

// toldQuota returns the quota in a member's status, or 0. Before 3.6 the client's type has no such field.
func toldQuota(status *etcdserverpb.StatusResponse) int64 {
	if told, ok := any(status).(interface{ GetDbSizeQuota() int64 }); ok {
		return max(told.GetDbSizeQuota(), 0)
	}
	return 0
}
