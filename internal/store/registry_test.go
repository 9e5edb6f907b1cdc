package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/task"
)

var (
	shared     *etcdtest.Cluster
	namespaces atomic.Int64
)

func TestMain(m *testing.M) { os.Exit(etcdtest.Main(m, &shared)) }

type fixture struct {
	*testing.T
	*Store
	ctx  context.Context
	link etcdtest.Link
	// direct reaches etcd past the link.
	direct *clientv3.Client
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	f := &fixture{T: t, ctx: ctx, direct: etcdtest.Client(t, shared.Endpoints())}
	f.Store = NewStore(etcdtest.Client(t, shared.Endpoints(), f.link.Options()...), fmt.Sprint(namespaces.Add(1)), func(string, error) {})
	return f
}

func (f *fixture) join() *Session {
	s, err := f.Join(f.ctx, SessionConfig{TTL: time.Minute, Working: func() bool { return true }, Lapsed: func(*Session) {}})
	require.NoError(f, err)
	f.Cleanup(s.Close)
	return s
}

// version counts the writes that a key has had.
func (f *fixture) version(key string) int64 {
	resp, err := f.direct.Get(f.ctx, f.prefix+key)
	require.NoError(f, err)
	if len(resp.Kvs) == 0 {
		return 0
	}
	return resp.Kvs[0].Version
}

// resend delivers a copy of a transaction that was held up.
func (f *fixture) resend(txn *etcdserverpb.TxnRequest) bool {
	resp, err := etcdserverpb.NewKVClient(f.direct.ActiveConnection()).Txn(f.ctx, txn)
	assert.NoError(f, err)
	return resp.GetSucceeded()
}

// onFirst hands the client's next transaction to hook, and passes the rest.
func (f *fixture) onFirst(hook etcdtest.TxnHook) {
	var seen atomic.Bool
	f.link.OnTxn(func(ctx context.Context, txn *etcdserverpb.TxnRequest, send func(context.Context) error) error {
		if seen.Swap(true) {
			return send(ctx)
		}
		return hook(ctx, txn, send)
	})
}

var errTimeout = errors.New("timed out")

func hold(held *atomic.Pointer[etcdserverpb.TxnRequest]) etcdtest.TxnHook {
	return func(_ context.Context, txn *etcdserverpb.TxnRequest, _ func(context.Context) error) error {
		held.Store(txn)
		return errTimeout
	}
}

func putting(key string, guards ...guard) change {
	return change{guards: guards, ops: []op{{put, key, []byte("v")}}}
}

func (f *fixture) applied(s *Session, changes ...change) []int64 {
	revisions, err := s.apply(f.ctx, changes...)
	require.NoError(f, err)
	return revisions
}

func TestAWriteWhoseReplyIsLostLandsOnceAndLearnsItsRevision(t *testing.T) {
	f := newFixture(t)
	s := f.join()
	f.onFirst(func(ctx context.Context, _ *etcdserverpb.TxnRequest, send func(context.Context) error) error {
		return errors.Join(send(ctx), errTimeout)
	})
	revision := f.applied(s, putting("k", guard{key: "k"}))[0]

	entries, err := f.get(f.ctx, "k")
	require.NoError(t, err)
	require.Equal(t, entries[0].Revision, revision)
	require.EqualValues(t, 1, f.version("k"))
}

func TestALateCopyCannotOverwriteWhatFollowed(t *testing.T) {
	f := newFixture(t)
	s := f.join()
	var held atomic.Pointer[etcdserverpb.TxnRequest]
	f.onFirst(hold(&held))
	f.applied(s, putting("k"))
	f.applied(s, putting("k"))
	require.False(t, f.resend(held.Load()))
	require.EqualValues(t, 2, f.version("k"))
}

func TestARefusalIsFinalEvenIfItsGuardComesToHold(t *testing.T) {
	f := newFixture(t)
	s, former := f.join(), f.join()
	var held atomic.Pointer[etcdserverpb.TxnRequest]
	f.onFirst(hold(&held))
	require.Zero(t, f.applied(s, putting("k", guard{key: nodesDir + former.id}))[0])

	require.NoError(t, former.revoke(f.ctx))
	require.False(t, f.resend(held.Load()))
	require.Zero(t, f.version("k"))
}

func TestALateCopyThatBeatsTheSealIsReportedAsLanded(t *testing.T) {
	f := newFixture(t)
	s, former := f.join(), f.join()
	var held atomic.Pointer[etcdserverpb.TxnRequest]
	var overtake sync.Once
	f.link.OnTxn(func(ctx context.Context, txn *etcdserverpb.TxnRequest, send func(context.Context) error) error {
		if held.CompareAndSwap(nil, txn) {
			return errTimeout
		}
		if isSeal := len(txn.Success) == 1; isSeal {
			overtake.Do(func() {
				assert.NoError(t, former.revoke(f.ctx))
				assert.True(t, f.resend(held.Load()))
			})
		}
		return send(ctx)
	})
	require.NotZero(t, f.applied(s, putting("k", guard{key: nodesDir + former.id}))[0])
	require.EqualValues(t, 1, f.version("k"))
}

func TestBatchesKeepToEtcdsLimitsAndRefuseOnlyWhatFailed(t *testing.T) {
	f := newFixture(t)
	s := f.join()
	var changes []change
	for i := range 1000 {
		key := fmt.Sprint("dir/", i)
		c := putting(key, guard{key: key}, guard{"absent", int64(i % 7 / 6)})
		if i%100 == 0 {
			c.ops[0].value = []byte(strings.Repeat("x", 600<<10))
		}
		changes = append(changes, c)
	}
	calls := f.link.Calls.Load()
	for i, revision := range f.applied(s, changes...) {
		require.Equal(t, i%7 != 6, revision != 0, "change %d", i)
	}
	require.Less(t, f.link.Calls.Load()-calls, int64(len(changes)/4))

	// etcd refuses each of these pairs in one transaction.
	for _, revision := range f.applied(s, putting("dir/a"), putting("dir/a"), change{ops: []op{{kind: removeDir, key: "dir/"}}}, putting("dir/b")) {
		require.NotZero(t, revision)
	}
}

func TestAFormerOwnerAndAFormerLeaderWriteNothing(t *testing.T) {
	f := newFixture(t)
	a, b := f.join(), f.join()
	term := func(s *Session) *Term {
		require.NoError(t, s.Campaign(f.ctx))
		entries, err := f.get(f.ctx, leaderKey)
		require.NoError(t, err)
		return s.Term(entries[0])
	}
	first := term(a)
	require.Nil(t, term(b))
	require.NoError(t, first.Resign(f.ctx))
	require.NotNil(t, term(b))
	revisions, err := first.Apply(f.ctx, []Edit{PutPlan("job", []string{a.id})})
	require.NoError(t, err)
	require.Equal(t, []int64{0}, revisions)

	_, err = f.direct.Delete(f.ctx, f.prefix+nodesDir+a.id)
	require.NoError(t, err)
	_, err = a.apply(f.ctx, putting("k"))
	require.ErrorIs(t, err, errUnregistered)
	require.False(t, a.Guard().Holds(time.Now()))
	require.Zero(t, f.version("k")+f.version(planKey("job")))
}

func TestAnAcquireSaysWhichConditionFailed(t *testing.T) {
	f := newFixture(t)
	s, other := f.join(), f.join()
	store := func(w scheduler.Write) scheduler.Refusal {
		why := make(chan scheduler.Refusal, 1)
		w.Acquire = true
		s.Shard(ShardID{"job", 0}, 1, 1).Store(&w, func(revision int64, refusal scheduler.Refusal) {
			assert.Zero(t, revision)
			why <- refusal
		})
		return <-why
	}
	require.Equal(t, scheduler.JobChanged, store(scheduler.Write{IfJob: 1}))
	require.Equal(t, scheduler.CommandChanged, store(scheduler.Write{IfCommand: 1}))
	require.Equal(t, scheduler.RecordChanged, store(scheduler.Write{IfRevision: 1}))
	require.Equal(t, scheduler.OwnerAlive, store(scheduler.Write{IfGone: other.id}))
}

func TestACacheListsAgainAfterSilenceAndSeesDeletes(t *testing.T) {
	f := newFixture(t)
	s := f.join()
	f.applied(s, putting(jobKey("stays")), putting(jobKey("goes")), putting(shardKey(ShardID{"stays", 0}, 1)))
	cache := f.Cluster()
	feed := cache.Subscribe()
	go cache.Run(f.ctx)
	next := func(done func(Update) bool) Update {
		for {
			select {
			case <-feed.Ready():
			case <-f.ctx.Done():
				t.Fatal("no update")
			}
			if u := feed.Take(); done(u) {
				return u
			}
		}
	}
	next(func(u Update) bool { return u.Live })
	require.Len(t, cache.Subscribe().Take().Jobs, 2)

	f.link.SilenceWatches()
	f.applied(s, change{ops: []op{{kind: remove, key: jobKey("goes")}}}, putting(jobKey("a/new")))
	update := next(func(u Update) bool { return u.Relisted })
	require.Len(t, update.Jobs, 2)
	require.True(t, update.Jobs["a/new"].Exists())
	require.Equal(t, Entry{}, update.Jobs["goes"])
}

func TestHintsAgreeWithTheFullTask(t *testing.T) {
	at := time.Date(2030, 1, 1, 0, 0, 0, 1, time.UTC)
	for want, task := range map[int64]task.Record{
		at.UnixMilli() + 1:    {State: task.Pending, At: at, Param: `"at":"x"`},
		at.UnixMilli() + 1001: {State: task.Pending, At: at, NotBefore: at.Add(time.Second)},
		0:                     {State: task.Running, Owner: "node", At: at},
		Never:                 {State: task.Failed, At: at},
	} {
		require.Equal(t, want, dueOf(encode(task)))
	}
}

func FuzzDueOf(f *testing.F) {
	f.Add([]byte(`{"state":"pending","at":"2030-01-01T00:00:00Z"}`))
	f.Add([]byte(`{"state":"pending","notBefore":"`))
	f.Fuzz(func(t *testing.T, value []byte) { require.GreaterOrEqual(t, dueOf(value), int64(Never)) })
}

// staleLeader answers keep-alives as an etcd leader does that has just woken.
type staleLeader struct {
	clientv3.Lease
	asked chan struct{}
}

func (l staleLeader) KeepAliveOnce(context.Context, clientv3.LeaseID) (*clientv3.LeaseKeepAliveResponse, error) {
	notify(l.asked)
	return nil, rpctypes.ErrLeaseNotFound
}

func TestOneMembersWordDoesNotEndASession(t *testing.T) {
	etcdtest.SkipWith(t, "keep-alives then bypass the client's Lease, which this test replaces", etcdtest.Password, etcdtest.PrefixUser)
	f := newFixture(t)
	stale := staleLeader{f.client.Lease, make(chan struct{}, 1)}
	f.client.Lease = stale
	s := f.join()
	<-stale.asked
	<-stale.asked
	require.NoError(t, s.ctx.Err())

	require.NoError(t, s.revoke(f.ctx))
	select {
	case <-s.ctx.Done():
	case <-f.ctx.Done():
		t.Fatal("the session outlived its lease")
	}
}
