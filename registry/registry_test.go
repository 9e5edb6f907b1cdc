package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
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
)

var (
	shared     *etcdtest.Cluster
	namespaces atomic.Int64
)

func TestMain(m *testing.M) { os.Exit(etcdtest.Main(m, &shared)) }

type fixture struct {
	*testing.T
	*Conn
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
	f.Conn = NewConn(etcdtest.Client(t, shared.Endpoints(), f.link.Options()...), fmt.Sprint("/rota/", namespaces.Add(1), "/"), func(string, error) {})
	return f
}

const testDir = "nodes/"

// lengthMeter counts the lengths of values, and paces nothing.
type lengthMeter struct{ Meter }

func (lengthMeter) BatchLimit() (int64, int64) { return 0, 0 }
func (lengthMeter) Finished(_, _, _ int64)     {}
func (lengthMeter) Cost(c *Change) (cost Cost) {
	for _, o := range c.Then {
		cost.Added += int64(len(o.Value))
	}
	return cost
}

func noPrecondition(context.Context) (Change, error) { return Change{}, nil }

// testConfig fills in the hooks that are not set.
func testConfig(hooks Hooks) SessionConfig {
	if hooks.Working == nil {
		hooks.Working = func() bool { return true }
	}
	if hooks.Lapsed == nil {
		hooks.Lapsed = func() {}
	}
	if hooks.TooLarge == nil {
		hooks.TooLarge = func(*Change, int, int) {}
	}
	hooks.Meter = cmp.Or[Meter](hooks.Meter, lengthMeter{})
	return SessionConfig{TTL: time.Minute, Dir: testDir, Precondition: noPrecondition, Hooks: func(*Session) Hooks { return hooks }}
}

func (f *fixture) join() *Session {
	s, err := f.Join(f.ctx, testConfig(Hooks{}))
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

func putting(key string, conditions ...Condition) Change {
	return Change{If: conditions, Then: []Op{Put(key, []byte("v"))}}
}

func (f *fixture) applied(s *Session, changes ...Change) []int64 {
	results, err := s.ApplyEach(f.ctx, 0, len(changes), func(i int) Change { return changes[i] })
	require.NoError(f, err)
	return results.Revisions
}

func TestAWriteWhoseReplyIsLostLandsOnceAndLearnsItsRevision(t *testing.T) {
	f := newFixture(t)
	s := f.join()
	f.onFirst(func(ctx context.Context, _ *etcdserverpb.TxnRequest, send func(context.Context) error) error {
		return errors.Join(send(ctx), errTimeout)
	})
	revision := f.applied(s, putting("k", Absent("k")))[0]

	entries, err := f.GetAll(f.ctx, "k")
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

func TestARefusalIsFinalEvenIfItsConditionComesToHold(t *testing.T) {
	f := newFixture(t)
	s, former := f.join(), f.join()
	var held atomic.Pointer[etcdserverpb.TxnRequest]
	f.onFirst(hold(&held))
	require.Zero(t, f.applied(s, putting("k", Absent(testDir+former.id)))[0])

	require.NoError(t, former.revoke(f.ctx))
	require.False(t, f.resend(held.Load()))
	require.Zero(t, f.version("k"))
}

func TestALateCopyThatBeatsTheEmptyBatchIsReportedAsLanded(t *testing.T) {
	f := newFixture(t)
	s, former := f.join(), f.join()
	var held atomic.Pointer[etcdserverpb.TxnRequest]
	var overtake sync.Once
	f.link.OnTxn(func(ctx context.Context, txn *etcdserverpb.TxnRequest, send func(context.Context) error) error {
		if held.CompareAndSwap(nil, txn) {
			return errTimeout
		}
		if isEmpty := len(txn.Success) == 1; isEmpty {
			overtake.Do(func() {
				assert.NoError(t, former.revoke(f.ctx))
				assert.True(t, f.resend(held.Load()))
			})
		}
		return send(ctx)
	})
	require.NotZero(t, f.applied(s, putting("k", Absent(testDir+former.id)))[0])
	require.EqualValues(t, 1, f.version("k"))
}

func TestBatchesKeepToEtcdsLimitsAndRefuseOnlyWhatFailed(t *testing.T) {
	f := newFixture(t)
	s := f.join()
	var changes []Change
	for i := range 1000 {
		key := fmt.Sprint("dir/", i)
		c := putting(key, Absent(key), At("absent", int64(i%7/6)))
		if i%100 == 0 {
			c.Then[0].Value = []byte(strings.Repeat("x", 600<<10))
		}
		changes = append(changes, c)
	}
	calls := f.link.Calls.Load()
	for i, revision := range f.applied(s, changes...) {
		require.Equal(t, i%7 != 6, revision != 0, "change %d", i)
	}
	require.Less(t, f.link.Calls.Load()-calls, int64(len(changes)/4))

	// etcd refuses each of these pairs in one transaction.
	for _, revision := range f.applied(s, putting("dir/a"), putting("dir/a"), Change{Then: []Op{DeleteDir("dir/")}}, putting("dir/b")) {
		require.NotZero(t, revision)
	}
}

func TestAFormerOwnerAndAFormerLeaderWriteNothing(t *testing.T) {
	f := newFixture(t)
	a, b := f.join(), f.join()
	term := func(s *Session) *Term {
		require.NoError(t, s.Campaign(f.ctx))
		entries, err := f.GetAll(f.ctx, LeaderKey)
		require.NoError(t, err)
		return s.Term(entries[0])
	}
	first := term(a)
	require.Nil(t, term(b))
	resigned, err := first.Resign(f.ctx)
	require.NoError(t, err)
	require.True(t, resigned)
	require.NotNil(t, term(b))
	results, err := first.ApplyEach(f.ctx, []Change{putting("plan")})
	require.NoError(t, err)
	require.Equal(t, []int64{0}, results.Revisions)

	_, err = f.direct.Delete(f.ctx, f.prefix+testDir+a.id)
	require.NoError(t, err)
	_, err = a.Apply(f.ctx, putting("k"))
	require.ErrorIs(t, err, ErrUnregistered)
	require.False(t, a.Guard().Holds(time.Now()))
	require.Zero(t, f.version("k")+f.version("plan"))
}

type changedKeys map[string]Entry

func (c changedKeys) Changed(key string, e Entry)    { c[key] = e }
func (changedKeys) Watched(string, Entry, time.Time) {}

func TestACacheListsAgainAfterSilenceAndSeesDeletes(t *testing.T) {
	f := newFixture(t)
	s := f.join()
	f.applied(s, putting("in/stays"), putting("in/goes"), putting("out"))
	cache, pending := f.NewCache(Dir("in/")), changedKeys{}
	feed := cache.Subscribe(pending)
	go cache.Run(f.ctx)
	next := func(done func(FeedState) bool) changedKeys {
		for {
			select {
			case <-feed.Ready():
			case <-f.ctx.Done():
				t.Fatal("no update")
			}
			taken := pending
			pending = changedKeys{}
			if done(feed.Swap(pending)) {
				return taken
			}
		}
	}
	next(func(state FeedState) bool { return state.Live })
	all := changedKeys{}
	cache.Subscribe(all).Close()
	require.Len(t, all, 2)

	f.link.SilenceWatches()
	f.applied(s, Change{Then: []Op{Delete("in/goes")}}, putting("in/new"))
	changed := next(func(state FeedState) bool { return state.Relisted })
	require.Len(t, changed, 2)
	require.True(t, changed["in/new"].Exists())
	require.Equal(t, Entry{}, changed["in/goes"])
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

func TestQueriesStayWithinTheirRangeAndPrefix(t *testing.T) {
	f := newFixture(t)
	s := f.join()
	var last int64
	for _, key := range []string{"a/2", "a/3", "a/1", "a0", "z"} {
		if revision := f.applied(s, putting(key))[0]; key == "a/1" {
			last = revision
		}
	}
	_, err := f.direct.Put(f.ctx, clientv3.GetPrefixRangeEnd(f.prefix), "another namespace's")
	require.NoError(t, err)

	pages, err := f.Query(f.ctx, Query{Range: Dir("a/"), Limit: 2}, Query{Range: Dir("a/"), CountOnly: true}, Query{Range: Range{From: "y"}})
	require.NoError(t, err)
	require.ElementsMatch(t, []string{"1", "2"}, slices.Collect(maps.Keys(maps.Collect(pages[0].All("a/")))))
	require.True(t, pages[0].More)
	require.Equal(t, []int{3, 0, 1}, []int{pages[1].Count, pages[1].Len(), pages[2].Len()})
	newest, err := f.LastRevision(f.ctx, Dir("a/"))
	require.NoError(t, err)
	require.Equal(t, last, newest)
}
