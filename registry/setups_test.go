package registry

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/internal/etcdtest"
)

func fixtureOn(t *testing.T, etcd *etcdtest.Cluster) *fixture {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	f := &fixture{T: t, ctx: ctx, direct: etcd.Setup.Client(t, etcd.Endpoints())}
	f.Conn = NewConn(etcd.Setup.Client(t, etcd.Endpoints(), f.link.Options()...), "/rota/setup/", func(string, error) {})
	return f
}

// awaitRenewals returns once the session's guard has been extended so many times.
func (f *fixture) awaitRenewals(s *Session, n int) {
	for last := s.Guard(); n > 0; {
		require.True(f, sleep(f.ctx, 20*time.Millisecond), "the lease is not being renewed")
		require.NoError(f, s.ctx.Err())
		if now := s.Guard(); now != last {
			last, n = now, n-1
		}
	}
}

func TestKeepAlivesDoNotLogInAgain(t *testing.T) {
	t.Parallel()
	f := fixtureOn(t, etcdtest.Setup{etcdtest.PrefixUser}.New(t, 1))
	s := f.join()
	// A starved machine may delay an answer, and so cause one more stream. It cannot do so for ever.
	for logins := int64(-1); logins != f.link.Logins.Load(); {
		logins = f.link.Logins.Load()
		f.awaitRenewals(s, 4)
	}

	require.NoError(t, f.client.Close())
	for last := s.Guard(); sleep(f.ctx, 3*keepAliveEvery) && s.Guard() != last; {
		last = s.Guard()
	}
	require.NoError(t, f.ctx.Err(), "the lease outlives the client")
}

func TestKeepAlivesGoOnWhenTheirTokenIsNoLongerValid(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Setup{etcdtest.PrefixUser}.New(t, 1, "--bcrypt-cost=4")
	f := fixtureOn(t, etcd)
	s := f.join()
	f.awaitRenewals(s, 1)
	_, err := etcd.Root(t).UserChangePassword(f.ctx, f.client.Username, f.client.Password) // It ends the user's tokens.
	require.NoError(t, err)
	f.awaitRenewals(s, 3)
}

func TestKeepAlivesGetPastALearner(t *testing.T) {
	t.Parallel()
	f := fixtureOn(t, etcdtest.Setup{etcdtest.Learner}.New(t, 1))
	s := f.join()
	for range 3 {
		// A call ends at the member that votes, which makes it the learner's turn.
		_, err := f.GetAll(f.ctx, "key")
		require.NoError(t, err)
		_, err = s.renewLease(f.ctx, s.lease())
		require.NoError(t, err)
	}
}

// A proxy answers no progress request, and some versions of etcd stop doing so.
func TestAQuietWatchIsKeptAndASilentOneIsNot(t *testing.T) {
	t.Parallel()
	for _, setup := range []etcdtest.Setup{{}, {etcdtest.Proxy}, {etcdtest.Learner}, {etcdtest.Learner, etcdtest.Password}} {
		t.Run(setup.String(), func(t *testing.T) {
			t.Parallel()
			f := fixtureOn(t, setup.New(t, 1, "--bcrypt-cost=4"))
			var lists, signs atomic.Int64
			f.report = func(activity string, err error) {
				if activity == watching && err == nil {
					signs.Add(1)
				}
			}
			go f.follow(f.ctx, Dir("a"), func() (int64, error) {
				lists.Add(1)
				signs.Store(0)
				_, revision, err := f.List(f.ctx, Dir("a"))
				return revision, err
			}, func([]*clientv3.Event) {})
			await := func(what string, done func() bool) {
				for !done() {
					require.True(t, sleep(f.ctx, 20*time.Millisecond), "gave up waiting for %s", what)
				}
			}

			await("one watch to outlast the allowed silence", func() bool { return signs.Load() > maxProbes+2 })
			before := lists.Load()
			f.link.SilenceWatches()
			await("a new watch", func() bool { return lists.Load() > before && signs.Load() > 0 })
		})
	}
}

func TestALeaseIsTakenOnlyOnceItCanBeRenewedWithoutALogin(t *testing.T) {
	t.Parallel()
	f := fixtureOn(t, etcdtest.Setup{etcdtest.PrefixUser}.New(t, 1, "--bcrypt-cost=4"))
	s, err := f.Join(f.ctx, testConfig(Hooks{Working: func() bool { return false }}))
	require.NoError(t, err)
	defer s.Close()
	logins := f.link.Logins.Load()
	_, err = s.renewLease(f.ctx, s.lease())
	require.NoError(t, err)
	require.Equal(t, logins, f.link.Logins.Load())
}

func TestACallWhoseTokenHasEndedGetsPastALearner(t *testing.T) {
	t.Parallel()
	binary, err := etcdtest.Binary()
	require.NoError(t, err)
	version, err := etcdtest.Version(binary)
	require.NoError(t, err)
	if version == "3.4.23" {
		t.Skip("on this version a client whose token has ended does not recover, with or without a learner")
	}
	etcd := etcdtest.Setup{etcdtest.PrefixUser, etcdtest.Learner}.New(t, 1, "--bcrypt-cost=4")
	f := fixtureOn(t, etcd)
	root := etcdtest.Setup{etcdtest.Password}.Client(t, etcd.Endpoints()[:1])
	for range 3 {
		_, err := root.UserChangePassword(f.ctx, f.client.Username, f.client.Password)
		require.NoError(t, err)
		_, err = f.GetAll(f.ctx, "key")
		require.NoError(t, err)
	}
}
