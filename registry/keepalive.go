package registry

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const keepAliveEvery = 500 * time.Millisecond

// keepAlive renews the lease and reports when the guard lapses.
//
// The client's own loop stays with one member, even a frozen one. Here each
// renewal does not wait for the one before, and goes to another member if that one is
// unanswered. So its deadline can be long enough for any link.
func (s *Session) keepAlive() {
	defer s.renewer.close()
	first := keepAliveEvery
	if s.isClient() && s.conn.logsIn() {
		first = s.config.TTL / 6 // Most client sessions have ended by then, which saves a login.
	}
	ticker := time.NewTicker(first)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.lapse.C:
			if !s.Guard().Holds(time.Now()) {
				s.hooks.Lapsed()
			}
		case <-ticker.C:
			if first != keepAliveEvery {
				first = keepAliveEvery
				ticker.Reset(keepAliveEvery)
			}
			if s.hooks.Working() {
				s.wg.Go(s.renew)
			}
		}
	}
}

func (s *Session) renew() {
	ctx, cancel := context.WithTimeout(s.ctx, min(s.config.TTL, 10*time.Second))
	defer cancel()
	defer time.AfterFunc(keepAliveEvery, func() { s.conn.reconnect(nil) }).Stop()
	sent, newest := time.Now(), s.epoch.newest.Load()
	var resp *clientv3.LeaseKeepAliveResponse
	for _, lease := range *s.leases.Load() {
		var err error
		resp, err = s.renewLease(ctx, lease)
		if err != nil {
			if errors.Is(err, rpctypes.ErrLeaseNotFound) && s.isGone(ctx, lease) && slices.Contains(*s.leases.Load(), lease) {
				s.End()
			}
			return
		}
	}
	s.revision.Store(resp.GetRevision())
	s.renewed(sent, resp.TTL, resp.GetRaftTerm())
	_ = s.conn.checkRevision(ctx, s.epoch, newest, resp.GetRevision()) // The next keep-alive checks again.
}

// renewLease sends one keep-alive. With no password a new stream is cheap, and better
// behind a proxy, which goes on renewing a lease for a frozen node while its stream is open.
func (s *Session) renewLease(ctx context.Context, lease clientv3.LeaseID) (*clientv3.LeaseKeepAliveResponse, error) {
	send := s.conn.client.KeepAliveOnce
	if s.conn.logsIn() {
		send = s.renewer.renew
	}
	return skipLearner(s.conn.client, func() (*clientv3.LeaseKeepAliveResponse, error) { return send(ctx, lease) })
}

// isGone confirms through raft that a lease has ended, by a put that needs it. A keep-alive is
// answered by one member, and an etcd leader that was frozen knows no lease granted meanwhile.
func (s *Session) isGone(ctx context.Context, lease clientv3.LeaseID) bool {
	err := s.conn.writeOnce(ctx, PutLeased(SequenceDir+s.id+probeSuffix, []byte("0")), lease)
	return errors.Is(err, rpctypes.ErrLeaseNotFound)
}

// renewed takes the TTL that etcd granted, which may be more than was asked for.
func (s *Session) renewed(sent time.Time, ttl int64, raftTerm uint64) {
	s.renewal.Lock()
	defer s.renewal.Unlock()
	guard := s.guard.Load().Renewed(sent, time.Duration(ttl)*time.Second)
	s.guard.Store(&guard)
	s.lapse.Reset(guard.Left(time.Now()))
	if raftTerm > s.raftTerm {
		s.raftTerm = raftTerm
		notify(s.elected)
	}
}
