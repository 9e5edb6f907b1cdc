package leader

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/internal/etcdfake"
	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/registry"
)

const prefix = "/rota/test/"

// testLeader holds the leader key of an etcd in memory. That has no watches, so the test feeds the loops.
type testLeader struct {
	*leader
	t                 *testing.T
	etcd              *clientv3.Client
	cluster, receipts fakeFeed
	loops             sync.WaitGroup
}

func elect(t *testing.T) *testLeader {
	l := &testLeader{t: t, etcd: etcdfake.New().Client(t)}
	l.cluster.ready, l.receipts.ready = make(chan struct{}), make(chan struct{})
	s := store.NewStore(l.etcd, "test", nil)
	session, err := s.Join(t.Context(), store.SessionConfig{TTL: time.Minute, Working: func() bool { return true }})
	require.NoError(t, err)
	t.Cleanup(session.Close)
	t.Cleanup(l.loops.Wait)
	require.NoError(t, session.Campaign(t.Context()))
	l.leader = &leader{Config{Store: s, Now: time.Now}, session.Term(l.get(registry.LeaderKey)), &jobCache{}}
	return l
}

func (l *testLeader) get(key string) store.Entry {
	resp, err := l.etcd.Get(l.t.Context(), prefix+key)
	require.NoError(l.t, err)
	return store.Entry{Value: resp.Kvs[0].Value, Revision: resp.Kvs[0].ModRevision}
}

func (l *testLeader) put(key, value string) store.Entry {
	_, err := l.etcd.Put(l.t.Context(), prefix+key, value)
	require.NoError(l.t, err)
	return l.get(key)
}

// requestsAfter lets time pass, and counts the job's stored requests.
func (l *testLeader) requestsAfter(d time.Duration, name string) int {
	time.Sleep(d)
	requests, err := l.Store.Requests(l.t.Context(), name)
	require.NoError(l.t, err)
	return len(requests)
}

// fanOut runs the loop for the job "sum", which follows "split". That has run, and has one
// sub-task left on a queue with these further fields. It returns the sub-task's key.
func (l *testLeader) fanOut(queueFields string) string {
	l.loops.Go(func() { newFollowUps(l.leader).run(l.t.Context(), &l.cluster, &l.receipts) })
	jobs := map[string]store.Entry{}
	for name, value := range map[string]string{
		"split":  `{"spec":{"shards":1,"schedule":"@hourly"},"followed":true`,
		"sum":    `{"spec":{"shards":1,"after":["split"]}`,
		"orders": `{"spec":{"name":"orders","shards":1,"queue":true}` + queueFields,
	} {
		jobs[name] = l.put(store.JobKey(name), value+`,"generation":1}`)
	}
	run := store.ReceiptID{Job: "split", Fire: time.Now().UTC().Truncate(time.Hour)}
	key := store.TaskID{Queue: "orders", ID: run.SubTaskID("a")}.Key()
	receipt := l.put(key, "{}") // The receipt needs only a later revision than the jobs.
	receipt.Value = fmt.Appendf(nil, `{"since":%q,"shards":1,"queues":["orders"]}`, run.Fire.Add(-time.Hour).Format(time.RFC3339))
	l.cluster.send(store.Update{Revision: 1, Jobs: jobs})
	l.receipts.send(store.Update{Revision: 1, Receipts: map[store.ReceiptID]store.Entry{run: receipt}})
	return key
}

func TestTheEndOfTheLastSubTaskIsFoundByPolling(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		l := elect(t)
		subTask := l.fanOut("")
		require.Zero(t, l.requestsAfter(time.Second, "sum"))
		_, err := l.etcd.Txn(t.Context()).Then(clientv3.OpDelete(prefix + subTask)).Commit()
		require.NoError(t, err)
		require.Equal(t, 1, l.requestsAfter(110*time.Millisecond, "sum"), "polling adds a tenth to the wait")
	})
}

func TestAPausedQueueBlocksAFollowUpAfterAWhile(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		l := elect(t)
		l.fanOut(`,"pauses":[{"from":"1999-01-01T00:00:00Z"}]`)
		reasonAfter := func(d time.Duration) flow.Reason {
			time.Sleep(d)
			state, err := l.Store.State(t.Context(), "sum")
			require.NoError(t, err)
			return state.OldestBlocked.Reason
		}
		require.Empty(t, reasonAfter(flow.BlockedAfter-10*time.Millisecond))
		require.Equal(t, flow.LateSubTasks, reasonAfter(20*time.Millisecond))
	})
}

func TestTheRequestOfARemovedJobIsCleanedUp(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		l := elect(t)
		l.loops.Go(func() { l.cleanUp(t.Context(), &l.cluster) })
		request := l.put("pending/gone/1", `{"generation":1,"fires":["2000-01-01T00:00:00Z"]}`)
		l.cluster.send(store.Update{Revision: 1, Requests: map[store.RequestID]store.Entry{{Job: "gone", ID: 1}: request}})
		require.Equal(t, 1, l.requestsAfter(400*time.Millisecond, "gone"))
		require.Zero(t, l.requestsAfter(200*time.Millisecond, "gone"))
	})
}

// The receipts claim to take nearly all the room, so that a few real results take the rest.
func TestSubTasksResultsCountTowardsTheRetentionLimit(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const fires = 8
		l, now, receipts := elect(t), time.Now().UTC(), &flow.Receipts{}
		for i := range fires {
			fire := now.Add(time.Duration(i) * time.Second)
			receipts.Put(scheduler.Receipt{Fire: fire, Shards: 1, Queues: []string{"orders"}}, 1, flow.MaxBytes/fires-1000, now)
			l.put("results/"+store.FirePrefix("split", fire)+"0.result/orders/a", strings.Repeat("x", 1000))
		}
		f := newFollowUps(l.leader)
		f.receipts = map[string]*flow.Receipts{"split": receipts}
		require.Empty(t, f.firesOverLimit("split"))

		clear(f.overLimit)
		f.measureSubTasks(t.Context(), "split")
		require.Equal(t, receipts.Fires()[:1], f.firesOverLimit("split"))
		require.Contains(t, f.wakes, "split", "more sub-tasks may end")
	})
}

// The change may have made etcd refuse the removal of what the job left while it was followed.
func TestAChangedJobWithReceiptsGetsAStep(t *testing.T) {
	f := newFollowUps(&leader{})
	f.receipts = map[string]*flow.Receipts{"was followed": {}}
	for _, name := range []string{"was followed", "never was"} {
		f.setJob(name, decodeJob(name, store.Entry{Revision: 7, Value: []byte(`{"spec":{},"generation":1}`)}))
	}
	require.Equal(t, map[string]struct{}{"was followed": {}}, f.changed)
}
