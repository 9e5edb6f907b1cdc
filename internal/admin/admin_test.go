package admin

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/internal/connection"
	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/etcdfake"
	"github.com/rota/rota/internal/inspect"
	"github.com/rota/rota/internal/rerun"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

// fixture is a namespace with no nodes, an hourly job "pay" of two shards, and a queue "mail".
type fixture struct {
	Writer
	t      *testing.T
	ctx    context.Context
	client *clientv3.Client
	// beforeWrite, if set, is called once, before the next transaction with conditions.
	beforeWrite atomic.Pointer[func()]
	// auditFails makes each write of an audit entry fail.
	auditFails atomic.Bool
}

func inFakeTime(t *testing.T, test func(*fixture)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		etcd, f := etcdfake.New(), &fixture{t: t, ctx: t.Context()}
		etcd.OnTxn = func(_ context.Context, txn *pb.TxnRequest) (*pb.TxnResponse, error) {
			if len(txn.Compare) > 1 {
				if interfere := f.beforeWrite.Swap(nil); interfere != nil {
					(*interfere)()
				}
			}
			if f.auditFails.Load() && strings.Contains(txn.String(), "/audit") {
				return nil, rpctypes.ErrTimeout
			}
			return etcd.Apply(txn)
		}
		f.client = etcd.Client(t)
		f.Writer = Writer{inspect.Reader{Conn: connection.New(f.client, "test")}}
		f.putJob("pay", `"schedule":"0 * * * *"`)
		f.putJob("mail", `"schedule":"@manual","queue":true`)
		test(f)
		time.Sleep(time.Minute) // The client's session ends once it is idle.
	})
}

func (f *fixture) put(key, value string) {
	_, err := f.client.Txn(f.ctx).Then(clientv3.OpPut("/rota/test/"+key, value)).Commit()
	require.NoError(f.t, err)
}

func (f *fixture) putJob(name, spec string) {
	f.put(store.JobKey(name), fmt.Sprintf(`{"spec":{"name":%q,"shards":2,%s},"generation":1,"created":"2000-01-01T00:00:00Z"}`, name, spec))
}

// fail opens shard 0's window that ended so many hours before the bubble began.
func (f *fixture) fail(hoursAgo int) {
	at := time.Date(2000, 1, 1, -hoursAgo, 0, 0, 0, time.UTC)
	edit, err := f.Store.ChangeWindows(f.ctx, store.WindowsID{Job: "pay", Subject: window.Subject{Generation: 1}}, func(w *window.Windows) {
		w.Shards = 2
		w.Fail(window.Failure{Window: window.Window{Since: at.Add(-time.Hour), At: at}}, window.Past{})
	})
	require.NoError(f.t, err)
	require.NoError(f.t, connection.CheckApplied(f.Store.Apply(f.ctx, edit)))
}

func (f *fixture) status(name string) status.JobStatus {
	s, err := f.Job(f.ctx, name)
	require.NoError(f.t, err)
	return s
}

func (f *fixture) actions() (actions []string) {
	trail, err := f.Store.Audit(f.ctx)
	require.NoError(f.t, err)
	for _, e := range trail {
		actions = append(actions, e.Action)
	}
	return actions
}

func TestAnEditThatMeetsAnotherStartsOverAndIsAuditedOnce(t *testing.T) {
	inFakeTime(t, func(f *fixture) {
		f.beforeWrite.Store(new(func() { f.putJob("pay", `"schedule":"@daily"`) }))
		require.NoError(f.t, f.Pause(f.ctx, "pay", nil))
		s := f.status("pay")
		assert.True(f.t, s.Paused)
		assert.Equal(f.t, "@daily", s.Spec.Schedule)
		assert.Equal(f.t, []string{"pause"}, f.actions())
	})
}

func TestOverridesAddUpUntilARestore(t *testing.T) {
	inFakeTime(t, func(f *fixture) {
		require.NoError(f.t, f.Override(f.ctx, "pay", []byte(`{"param":"x"}`)))
		assert.ErrorIs(f.t, f.Override(f.ctx, "pay", []byte(`{"schedule":"soon"}`)), errkind.ErrInvalid)
		require.NoError(f.t, f.Override(f.ctx, "pay", []byte(`{"shards":3}`)))
		assert.Equal(f.t, []string{"param", "shardParams", "shards"}, f.status("pay").Overridden)
		_, err := f.Trigger(f.ctx, "pay", Trigger{})
		assert.ErrorIs(f.t, err, errkind.ErrBusy)

		require.NoError(f.t, f.Restore(f.ctx, "pay"))
		s := f.status("pay")
		assert.Empty(f.t, s.Overridden)
		assert.False(f.t, s.Resizing)
		assert.Len(f.t, f.actions(), 3)
	})
}

func TestATriggerWithAKeyIsStoredOnce(t *testing.T) {
	inFakeTime(t, func(f *fixture) {
		first, err := f.Trigger(f.ctx, "pay", Trigger{Shards: []int{1, 1}, IdempotencyKey: "k"})
		require.NoError(f.t, err)
		time.Sleep(time.Second)
		again, err := f.Trigger(f.ctx, "pay", Trigger{Shards: []int{1}, IdempotencyKey: "k"})
		require.NoError(f.t, err)
		assert.Equal(f.t, first, again)
		_, err = f.Trigger(f.ctx, "pay", Trigger{IdempotencyKey: "k"})
		assert.ErrorIs(f.t, err, ErrKeyReused)
		assert.Equal(f.t, []status.Request{first}, f.status("pay").Requests)

		require.NoError(f.t, f.CancelRequest(f.ctx, "pay", first.ID))
		assert.ErrorIs(f.t, f.CancelRequest(f.ctx, "pay", first.ID), errkind.ErrNotFound)
		progress, err := f.Progress(f.ctx, "pay", first.ID)
		require.NoError(f.t, err)
		assert.Equal(f.t, inspect.Progress{Done: true, Cancelled: true}, progress)
	})
}

func TestAWindowThatOpensDuringADismissalStaysOpen(t *testing.T) {
	inFakeTime(t, func(f *fixture) {
		f.fail(5)
		f.beforeWrite.Store(new(func() { f.fail(2) }))
		dismissed, err := f.Dismiss(f.ctx, "pay", status.WindowFilter{}, "")
		require.NoError(f.t, err)
		assert.Equal(f.t, 1, dismissed)
		assert.Equal(f.t, 1, f.status("pay").OpenWindows)

		request, err := f.Rerun(f.ctx, "pay", rerun.Rerun{Failed: true})
		require.NoError(f.t, err)
		assert.Equal(f.t, 22, request.First.Hour())
		_, err = f.Dismiss(f.ctx, "pay", status.WindowFilter{}, "")
		assert.ErrorIs(f.t, err, errkind.ErrBusy)
	})
}

func TestADeletionWaitsForOwners(t *testing.T) {
	inFakeTime(t, func(f *fixture) {
		const shard = `{"since":"2000-01-01T00:00:00Z","state":"running","owner":%q}`
		f.put(store.NodeKey("1f"), `{"name":"a"}`)
		f.put("shards/pay/1/0", fmt.Sprintf(shard, "1f"))
		ctx, cancel := context.WithTimeout(f.ctx, 55*time.Millisecond)
		defer cancel()
		err := f.DeleteJob(ctx, "pay")
		assert.ErrorIs(f.t, err, errkind.ErrBusy)
		assert.ErrorIs(f.t, err, context.DeadlineExceeded)
		assert.NotErrorIs(f.t, err, errkind.ErrUnavailable)
		assert.True(f.t, f.status("pay").Deleting)

		f.put("shards/pay/1/0", fmt.Sprintf(shard, "dead"))
		require.NoError(f.t, f.DeleteJob(f.ctx, "pay"))
		assert.ErrorIs(f.t, f.DeleteJob(f.ctx, "pay"), errkind.ErrNotFound)
	})
}

func TestAServicesWorkOnTasksIsAuditedOnlyUnderAnActor(t *testing.T) {
	inFakeTime(t, func(f *fixture) {
		later := time.Now().Add(time.Hour)
		for _, ctx := range []context.Context{f.ctx, WithActor(f.ctx, "on-call")} {
			assert.Empty(f.t, f.actions())
			require.NoError(f.t, f.PutTasks(ctx, "mail", []job.Task{{ID: "t"}}))
			require.NoError(f.t, f.RescheduleTask(ctx, "mail", "t", later))
			moved, err := f.Task(ctx, "mail", "t")
			require.NoError(f.t, err)
			assert.True(f.t, later.Equal(moved.At))
			require.NoError(f.t, f.CancelTask(ctx, "mail", "t"))
			assert.ErrorIs(f.t, f.CancelTask(ctx, "mail", "t"), errkind.ErrNotFound)
		}
		assert.ElementsMatch(f.t, []string{store.PutTaskAction, store.RescheduleTaskAction, store.CancelTaskAction}, f.actions())
	})
}

func TestACorruptTaskCanOnlyBeReplacedOrDeleted(t *testing.T) {
	inFakeTime(t, func(f *fixture) {
		queue, err := f.Store.Queue(f.ctx, "mail")
		require.NoError(f.t, err)
		f.put(queue.Task("t").Key(), "?")
		assert.ErrorIs(f.t, f.CancelTask(f.ctx, "mail", "t"), errkind.ErrCorrupt)
		assert.ErrorIs(f.t, f.RetryTask(f.ctx, "mail", "t"), errkind.ErrCorrupt)
		require.NoError(f.t, f.PutTasks(f.ctx, "mail", []job.Task{{ID: "t"}}))
		require.NoError(f.t, f.CancelTask(f.ctx, "mail", "t"))
		f.put(queue.Task("t").Key(), "?")
		require.NoError(f.t, f.DeleteTask(f.ctx, "mail", "t"))
	})
}

func TestNoTaskIsStoredForAnActorWithoutItsAuditEntry(t *testing.T) {
	inFakeTime(t, func(f *fixture) {
		f.auditFails.Store(true)
		defer f.auditFails.Store(false)
		ctx, cancel := context.WithTimeout(WithActor(f.ctx, "operator"), 5*time.Second)
		defer cancel()
		require.Error(t, f.PutTasks(ctx, "mail", []job.Task{{ID: "a", At: time.Now()}}))
		_, err := f.Task(f.ctx, "mail", "a")
		require.ErrorIs(t, err, errkind.ErrNotFound)
	})
}
