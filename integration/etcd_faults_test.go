//go:build unix

package integration

import (
	"context"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota/integration/ledger"
	"github.com/rota/rota/internal/clustertest"
	"github.com/rota/rota/internal/etcdtest"
)

// member returns etcd's leader, or one of its followers.
func (f *fleet) member(leader bool) (found *etcdtest.Member) {
	f.await("etcd to have a leader", func() bool {
		for _, m := range f.etcd.Members {
			ctx, cancel := context.WithTimeout(f.Ctx, 2*time.Second)
			s, err := f.root.Status(ctx, m.Endpoint)
			cancel()
			if err == nil && s.Leader != 0 && (s.Leader == s.Header.MemberId) == leader {
				found = m
			}
		}
		return found != nil
	})
	return found
}

// killMembers returns a function that restarts them and waits for the cluster.
func (f *fleet) killMembers(members ...*etcdtest.Member) (restart func()) {
	for _, m := range members {
		m.Kill()
	}
	return func() {
		for _, m := range members {
			assert.NoError(f.T, m.Start())
		}
		assert.NoError(f.T, f.etcd.Ready())
	}
}

func (f *fleet) freezeMember(m *etcdtest.Member) (unfreeze func()) {
	ctx, cancel := context.WithTimeout(f.Ctx, clustertest.WaitLimit)
	defer cancel()
	s, err := f.root.Status(ctx, m.Endpoint)
	assert.NoError(f.T, err)
	assert.NoError(f.T, m.Process().Signal(syscall.SIGSTOP))
	return func() {
		if f.ttl < defaultTTL && (err != nil || s.Leader == s.Header.MemberId) {
			// It wakes believing that it leads, and that nobody has renewed a lease. With
			// a short TTL, a node may not have moved to a new one by then.
			defer f.begin(ledger.Revoke, m.Endpoint)()
		}
		assert.NoError(f.T, m.Process().Signal(syscall.SIGCONT))
		assert.NoError(f.T, f.etcd.Ready())
	}
}
