package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/job"
)

// smallEtcd is a cluster on an etcd of its own with a small quota.
type smallEtcd struct {
	*cluster
	quota int64
}

func withQuota(t *testing.T, quota int64) smallEtcd {
	etcdtest.SkipWith(t, "these tests read etcd's size and write as another application", etcdtest.PrefixUser)
	t.Parallel()
	return smallEtcd{clusterOn(t, etcdtest.New(t, 1, fmt.Sprint("--quota-backend-bytes=", quota))), quota}
}

// told is for the versions of etcd that do not tell their quota.
func (c smallEtcd) told(config *rota.Config) { config.EtcdQuota = c.quota }

func (c *cluster) alarms() []*etcdserverpb.AlarmMember {
	resp, err := c.etcd.AlarmList(c.ctx)
	require.NoError(c, err)
	return resp.Alarms
}

// measure fails the test if etcd has filled.
func (c smallEtcd) measure() *clientv3.StatusResponse {
	c.Helper()
	status, err := c.etcd.Status(c.ctx, c.endpoints[0])
	require.NoError(c, err)
	require.Empty(c, status.Errors)
	return status
}

// fillTo writes as another application until so many hundredths are in use. With one key it leaves history.
func (c smallEtcd) fillTo(percent int64, key func(i int) string) {
	for i := 0; ; {
		// A hash commits first, so that the size is up to date.
		_, err := etcdserverpb.NewMaintenanceClient(c.etcd.ActiveConnection()).Hash(c.ctx, &etcdserverpb.HashRequest{})
		require.NoError(c, err)
		each := min(60<<10, c.quota/128) // Each commit copies the last few values.
		missing := (c.quota*percent/100 - c.measure().DbSizeInUse) / (each + 2<<10)
		if missing <= 0 {
			return
		}
		for range (missing*7 + 7) / 8 {
			_, err = c.etcd.Put(c.ctx, key(i), strings.Repeat("x", int(each)))
			require.NoError(c, err)
			i++
		}
	}
}

func (c *cluster) doctorSays(name string) rota.Check {
	checks, err := c.Doctor(c.ctx)
	require.NoError(c, err)
	for _, check := range checks {
		if check.Name == name {
			return check
		}
	}
	c.Fatalf("no check is named %q", name)
	return rota.Check{}
}

func (n *node) compactions() int { return n.logs.FilterMessageSnippet("compacted etcd").Len() }

// heavy is a job whose every run stores 24 KiB, which fills etcd at little cost in CPU.
func heavy(n *node, shards int) (fires *atomic.Int64) {
	fires = new(atomic.Int64)
	require.NoError(n.cluster, n.Register(job.Spec{Name: "work", Schedule: "@every 50ms", Shards: shards}, func(ctx context.Context, _ job.Run) error {
		defer fires.Add(1)
		return job.SaveCheckpoint(ctx, strings.Repeat("<", job.MaxCheckpoint))
	}))
	return fires
}

func TestAnEtcdThatNeverCompactsDoesNotFill(t *testing.T) {
	// A fire of the small form stores over 24 KiB, and one of the full form over 300 bytes.
	quota, perFire, rounds := int64(2<<20), int64(24<<10), int64(2)
	if *full {
		quota, perFire, rounds = 64<<20, 300, 3
	}
	c := withQuota(t, quota)
	a, fires := c.node("a", c.told), new(atomic.Int64)
	if *full {
		spec := job.Spec{Name: "work", Schedule: "@every 1s", Shards: 2000}
		require.NoError(t, a.Register(spec, func(context.Context, job.Run) error { fires.Add(1); return nil }))
	} else {
		fires = heavy(a, 3)
	}
	a.start()

	enough, peak, began := quota/perFire*rounds, int64(0), time.Now()
	for fires.Load() < enough {
		before := fires.Load()
		c.until("more has fired", func() bool { return fires.Load() > before+max(enough/100, 5) })
		peak = max(peak, c.measure().DbSize)
	}
	t.Logf("%d fires and %d compactions in %v; etcd's size peaked at %d%% of %d MiB",
		enough, a.compactions(), time.Since(began).Round(time.Second), 100*peak/quota, quota>>20)
	_, err := c.etcd.Get(c.ctx, "any", clientv3.WithRev(2))
	require.ErrorIs(t, err, rpctypes.ErrCompacted)
	c.until("the log has a second compaction", func() bool { return a.compactions() > 1 })
	require.NoError(t, a.Unregister("work"))
	require.Positive(t, a.Health().EarlyCompactions)
	require.Contains(t, c.doctorSays("compaction").Text, "by this namespace, of which")
}

func TestAnEtcdThatTellsItsSizeOnlyToRootDoesNotFill(t *testing.T) {
	c := withQuota(t, 2<<20)
	denied := grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn,
		invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
	) error {
		if strings.HasSuffix(method, "/Status") {
			return rpctypes.ErrGRPCPermissionDenied
		}
		return invoke(ctx, method, req, reply, cc, opts...)
	})
	etcd := etcdtest.Client(t, c.endpoints, denied)
	a := c.nodeOn(etcd, "a", c.told)
	fires := heavy(a, 3)
	a.serving(orders, nil)
	for fires.Load() < c.quota*3/2/(24<<10) {
		before := fires.Load()
		c.until("more has fired", func() bool { return fires.Load() > before+5 })
		c.measure()
	}
	require.NoError(t, a.stop())

	// With no leader to count for it, a client weighs the namespace itself.
	client, err := rota.NewClient(etcd, c.namespace)
	require.NoError(t, err)
	for i := 0; err == nil; i++ {
		err = client.PutTask(c.ctx, "orders", job.Task{ID: fmt.Sprint(i), At: tomorrow, Param: strings.Repeat("x", 30<<10)})
	}
	require.ErrorIs(t, err, rota.ErrFull)
	c.measure()
}

func TestWritesWaitForRoomWhereNothingCompacts(t *testing.T) {
	c := withQuota(t, 2<<20)
	a := c.node("a", c.told, func(c *rota.Config) { c.NoCompaction = true })
	fires := heavy(a, 3)
	a.start()
	c.until("the node says so", func() bool { return mentions(a.Health().Problems, "so runs wait") })

	revision, before := c.measure().Header.Revision, fires.Load()
	_, err := c.etcd.Compact(c.ctx, revision, clientv3.WithCompactPhysical())
	require.NoError(t, err)
	c.until("runs go on", func() bool { return fires.Load() > before+6 })
	c.measure()
}

func TestAnEtcdThatSomethingElseFills(t *testing.T) {
	etcdtest.SkipWith(t, "a learner refuses to be defragmented, and raises the alarm again", etcdtest.Learner)
	c := withQuota(t, 2<<20)
	a := c.node("a", func(c *rota.Config) { c.NoCompaction = true }).with(often("work", 2), nil).start()
	c.await(4)
	for i := 0; len(c.alarms()) == 0; i++ {
		_, _ = c.etcd.Put(c.ctx, fmt.Sprint("junk/", i), strings.Repeat("x", 100<<10))
	}
	unhealthy := func() bool { return mentions(a.Health().Problems, "space exceeded") }
	c.until("the node says so", unhealthy)
	stalled := len(c.all())

	deleted, err := c.etcd.Delete(c.ctx, "junk/", clientv3.WithPrefix())
	require.NoError(t, err)
	_, err = c.etcd.Compact(c.ctx, deleted.Header.Revision, clientv3.WithCompactPhysical())
	require.NoError(t, err)
	_, err = c.etcd.Defragment(c.ctx, c.endpoints[0])
	require.NoError(t, err)
	require.Len(t, c.all(), stalled, "nothing runs that is not recorded")
	_, err = c.etcd.AlarmDisarm(c.ctx, &clientv3.AlarmMember{})
	require.NoError(t, err)

	c.more(20)
	c.until("it is healthy", func() bool { return a.Health().Err() == nil })
	require.Zero(t, c.requireTiled())
}

// fill submits batches until one is refused, and returns how many tasks were stored.
func (c smallEtcd) fill(batch int, like job.Task) (stored int) {
	for {
		tasks := make([]job.Task, batch)
		for i := range tasks {
			tasks[i], like.ID = like, ""
			tasks[i].ID = fmt.Sprint(stored + i)
		}
		if err := c.PutTasks(c.ctx, "orders", tasks); err != nil {
			require.ErrorIs(c, err, rota.ErrFull)
			return stored
		}
		stored += batch
	}
}

// The job's history lies between the tasks, so compacting it has etcd copy their pages.
func TestSubmittingIsRefusedBeforeEtcdFills(t *testing.T) {
	c := withQuota(t, 3<<20)
	a := c.node("a", c.told).with(job.Spec{Name: "work", Schedule: "@every 250ms", Shards: 2}, nil).serving(orders, nil)
	html := job.Task{At: tomorrow, Param: strings.Repeat("<b>", 1200)}
	stored := c.fill(4, html)
	require.Greater(t, stored, 75)
	c.awaitCounts(rota.TaskCounts{Pending: stored})
	html.ID = "0"
	c.submit(html)

	fires := new(atomic.Int64)
	require.NoError(t, a.Register(job.Spec{Name: "busy", Schedule: "@every 20ms"}, func(ctx context.Context, _ job.Run) error {
		fires.Add(1)
		return job.SaveCheckpoint(ctx, strings.Repeat("x", job.MaxCheckpoint))
	}))
	c.until("etcd has been compacted", func() bool { c.measure(); return a.compactions() > 0 })
	c.more(5, of("work"))
	require.NoError(t, a.Unregister("busy"))

	// What else would add to etcd is refused too.
	_, err := c.Trigger(c.ctx, "work", rota.Trigger{Param: new(strings.Repeat("<", 32<<10))})
	require.ErrorIs(t, err, rota.ErrFull)
	require.ErrorIs(t, c.Override(c.ctx, "work", rota.Override{Shards: 1000}), rota.ErrFull)
	a.with(job.Spec{Name: "wide", Schedule: "@daily", Shards: 1000}, nil)
	c.until("the job is refused", func() bool {
		_, err := c.Why(c.ctx, "wide", rota.Question{})
		return errors.Is(err, rota.ErrNotFound) && strings.Contains(err.Error(), "etcd is too full")
	})

	// The queue is made anew, and the tasks that went with it make room for new ones.
	require.NoError(t, a.Unregister("wide"))
	require.NoError(t, a.Unregister("work"))
	require.NoError(t, c.DeleteJob(c.ctx, "orders"))
	again := make([]job.Task, stored/2)
	for i := range again {
		again[i] = job.Task{ID: fmt.Sprint(i), At: tomorrow, Param: html.Param}
	}
	defer func() { t.Log("the last answer:", err) }()
	c.until("there is room again", func() bool {
		err = c.PutTasks(c.ctx, "orders", again)
		return err == nil
	})
	c.measure()
}

// Each batch fits, and any three would fill etcd.
func TestClientsThatSubmitAtOnceCannotFillEtcd(t *testing.T) {
	c := withQuota(t, 4<<20)
	require.NoError(t, c.node("a", c.told).serving(orders, nil).stop())
	errs := make(chan error)
	const clients = 3
	for i := range clients {
		client, err := rota.NewClient(c.etcd, c.namespace)
		require.NoError(t, err)
		tasks := make([]job.Task, 110)
		for k := range tasks {
			tasks[k] = job.Task{ID: fmt.Sprint(i, "-", k), At: tomorrow, Param: strings.Repeat("x", 13<<10)}
		}
		go func() {
			// With no deadline of its own, a starved call would end after 30 s.
			ctx, cancel := context.WithTimeout(c.ctx, 10*patience)
			defer cancel()
			errs <- client.PutTasks(ctx, "orders", tasks)
		}()
	}
	for range clients {
		if err := <-errs; err != nil {
			require.ErrorIs(t, err, rota.ErrFull)
		}
	}
	c.measure()
	require.GreaterOrEqual(t, c.keys("tasks/"), 110)
}

func TestAcceptedTasksCannotFillEtcdByFailing(t *testing.T) {
	c := withQuota(t, 2<<20)
	var refusedCheckpoints atomic.Int64
	c.node("a", c.told).serving(job.Queue{Name: "orders", Partitions: 2, Retries: job.NoRetries}, func(ctx context.Context, _ job.Run) error {
		if errors.Is(job.SaveCheckpoint(ctx, strings.Repeat("\x00", job.MaxCheckpoint)), rota.ErrFull) {
			refusedCheckpoints.Add(1)
		}
		return errors.New(strings.Repeat("<", 2<<10))
	})
	require.NoError(t, c.Pause(c.ctx, "orders"))
	c.fillTo(42, func(i int) string { return fmt.Sprint("other/", i) })
	stored := c.fill(20, job.Task{At: time.Now()})
	require.Greater(t, stored, 150)
	require.NoError(t, c.Resume(c.ctx, "orders"))
	for failed := 0; failed < stored; {
		next := min(failed+50, stored)
		c.until("more tasks have failed", func() bool {
			failed = c.keys("failed/")
			return failed >= next || len(c.alarms()) > 0
		})
		c.measure()
	}
	require.Positive(t, refusedCheckpoints.Load())
	page, err := c.ListTasks(c.ctx, "orders", rota.TaskFilter{Limit: 1})
	require.NoError(t, err)
	require.True(t, strings.HasPrefix(page.Tasks[0].Error, "<<<<"), page.Tasks[0].Error)

	// Their removal needs room too.
	deleted, err := c.DeleteFailedTasks(c.ctx, "orders", rota.FailedTaskFilter{})
	require.NoError(t, err)
	require.Equal(t, stored, deleted)
	c.measure()
}

func TestAnotherApplicationsHistoryIsLeftAloneAndKeepsNoSmallWorkOut(t *testing.T) {
	c := withQuota(t, 8<<20)
	c.fillTo(71, func(int) string { return "other" })
	first := c.node("a", c.told).with(often("work", 1), nil).serving(orders, nil)
	c.submit(job.Task{ID: "before"})
	c.await(1, task("before"))
	c.more(12, of("work"))
	require.NoError(t, first.stop())
	c.node("b", c.told).with(often("work", 1), nil).serving(orders, nil)
	c.submit(job.Task{ID: "after"})
	c.more(12, of("work"))

	require.Equal(t, "this namespace has not compacted etcd", c.doctorSays("compaction").Text)
	_, err := c.etcd.Get(c.ctx, "other", clientv3.WithRev(2))
	require.NoError(t, err)
	require.ErrorIs(t, c.PutTasks(c.ctx, "orders", manyTasks(500, tomorrow)), rota.ErrFull)
}
