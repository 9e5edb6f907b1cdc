//go:build unix

package integration

import (
	"context"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota/integration/ledger"
	"github.com/rota/rota/internal/etcdtest"
)

// member returns etcd's leader, or one of its followers.
func (f *fleet) member(leader bool) (found *etcdtest.Member) {
	f.await("etcd to have a leader", func() bool {
		for _, m := range f.etcd.Members {
			ctx, cancel := context.WithTimeout(f.t.Context(), 2*time.Second)
			s, err := f.direct.Status(ctx, m.Endpoint)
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
			assert.NoError(f.t, m.Start())
		}
		assert.NoError(f.t, f.etcd.Ready())
	}
}

func (f *fleet) freezeMember(m *etcdtest.Member) (thaw func()) {
	ctx, cancel := context.WithTimeout(f.t.Context(), patience)
	defer cancel()
	s, err := f.direct.Status(ctx, m.Endpoint)
	assert.NoError(f.t, err)
	assert.NoError(f.t, m.Process().Signal(syscall.SIGSTOP))
	return func() {
		if f.ttl < defaultTTL && (err != nil || s.Leader == s.Header.MemberId) {
			// It wakes believing that it leads, and that nobody has renewed a lease. With
			// a short TTL, a node may not have moved to a new one by then.
			defer f.begin(ledger.Revoke, m.Endpoint)()
		}
		assert.NoError(f.t, m.Process().Signal(syscall.SIGCONT))
		assert.NoError(f.t, f.etcd.Ready())
	}
}
