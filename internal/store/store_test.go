package store

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/registry"
)

var (
	shared     *etcdtest.Cluster
	namespaces atomic.Int64
)

func TestMain(m *testing.M) { os.Exit(etcdtest.Main(m, &shared)) }

type fixture struct {
	*testing.T
	*Store
	ctx context.Context
}

// newFixture returns a namespace of its own in a real etcd.
func newFixture(t *testing.T) *fixture {
	t.Parallel()
	return fixtureOn(t, etcdtest.Client(t, shared.Endpoints()), fmt.Sprint(namespaces.Add(1)))
}

func fixtureOn(t *testing.T, client *clientv3.Client, namespace string) *fixture {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return &fixture{t, NewStore(client, namespace, func(string, error) {}), ctx}
}

func (f *fixture) join() *Session {
	s, err := f.Join(f.ctx, SessionConfig{TTL: time.Minute, Working: func() bool { return true }, Lapsed: func(*Session) {}})
	require.NoError(f, err)
	f.Cleanup(s.Close)
	return s
}

func (f *fixture) lead() *Term {
	session := f.join()
	require.NoError(f, session.Campaign(f.ctx))
	leader, err := f.conn.Get(f.ctx, registry.LeaderKey)
	require.NoError(f, err)
	return session.Term(leader)
}

// write changes keys directly, as an operator's etcdctl does.
func (f *fixture) write(ops ...registry.Op) {
	_, err := f.conn.Apply(f.ctx, registry.Change{Then: ops})
	require.NoError(f, err)
}
