package migrate

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/internal/etcdfake"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/registry"
)

const (
	prefix = "/rota/test/"
	ttl    = 2 * time.Second
)

// format1 has a job whose second run failed, a recurring task with an error, a corrupt job,
// and the windows of a job that was deleted.
var format1 = map[string]string{
	"format":      `{"version":1}`,
	"jobs/settle": `{"spec":{"name":"settle","schedule":"@every 1m","shards":1},"generation":1,"created":"1999-01-01T00:00:30Z"}`,
	"jobs/broken": `{`,
	"jobs/mail":   `{"spec":{"name":"mail","queue":true,"shards":1},"generation":1,"created":"1999-01-01T00:00:00Z"}`,
	"shards/settle/1/0": `{"since":"1999-01-01T00:02:00Z","next":"1999-01-01T00:03:00Z","failures":1,"successes":1,` +
		`"tally":"60000/1/1","tallied":"1999-01-01T00:01:00Z"}`,
	"history/settle/0/failed-0": `{"outcome":"failed","error":"declined","shard":0,"shards":1,"generation":1,"attempts":1,` +
		`"since":"1999-01-01T00:01:00Z","scheduledAt":"1999-01-01T00:02:00Z","started":"1999-01-01T00:02:00Z"}`,
	"tasks/mail/0/digest": `{"state":"pending","at":"1999-01-01T00:03:00Z","since":"1999-01-01T00:02:00Z","schedule":"@every 1m","recurred":true,"error":"bounced"}`,
	"windows/deleted/1/0": `{"missing":"left behind"}`,
}

type fixture struct {
	*testing.T
	etcd   *etcdfake.Etcd
	client *clientv3.Client
	store  *store.Store
	// beforeWrite, if set, decides whether a transaction that writes more than a session's keys goes on.
	beforeWrite atomic.Pointer[func() bool]
}

func inFormat1(t *testing.T, test func(f *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, etcd: etcdfake.New()}
		f.etcd.OnTxn = func(ctx context.Context, txn *pb.TxnRequest) (*pb.TxnResponse, error) {
			if hook := f.beforeWrite.Load(); hook != nil && len(txn.Compare) > 0 && !(*hook)() {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			return f.etcd.Apply(txn)
		}
		f.client = f.etcd.Client(t)
		f.store = store.NewStore(f.client, "test", nil)
		for key, value := range format1 {
			f.put(key, value)
		}
		test(f)
	})
}

func (f *fixture) put(key, value string) {
	_, err := f.client.Put(f.Context(), prefix+key, value)
	require.NoError(f, err)
}

func (f *fixture) join(standby bool) (*store.Session, error) {
	s, err := f.store.Join(f.Context(), store.SessionConfig{TTL: ttl, Standby: standby, Working: func() bool { return true }, Lapsed: func(*store.Session) {}})
	if err == nil {
		f.Cleanup(s.Close)
	}
	return s, err
}

func (f *fixture) standby() *store.Session {
	s, err := f.join(true)
	require.NoError(f, err)
	return s
}

func (f *fixture) migrate(standby *store.Session) bool {
	done, err := Migrate(f.Context(), f.store, standby, time.Now)
	require.NoError(f, err)
	return done
}

// describe lists records of open windows.
func describe(t require.TestingT, read func(each func(store.StoredWindows)) error) (lines []string) {
	require.NoError(t, read(func(w store.StoredWindows) {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s/%s: %d %s", w.ID.Job, w.ID.Task, w.Count(), w.Missing)))
	}))
	return lines
}

func (f *fixture) requireMigrated() {
	require.Equal(f, []string{"mail/digest: 1", "settle/: 1"},
		describe(f, func(each func(store.StoredWindows)) error { return f.store.Windows(f.Context(), "", each) }))
	_, err := f.join(false)
	require.NoError(f, err)
}

func TestAnotherStandbyFinishesAfterACrashAtAnyWrite(t *testing.T) {
	t.Parallel()
	crashes := 0
	for finished := false; !finished; crashes++ {
		inFormat1(t, func(f *fixture) {
			first, second := f.standby(), f.standby()
			var writes atomic.Int64
			f.beforeWrite.Store(new(func() bool { return writes.Add(1) <= int64(crashes) }))
			ctx, cancel := context.WithTimeout(f.Context(), time.Second)
			defer cancel()
			finished, _ = Migrate(ctx, f.store, first, time.Now)
			first.Close()
			f.beforeWrite.Store(nil)
			if !finished {
				_, err := f.join(false)
				require.ErrorIs(f, err, store.ErrNotMigrated)
				if crashes > 0 {
					require.False(f, f.migrate(second), "the first one's lease has not expired")
				}
				time.Sleep(ttl)
				require.True(f, f.migrate(second))
			}
			f.requireMigrated()
		})
	}
	require.Greater(t, crashes, len(steps)+1, "each step writes, as do the start and the end")
}

func TestNothingIsMigratedWhileAnOldNodeIsRegistered(t *testing.T) {
	t.Parallel()
	inFormat1(t, func(f *fixture) {
		f.put("nodes/old", `{"name":"old"}`)
		standby := f.standby()
		require.False(f, f.migrate(standby))
		require.EqualValues(f, 1, f.etcd.Writes(prefix+"format"))
		require.Equal(f, []string{"settle/: 1"},
			describe(f, func(each func(store.StoredWindows)) error { return PreviewWindows(f.Context(), f.store, "", each) }))

		require.NoError(f, standby.Evict(f.Context(), "old"))
		require.True(f, f.migrate(standby))
		f.requireMigrated()
	})
}

func TestAClientsEditDuringTheMigrationMakesItStartAgain(t *testing.T) {
	t.Parallel()
	inFormat1(t, func(f *fixture) {
		standby := f.standby()
		f.beforeWrite.Store(new(func() bool {
			f.put("jobs/settle", format1["jobs/settle"])
			return true
		}))
		require.False(f, f.migrate(standby))
		f.beforeWrite.Store(nil)
		require.True(f, f.migrate(standby))
		f.requireMigrated()
	})
}

func TestOldClientsAreEndedOnlyAfterTheGrace(t *testing.T) {
	t.Parallel()
	inFormat1(t, func(f *fixture) {
		lease, err := f.client.Grant(f.Context(), 3600)
		require.NoError(f, err)
		_, err = f.client.Put(f.Context(), prefix+"seq/old/0", "0", clientv3.WithLease(lease.ID))
		require.NoError(f, err)
		require.True(f, f.migrate(f.standby()))
		node, err := f.join(false)
		require.NoError(f, err)
		conn := registry.NewConn(f.client, prefix, nil)
		vacated, _ := conn.Get(f.Context(), registry.LeaderKey)
		require.NoError(f, node.TakeOver(f.Context(), vacated))
		leader, _ := conn.Get(f.Context(), registry.LeaderKey)

		go EndOldClients(f.Context(), f.store, node.Term(leader), time.Now)
		time.Sleep(oldClientGrace - time.Second)
		require.NotZero(f, f.etcd.Writes(prefix+"seq/old/0"))
		time.Sleep(3 * time.Second)
		require.Zero(f, f.etcd.Writes(prefix+"seq/old/0"))
		require.NoError(f, node.Context().Err(), "a new session goes on")
		require.NotZero(f, f.etcd.Writes(prefix+"repeating/mail/digest"))
		format, err := f.store.ReadFormat(f.Context())
		require.NoError(f, err)
		require.Zero(f, format.Migrated)
	})
}
