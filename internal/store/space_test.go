package store

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/etcdfake"
	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/registry"
)

const testQuota = 8 << 20

// onFake runs a test on an etcd in memory, in a bubble with its own clock. That etcd hides its size.
func onFake(t *testing.T, test func(*fixture, *etcdfake.Etcd)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		etcd := etcdfake.New()
		test(fixtureOn(t, etcd.Client(t), "test"), etcd)
		time.Sleep(2 * registry.ClientIdle)
	})
}

func (f *fixture) space() Space {
	space, err := f.Space(f.ctx, testQuota)
	require.NoError(f, err)
	return space
}

func large(key string) Edit { return edit(registry.Put(key, make([]byte, 100<<10))) }

func TestAFullEtcdHoldsBackOnlyWritesThatCanWait(t *testing.T) {
	onFake(t, func(f *fixture, etcd *etcdfake.Etcd) {
		var inUse atomic.Int64
		inUse.Store(testQuota * 9 / 10)
		etcd.Size = func() (int64, int64) { return inUse.Load(), testQuota }
		term := f.lead()
		s, done := term.session, make(chan registry.Result, 1)

		run := edit(registry.Put("run", make([]byte, 300<<10))) // It is large enough to make a first reading due.
		s.Submit(registry.NewWrite(run.change, func(r registry.Result) { done <- r }))
		require.NoError(f, s.apply(f.ctx, registry.Delete("old")))
		handOver := large("released shard")
		handOver.change.Signal = []byte("{}")
		_, err := s.Apply(f.ctx, handOver.change)
		require.NoError(f, err)
		_, err = term.Apply(f.ctx, []Edit{large("plan")})
		require.NoError(f, err)
		time.Sleep(5 * time.Second)
		require.Empty(f, done)

		inUse.Store(testQuota / 2)
		require.NotZero(f, (<-done).Revision)
		require.EqualValues(f, 1, etcd.Writes(f.conn.Prefix()+"run"))
	})
}

func TestTheEstimateCountsEachOwnWriteOnce(t *testing.T) {
	onFake(t, func(f *fixture, etcd *etcdfake.Etcd) {
		term, empty := f.lead(), f.space().InUse
		restore, each := etcd.Backup(), large("a").Bytes(f.Store)
		requireOwn := func(writes int64) {
			synctest.Wait()
			require.InDelta(f, empty+writes*each, f.space().InUse, 1000)
		}
		byNode, err := term.Apply(f.ctx, []Edit{large("a")})
		require.NoError(f, err)
		_, err = f.NewClientSession().session.ApplyEach(f.ctx, 1, func(int) registry.Change { return large("b").change })
		require.NoError(f, err)
		_, err = f.Apply(f.ctx, large("c"))
		require.NoError(f, err)
		requireOwn(3)

		f.write(put(spaceKey, SpaceRecord{Own: quota.Own{Live: each, Revision: byNode[0]}}))
		requireOwn(3)
		// The leader has counted all three, and two have been removed and compacted.
		f.write(put(spaceKey, SpaceRecord{Own: quota.Own{Live: each, Revision: f.space().Revision}}))
		requireOwn(1)
		restore()
		requireOwn(0)
	})
}

// The leader's count stands still, so only the client's own count can stop it.
func TestAClientsRewritesAndNewWorkShareTheRoom(t *testing.T) {
	onFake(t, func(f *fixture, _ *etcdfake.Etcd) {
		f.lead()
		f.write(put(spaceKey, SpaceRecord{Quota: testQuota, Stuck: true}))
		admit := func() error {
			landed, err := f.Admit(f.ctx, Work{Bytes: testQuota / 8, Level: quota.Tasks})
			if err == nil {
				landed()
			}
			return err
		}
		require.NoError(f, admit())
		client := f.NewClientSession()
		for range testQuota / 3 / (100 << 10) {
			_, err := client.Apply(f.ctx, large("job"))
			require.NoError(f, err)
		}
		require.ErrorIs(f, admit(), ErrFull)
	})
}

func TestAnAdmittedBatchDoesNotKeepItsOwnRewritesOut(t *testing.T) {
	onFake(t, func(f *fixture, etcd *etcdfake.Etcd) {
		etcd.Size = func() (int64, int64) { return 1 << 20, testQuota }
		work := Work{Bytes: testQuota / 2, Largest: 1 << 10, Level: quota.Tasks}
		landed, err := f.Admit(f.ctx, work)
		require.NoError(f, err)
		defer landed()
		writes := make([]TaskWrite, 3)
		for i := range writes {
			record := &task.Record{State: task.Pending, Param: failover.Bytes(strings.Repeat("x", 1000))}
			writes[i] = TaskWrite{ID: TaskID{"queue", 0, fmt.Sprint(i)}, Was: StoredTask{Task: record}, Task: record}
		}
		revisions, err := f.NewClientSession().StoreAdmitted(f.ctx, work, writes)
		require.NoError(f, err)
		assert.NotContains(f, revisions, int64(0))
	})
}
