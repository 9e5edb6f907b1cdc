package store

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
	if s.config.guest && s.store.logsIn() {
		first = s.config.TTL / 6 // Most guests have left by then, and are spared a login.
	}
	ticker := time.NewTicker(first)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.lapse.C:
			if !s.Guard().Holds(time.Now()) {
				s.config.Lapsed(s)
			}
		case <-ticker.C:
			if first != keepAliveEvery {
				first = keepAliveEvery
				ticker.Reset(keepAliveEvery)
			}
			if s.config.Working() {
				s.wg.Go(s.renew)
			}
		}
	}
}

func (s *Session) renew() {
	ctx, cancel := context.WithTimeout(s.ctx, min(s.config.TTL, 10*time.Second))
	defer cancel()
	defer time.AfterFunc(keepAliveEvery, func() { s.store.reconnect(nil) }).Stop()
	sent, newest := time.Now(), s.epoch.newest.Load()
	var resp *clientv3.LeaseKeepAliveResponse
	for _, lease := range *s.leases.Load() {
		var err error
		if resp, err = s.renewLease(ctx, lease); err != nil {
			if errors.Is(err, rpctypes.ErrLeaseNotFound) && s.isGone(ctx, lease) && slices.Contains(*s.leases.Load(), lease) {
				s.End()
			}
			return
		}
	}
	s.revision.Store(resp.GetRevision())
	s.renewed(sent, resp.TTL, resp.GetRaftTerm())
	_ = s.store.checkRevision(ctx, s.epoch, newest, resp.GetRevision()) // The next keep-alive checks again.
}

// renewLease sends one keep-alive. With no password a new stream is cheap, and better
// behind a proxy, which goes on renewing a lease for a frozen node while its stream is open.
func (s *Session) renewLease(ctx context.Context, lease clientv3.LeaseID) (*clientv3.LeaseKeepAliveResponse, error) {
	send := s.store.client.KeepAliveOnce
	if s.store.logsIn() {
		send = s.renewer.renew
	}
	return pastLearner(s.store.client, func() (*clientv3.LeaseKeepAliveResponse, error) { return send(ctx, lease) })
}

// isGone asks through raft, by a put that needs the lease. A keep-alive is answered
// by one member, and an etcd leader that has just woken knows no lease granted since.
func (s *Session) isGone(ctx context.Context, lease clientv3.LeaseID) bool {
	err := s.store.do(ctx, op{putLeased, seqDir + s.id + "/probe", encode(0)}, lease)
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
