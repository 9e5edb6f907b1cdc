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
	"github.com/rota/rota/internal/clustertest"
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

// setQuota is for the versions of etcd that do not tell their quota.
func (c smallEtcd) setQuota(config *rota.Config) { config.EtcdQuota = c.quota }

func (c *cluster) alarms() []*etcdserverpb.AlarmMember {
	resp, err := c.Etcd.AlarmList(c.Ctx)
	require.NoError(c, err)
	return resp.Alarms
}

// measure fails the test if etcd has filled.
func (c smallEtcd) measure() *clientv3.StatusResponse {
	c.Helper()
	status, err := c.Etcd.Status(c.Ctx, c.Endpoints[0])
	require.NoError(c, err)
	require.Empty(c, status.Errors)
	return status
}

// fillTo writes as another application until so many percent of the quota are in use. With one key, all
// but the last write are history.
func (c smallEtcd) fillTo(percent int64, key func(i int) string) {
	for i := 0; ; {
		// A hash commits first, so that the size is up to date.
		_, err := etcdserverpb.NewMaintenanceClient(c.Etcd.ActiveConnection()).Hash(c.Ctx, &etcdserverpb.HashRequest{})
		require.NoError(c, err)
		each := min(60<<10, c.quota/128) // Each commit copies the last few values.
		missing := (c.quota*percent/100 - c.measure().DbSizeInUse) / (each + 2<<10)
		if missing <= 0 {
			return
		}
		for range (missing*7 + 7) / 8 {
			_, err = c.Etcd.Put(c.Ctx, key(i), strings.Repeat("x", int(each)))
			require.NoError(c, err)
			i++
		}
	}
}

func (c *cluster) doctorCheck(name string) rota.Check {
	checks, err := c.Doctor(c.Ctx)
	require.NoError(c, err)
	for _, check := range checks {
		if check.Name == name {
			return check
		}
	}
	c.Fatalf("no check is named %q", name)
	return rota.Check{}
}

func compactions(n *node) int { return n.Logs.FilterMessageSnippet("compacted etcd").Len() }

// registerHeavyJob registers a job whose every run stores 24 KiB, which fills etcd at little cost in CPU.
func registerHeavyJob(n *node, shards int) (fires *atomic.Int64) {
	fires = new(atomic.Int64)
	require.NoError(n.Cluster, n.Register(job.Spec{Name: "work", Schedule: "@every 50ms", Shards: shards}, func(ctx context.Context, _ job.Run) error {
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
	a, fires := c.NewNode("a", c.setQuota), new(atomic.Int64)
	if *full {
		spec := job.Spec{Name: "work", Schedule: "@every 1s", Shards: 2000}
		require.NoError(t, a.Register(spec, func(context.Context, job.Run) error { fires.Add(1); return nil }))
	} else {
		fires = registerHeavyJob(a, 3)
	}
	a.Start()

	enough, peak, began := quota/perFire*rounds, int64(0), time.Now()
	for fires.Load() < enough {
		before := fires.Load()
		c.Until("more has fired", func() bool { return fires.Load() > before+max(enough/100, 5) })
		peak = max(peak, c.measure().DbSize)
	}
	t.Logf("%d fires and %d compactions in %v; etcd's size peaked at %d%% of %d MiB",
		enough, compactions(a), time.Since(began).Round(time.Second), 100*peak/quota, quota>>20)
	_, err := c.Etcd.Get(c.Ctx, "any", clientv3.WithRev(2))
	require.ErrorIs(t, err, rpctypes.ErrCompacted)
	c.Until("the log has a second compaction", func() bool { return compactions(a) > 1 })
	require.NoError(t, a.Unregister("work"))
	require.Positive(t, a.Health().EarlyCompactions)
	require.Contains(t, c.doctorCheck("compaction").Text, "by this namespace, of which")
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
	etcd := etcdtest.Client(t, c.Endpoints, denied)
	a := c.NewNodeOn(etcd, "a", c.setQuota)
	fires := registerHeavyJob(a, 3)
	a.StartWithQueue(orders, nil)
	for fires.Load() < c.quota*3/2/(24<<10) {
		before := fires.Load()
		c.Until("more has fired", func() bool { return fires.Load() > before+5 })
		c.measure()
	}
	require.NoError(t, a.Stop())

	// With no leader to count for it, a client measures the namespace itself.
	client, err := rota.NewClient(etcd, c.Namespace)
	require.NoError(t, err)
	for i := 0; err == nil; i++ {
		err = client.PutTask(c.Ctx, "orders", job.Task{ID: fmt.Sprint(i), At: tomorrow, Param: strings.Repeat("x", 30<<10)})
	}
	require.ErrorIs(t, err, rota.ErrFull)
	c.measure()
}

func TestWritesWaitForRoomWhereNothingCompacts(t *testing.T) {
	c := withQuota(t, 2<<20)
	a := c.NewNode("a", c.setQuota, func(c *rota.Config) { c.NoCompaction = true })
	fires := registerHeavyJob(a, 3)
	a.Start()
	c.Until("the node says so", func() bool { return mentions(a.Health().Problems, "so runs wait") })

	revision, before := c.measure().Header.Revision, fires.Load()
	_, err := c.Etcd.Compact(c.Ctx, revision, clientv3.WithCompactPhysical())
	require.NoError(t, err)
	c.Until("runs go on", func() bool { return fires.Load() > before+6 })
	c.measure()
}

func TestAnEtcdThatSomethingElseFills(t *testing.T) {
	etcdtest.SkipWith(t, "a learner refuses to be defragmented, and raises the alarm again", etcdtest.Learner)
	c := withQuota(t, 2<<20)
	a := c.NewNode("a", func(c *rota.Config) { c.NoCompaction = true }).With(frequent("work", 2), nil).Start()
	c.Await(4)
	for i := 0; len(c.alarms()) == 0; i++ {
		_, _ = c.Etcd.Put(c.Ctx, fmt.Sprint("junk/", i), strings.Repeat("x", 100<<10))
	}
	unhealthy := func() bool { return mentions(a.Health().Problems, "space exceeded") }
	c.Until("the node says so", unhealthy)
	stalled := len(c.Attempts())

	deleted, err := c.Etcd.Delete(c.Ctx, "junk/", clientv3.WithPrefix())
	require.NoError(t, err)
	_, err = c.Etcd.Compact(c.Ctx, deleted.Header.Revision, clientv3.WithCompactPhysical())
	require.NoError(t, err)
	_, err = c.Etcd.Defragment(c.Ctx, c.Endpoints[0])
	require.NoError(t, err)
	require.Len(t, c.Attempts(), stalled, "nothing runs that is not recorded")
	_, err = c.Etcd.AlarmDisarm(c.Ctx, &clientv3.AlarmMember{})
	require.NoError(t, err)

	c.AwaitMore(20)
	c.Until("it is healthy", func() bool { return a.Health().Err() == nil })
	require.Zero(t, c.requireContiguous())
}

// fill submits batches until one is refused, and returns how many tasks were stored.
func (c smallEtcd) fill(batch int, like job.Task) (stored int) {
	for {
		tasks := make([]job.Task, batch)
		for i := range tasks {
			tasks[i], like.ID = like, ""
			tasks[i].ID = fmt.Sprint(stored + i)
		}
		if err := c.PutTasks(c.Ctx, "orders", tasks); err != nil {
			require.ErrorIs(c, err, rota.ErrFull)
			return stored
		}
		stored += batch
	}
}

// The job's history lies between the tasks, so compacting it has etcd copy their pages.
func TestSubmittingIsRefusedBeforeEtcdFills(t *testing.T) {
	c := withQuota(t, 3<<20)
	a := c.NewNode("a", c.setQuota).With(job.Spec{Name: "work", Schedule: "@every 250ms", Shards: 2}, nil).StartWithQueue(orders, nil)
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
	c.Until("etcd has been compacted", func() bool { c.measure(); return compactions(a) > 0 })
	c.AwaitMore(5, of("work"))
	require.NoError(t, a.Unregister("busy"))

	// What else would add to etcd is refused too.
	_, err := c.Trigger(c.Ctx, "work", rota.Trigger{Param: new(strings.Repeat("<", 32<<10))})
	require.ErrorIs(t, err, rota.ErrFull)
	require.ErrorIs(t, c.Override(c.Ctx, "work", rota.Override{Shards: 1000}), rota.ErrFull)
	a.With(job.Spec{Name: "wide", Schedule: "@daily", Shards: 1000}, nil)
	c.Until("the job is refused", func() bool {
		_, err := c.Why(c.Ctx, "wide", rota.Question{})
		return errors.Is(err, rota.ErrNotFound) && strings.Contains(err.Error(), "etcd is too full")
	})

	// The queue is created again, and the tasks that were deleted with it make room for new ones.
	require.NoError(t, a.Unregister("wide"))
	require.NoError(t, a.Unregister("work"))
	require.NoError(t, c.DeleteJob(c.Ctx, "orders"))
	again := make([]job.Task, stored/2)
	for i := range again {
		again[i] = job.Task{ID: fmt.Sprint(i), At: tomorrow, Param: html.Param}
	}
	defer func() { t.Log("the last answer:", err) }()
	c.Until("there is room again", func() bool {
		err = c.PutTasks(c.Ctx, "orders", again)
		return err == nil
	})
	c.measure()
}

// Each batch fits, and any three would fill etcd.
func TestClientsThatSubmitAtOnceCannotFillEtcd(t *testing.T) {
	c := withQuota(t, 4<<20)
	require.NoError(t, c.NewNode("a", c.setQuota).StartWithQueue(orders, nil).Stop())
	errs := make(chan error)
	const clients = 3
	for i := range clients {
		client, err := rota.NewClient(c.Etcd, c.Namespace)
		require.NoError(t, err)
		tasks := make([]job.Task, 110)
		for k := range tasks {
			tasks[k] = job.Task{ID: fmt.Sprint(i, "-", k), At: tomorrow, Param: strings.Repeat("x", 13<<10)}
		}
		go func() {
			// With no deadline of its own, a starved call would end after 30 s.
			ctx, cancel := context.WithTimeout(c.Ctx, 10*clustertest.WaitLimit)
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
	require.GreaterOrEqual(t, c.CountKeys("tasks/"), 110)
}

func TestAcceptedTasksCannotFillEtcdByFailing(t *testing.T) {
	c := withQuota(t, 2<<20)
	var refusedCheckpoints atomic.Int64
	c.NewNode("a", c.setQuota).StartWithQueue(job.Queue{Name: "orders", Partitions: 2, Retries: job.NoRetries}, func(ctx context.Context, _ job.Run) error {
		if errors.Is(job.SaveCheckpoint(ctx, strings.Repeat("\x00", job.MaxCheckpoint)), rota.ErrFull) {
			refusedCheckpoints.Add(1)
		}
		return errors.New(strings.Repeat("<", 2<<10))
	})
	require.NoError(t, c.Pause(c.Ctx, "orders"))
	c.fillTo(42, func(i int) string { return fmt.Sprint("other/", i) })
	stored := c.fill(20, job.Task{At: time.Now()})
	require.Greater(t, stored, 150)
	require.NoError(t, c.Resume(c.Ctx, "orders"))
	for failed := 0; failed < stored; {
		next := min(failed+50, stored)
		c.Until("more tasks have failed", func() bool {
			failed = c.CountKeys("failed/")
			return failed >= next || len(c.alarms()) > 0
		})
		c.measure()
	}
	require.Positive(t, refusedCheckpoints.Load())
	page, err := c.ListTasks(c.Ctx, "orders", rota.TaskFilter{Limit: 1})
	require.NoError(t, err)
	require.True(t, strings.HasPrefix(page.Tasks[0].Error, "<<<<"), page.Tasks[0].Error)

	// Their removal needs room too.
	deleted, err := c.DeleteFailedTasks(c.Ctx, "orders", rota.FailedTaskFilter{})
	require.NoError(t, err)
	require.Equal(t, stored, deleted)
	c.measure()
}

func TestAnotherApplicationsHistoryIsKeptAndSmallWorkIsStillAccepted(t *testing.T) {
	c := withQuota(t, 8<<20)
	c.fillTo(71, func(int) string { return "other" })
	first := c.NewNode("a", c.setQuota).With(frequent("work", 1), nil).StartWithQueue(orders, nil)
	c.submit(job.Task{ID: "before"})
	c.Await(1, task("before"))
	c.AwaitMore(12, of("work"))
	require.NoError(t, first.Stop())
	c.NewNode("b", c.setQuota).With(frequent("work", 1), nil).StartWithQueue(orders, nil)
	c.submit(job.Task{ID: "after"})
	c.AwaitMore(12, of("work"))

	require.Equal(t, "this namespace has not compacted etcd", c.doctorCheck("compaction").Text)
	_, err := c.Etcd.Get(c.Ctx, "other", clientv3.WithRev(2))
	require.NoError(t, err)
	require.ErrorIs(t, c.PutTasks(c.Ctx, "orders", manyTasks(500, tomorrow)), rota.ErrFull)
}
