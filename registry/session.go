package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/failover"
)

// SessionConfig sets up a Session.
type SessionConfig struct {
	TTL time.Duration
	// Dir is where the session registers under its ID, with the value Registration.
	// Only a ClientSession has none.
	Dir          string
	Registration []byte
	// Precondition is called before each try to register. Its change is made together with the
	// registration. If one of its conditions does not hold, Join tries again.
	Precondition func(context.Context) (Change, error)
	// DropOnMove, if set, is a directory whose keys are deleted when the session moves to a
	// new lease. It is for values that would pass for new ones if they were written again.
	DropOnMove string
	// Hooks is called with the session of each try, before any of its goroutines starts.
	Hooks func(*Session) Hooks
}

// Hooks connect a session to its user. The functions must not block.
type Hooks struct {
	Meter Meter
	// Working is asked before each keep-alive. While it says no, the lease runs down.
	Working func() bool
	// Lapsed is called when the guard stops holding.
	Lapsed func()
	// TooLarge is called with a change that etcd can never take, before its write is done.
	TooLarge func(c *Change, bytes, ops int)
}

// Session is a registration under a lease. It is a node's identity: once it has ended,
// the node must join again as a new one.
//
// The callbacks of its reads and writes run on its own goroutines and must not
// block. Those still pending when it ends are never called.
type Session struct {
	conn   *Conn
	config SessionConfig
	hooks  Hooks
	id     string

	// leases are all that must be kept alive: one, or two during a move. The first
	// changes only under moving, which lanes hold for reading while they write.
	leases atomic.Pointer[[]clientv3.LeaseID]
	moving sync.RWMutex
	// elected is notified when raftTerm grows.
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
	// revision is the one that the latest keep-alive has seen.
	revision atomic.Int64
	// tokenBase is the highest that was read or stored.
	tokenBase       atomic.Int64
	tokenBaseRaised atomic.Bool

	writes  *queue[Write]
	reads   *queue[pendingRead]
	refused refusedSize
}

// Join takes a lease and registers under it. It tries until ctx ends or the precondition gives an error.
func (c *Conn) Join(ctx context.Context, config SessionConfig) (*Session, error) {
	for {
		precondition, err := config.Precondition(ctx)
		if err != nil {
			return nil, err
		}
		session, err := c.open(ctx, config)
		if err != nil {
			return nil, err
		}
		err = session.register(ctx, precondition)
		if err == nil {
			for range readers {
				session.wg.Go(session.serveReads)
			}
			for number := range lanes {
				session.wg.Go(session.newLane(number).run)
			}
			session.wg.Go(session.followElections)
			return session, nil
		}
		session.Close()
		if errors.Is(err, errPrecondition) {
			session.Revoke()
		} else if ctx.Err() != nil || c.isFinal(err) {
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

func (c *Conn) grant(ctx context.Context, ttl time.Duration) (grant, error) {
	return c.retry(ctx, writing, func(ctx context.Context) (grant, error) {
		sent := time.Now()
		resp, err := c.client.Grant(ctx, int64(ttl/time.Second))
		return grant{resp, sent}, err
	})
}

func (c *Conn) open(ctx context.Context, config SessionConfig) (*Session, error) {
	renewer, err := c.prepareRenewer(ctx, config)
	if err != nil {
		return nil, err
	}
	epoch := c.epoch.Load()
	granted, err := c.grant(ctx, config.TTL)
	if err != nil {
		renewer.close()
		return nil, err
	}
	session := &Session{
		conn: c, config: config, id: fmt.Sprintf("%016x", int64(granted.ID)),
		raftTerm: granted.GetRaftTerm(), elected: make(chan struct{}, 1), renewer: renewer, epoch: epoch,
		writes: newQueue[Write](MaxChangeOps), reads: newQueue[pendingRead](MaxOps - 1), // One read is of the token base.
	}
	session.leases.Store(&[]clientv3.LeaseID{granted.ID})
	session.ctx, session.end = context.WithCancelCause(epoch.ctx)
	session.guard.Store(&failover.Guard{})
	session.lapse = time.NewTimer(config.TTL)
	session.renewed(granted.sent, granted.TTL, 0)
	session.hooks = config.Hooks(session)
	session.wg.Go(session.keepAlive)
	return session, nil
}

var errPrecondition = errors.New("the precondition of the registration no longer holds")

// register creates the registration and the lanes' sequence keys, if the precondition holds.
// A try that timed out and lands late finds them there, and changes nothing.
func (s *Session) register(ctx context.Context, precondition Change) error {
	change := Change{If: append(slices.Clip(precondition.If), Absent(s.sequenceKey(0))), Then: slices.Clip(precondition.Then)}
	if !s.isClient() {
		change.Then = append(change.Then, PutLeased(s.registration(s.id), s.config.Registration))
	}
	for lane := range lanes {
		change.Then = append(change.Then, PutLeased(s.sequenceKey(lane), []byte(sequence{}.String())))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	compares, ops := change.etcd(s.conn.prefix, s.lease())
	resp, err := s.conn.txn(ctx, writing, compares, ops...)
	if err != nil || resp.Succeeded {
		return err
	}
	entry, err := s.conn.Get(ctx, s.sequenceKey(0))
	if err == nil && !entry.Exists() {
		return errPrecondition
	}
	return err
}

// Announce replaces the value of the session's registration.
func (s *Session) Announce(ctx context.Context, registration []byte) error {
	_, err := s.Apply(ctx, Change{Then: []Op{PutLeased(s.registration(s.id), registration)}})
	return err
}

// registration returns the key of a session that registers in the same directory as this one.
func (s *Session) registration(id string) string { return s.config.Dir + id }

func (s *Session) isClient() bool { return s.config.Dir == "" }

func (s *Session) lease() clientv3.LeaseID { return (*s.leases.Load())[0] }

// ID is the session's first lease, in hexadecimal.
func (s *Session) ID() string { return s.id }

// Context ends when the session does.
func (s *Session) Context() context.Context { return s.ctx }

// Revision returns etcd's revision as the latest keep-alive saw it.
func (s *Session) Revision() int64 { return s.revision.Load() }

// Go runs f on a goroutine that Close waits for. Only the session's callbacks may call it.
func (s *Session) Go(f func()) { s.wg.Go(f) }

// End ends the session without waiting, as when its registration is seen to be gone.
func (s *Session) End() { s.end(errEnded) }

var errEnded = errors.New("the lease has ended")

// Guard returns the lease guard. Once the session has ended, that never holds again.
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
		if err := s.conn.revoke(ctx, lease); err != nil {
			return err
		}
	}
	return nil
}

// revoke ends a lease, unless it has ended.
func (c *Conn) revoke(ctx context.Context, lease clientv3.LeaseID) error {
	_, err := c.retry(ctx, writing, func(ctx context.Context) (*clientv3.LeaseRevokeResponse, error) {
		resp, err := c.client.Revoke(ctx, lease)
		if errors.Is(err, rpctypes.ErrLeaseNotFound) {
			return nil, nil
		}
		return resp, err
	})
	return err
}
