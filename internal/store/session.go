package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/failover"
)

// NodeInfo is a node's registration.
type NodeInfo struct {
	Name   string            `json:"name"`
	Host   string            `json:"host"`
	PID    int               `json:"pid"`
	Build  string            `json:"build"`
	Weight int               `json:"weight"`
	Labels map[string]string `json:"labels,omitempty"`
	// Pages is how many pages of declarations follow the registration. The
	// leader leaves the node out until it has seen that many.
	Pages int `json:"pages"`
	// Started is when the node joined.
	Started time.Time `json:"started,omitzero"`
	// Draining, if set, says why the node takes no shards.
	Draining string `json:"draining,omitempty"`
	// ClockRefused means that it joined with a clock that disagrees with the working nodes'.
	ClockRefused bool `json:"clockRefused,omitempty"`
	// Format is the storage format of the node's build. The session sets it; format 1 left it out.
	Format int `json:"format,omitempty"`
}

// SessionConfig sets up a Session. Its functions must not block.
type SessionConfig struct {
	TTL  time.Duration
	Node NodeInfo
	// Quota is that of an etcd which does not tell its own; 0 is the default.
	Quota int64
	// Working is asked before each keep-alive. While it says no, the lease runs down.
	Working func() bool
	// Lapsed is called when the guard stops holding.
	Lapsed func(*Session)
	// Standby registers the node as one that waits for a migration, where no leader looks.
	Standby bool
	// guest sessions have no registration.
	guest bool
}

// Session is a leased registration. It is a node's identity: once it has ended,
// the node must join again as a new one.
//
// The callbacks of its reads and writes run on its own goroutines and must not
// block. Those still pending when it ends are never called.
type Session struct {
	store  *Store
	config SessionConfig
	id     string

	// leases are all that must be kept alive: one, or two during a move. The first
	// changes only under moving, which lanes hold for reading while they write.
	leases atomic.Pointer[[]clientv3.LeaseID]
	moving sync.RWMutex
	// elected is raised when raftTerm grows.
	elected chan struct{}
	renewer *renewer

	// ctx ends with epoch, at the latest.
	epoch *epoch
	ctx   context.Context
	end   context.CancelCauseFunc
	wg    sync.WaitGroup

	// guard and raftTerm are written under renewal, which also orders resets of lapse.
	raftTerm uint64
	guard    atomic.Pointer[failover.Guard]
	renewal  sync.Mutex
	lapse    *time.Timer
	// revision is the newest that a keep-alive has seen.
	revision atomic.Int64
	// tokenBase is the highest that was read or stored.
	tokenBase       atomic.Int64
	tokenBaseRaised atomic.Bool

	writes   *queue[*write]
	reads    *queue[pendingRead]
	sheets   sheets
	throttle throttle
	// limits and refusals come of writes that were too large.
	limits   limits
	refusals refusals
}

// Join takes a lease and registers under it, trying until ctx ends. It returns
// ErrFormat if the namespace is newer than this build. If it is older, only a
// standby or a guest can join, and a node gets ErrNotMigrated.
func (s *Store) Join(ctx context.Context, config SessionConfig) (*Session, error) {
	for {
		format, err := s.ReadFormat(ctx)
		if err != nil {
			return nil, err
		}
		if !format.Current() && !config.Standby && !config.guest {
			return nil, ErrNotMigrated
		}
		session, err := s.open(ctx, config)
		if err != nil {
			return nil, err
		}
		err = session.register(ctx, format)
		if err == nil {
			for range readers {
				session.wg.Go(session.serveReads)
			}
			session.wg.Go(session.followElections)
			session.startLanes()
			return session, nil
		}
		session.Close()
		if errors.Is(err, errFormatChanged) {
			session.Revoke()
		} else if ctx.Err() != nil || s.hopeless(err) {
			session.Revoke()
			return nil, err
		}
	}
}

// grant is a new lease, and when it was asked for.
type grant struct {
	*clientv3.LeaseGrantResponse
	sent time.Time
}

func (s *Store) grant(ctx context.Context, ttl time.Duration) (grant, error) {
	return persist(ctx, s, writing, func(ctx context.Context) (grant, error) {
		sent := time.Now()
		resp, err := s.client.Grant(ctx, int64(ttl/time.Second))
		return grant{resp, sent}, err
	})
}

func (s *Store) open(ctx context.Context, config SessionConfig) (*Session, error) {
	renewer, err := s.prepareRenewer(ctx, config)
	if err != nil {
		return nil, err
	}
	epoch := s.epoch.Load()
	granted, err := s.grant(ctx, config.TTL)
	if err != nil {
		renewer.close()
		return nil, err
	}
	session := &Session{
		store: s, config: config, id: fmt.Sprintf("%016x", int64(granted.ID)),
		raftTerm: granted.GetRaftTerm(), elected: make(chan struct{}, 1), renewer: renewer, epoch: epoch,
		writes: newQueue[*write](maxOps - reserved), reads: newQueue[pendingRead](maxOps - 1), // One read is of the token base.
	}
	session.leases.Store(&[]clientv3.LeaseID{granted.ID})
	session.ctx, session.end = context.WithCancelCause(epoch.ctx)
	session.guard.Store(&failover.Guard{})
	session.lapse = time.NewTimer(config.TTL)
	session.renewed(granted.sent, granted.TTL, 0)
	session.wg.Go(session.keepAlive)
	return session, nil
}

var errFormatChanged = errors.New("the format changed during the registration")

// register creates the registration and the lanes' sequence keys, if the format is still
// as it was read. A try that timed out and lands late finds them there, and changes nothing.
func (s *Session) register(ctx context.Context, format StoredFormat) error {
	prefix, leased := s.store.prefix, clientv3.WithLease(s.lease())
	var ops []clientv3.Op
	if format.revision == 0 {
		ops = append(ops, clientv3.OpPut(prefix+formatKey, string(encode(format))))
	}
	if !s.config.guest {
		ops = append(ops, s.announcement(s.config.Node).etcd(prefix, s.lease()))
	}
	for lane := range lanes {
		ops = append(ops, clientv3.OpPut(prefix+s.seqKey(lane), "0", leased))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	resp, err := s.store.txnIf(ctx, writing,
		[]clientv3.Cmp{guard{key: s.seqKey(0)}.compare(prefix), guard{formatKey, format.revision}.compare(prefix)}, ops)
	if err != nil || resp.Succeeded {
		return err
	}
	entries, err := s.store.get(ctx, s.seqKey(0))
	if err == nil && !entries[0].Exists() {
		return errFormatChanged
	}
	return err
}

// registration returns the key under which a session of this one's kind is registered.
func (s *Session) registration(id string) string {
	if s.config.Standby {
		return standbyDir + id
	}
	return nodesDir + id
}

func (s *Session) lease() clientv3.LeaseID { return (*s.leases.Load())[0] }

// ID is the session's first lease, in hexadecimal.
func (s *Session) ID() string { return s.id }

// Context ends when the session does.
func (s *Session) Context() context.Context { return s.ctx }

// End ends the session without waiting, as when its registration is seen to be gone.
func (s *Session) End() { s.end(errEnded) }

var errEnded = errors.New("the lease has ended")

// Guard returns the lease guard, which has lapsed for good once the session has ended.
func (s *Session) Guard() failover.Guard {
	if s.ctx.Err() != nil {
		return failover.Guard{}
	}
	return *s.guard.Load()
}

// Close ends the session and waits for its goroutines. The lease is left to
// expire, unless Revoke follows.
func (s *Session) Close() {
	s.End()
	s.wg.Wait()
}

// Revoke ends the lease now, if etcd answers soon. Other nodes may then take the
// session's shards, so none of its handlers may still be running.
func (s *Session) Revoke() {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), time.Second)
	defer cancel()
	_ = s.revoke(ctx) // On failure the lease expires by itself.
}

func (s *Session) revoke(ctx context.Context) error {
	for _, lease := range *s.leases.Load() {
		if err := s.store.revoke(ctx, lease); err != nil {
			return err
		}
	}
	return nil
}

// revoke ends a lease, unless it has ended.
func (s *Store) revoke(ctx context.Context, lease clientv3.LeaseID) error {
	_, err := persist(ctx, s, writing, func(ctx context.Context) (*clientv3.LeaseRevokeResponse, error) {
		resp, err := s.client.Revoke(ctx, lease)
		if errors.Is(err, rpctypes.ErrLeaseNotFound) {
			return nil, nil
		}
		return resp, err
	})
	return err
}
