package cluster

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/clustertest"
	"github.com/rota/rota/job"
)

// callAll calls, all at once, each method of the client that takes a context, and returns their errors by name.
// Every string is the target, and every other argument is valid, so that only the target's state is wrong.
func callAll(ctx context.Context, client *rota.Client, target string) map[string]error {
	given := map[reflect.Type]reflect.Value{reflect.TypeFor[context.Context](): reflect.ValueOf(ctx)}
	for _, value := range []any{
		target, time.Now(), job.Task{ID: "t"}, []job.Task{{ID: "t"}}, func(string, []byte) {},
		rota.Backfill{From: time.Now().AddDate(0, 0, -2), To: time.Now()}, rota.RunFilter{Job: target},
	} {
		given[reflect.TypeOf(value)] = reflect.ValueOf(value)
	}
	var calls sync.WaitGroup
	var mu sync.Mutex
	errs := map[string]error{}
	for method, call := range reflect.ValueOf(client).Methods() {
		if call.Type().NumIn() == 0 || call.Type().In(0) != reflect.TypeFor[context.Context]() {
			continue
		}
		var args []reflect.Value
		for in := range call.Type().Ins() {
			if value, ok := given[in]; ok {
				args = append(args, value)
			} else if !call.Type().IsVariadic() {
				args = append(args, reflect.Zero(in))
			}
		}
		if method.Name == "DeleteJob" && ctx.Err() == nil && target != "none" {
			continue // It would remove what the other calls are to meet.
		}
		calls.Go(func() {
			results := call.Call(args)
			err, _ := reflect.TypeAssert[error](results[len(results)-1])
			mu.Lock()
			defer mu.Unlock()
			errs[method.Name] = err
		})
	}
	calls.Wait()
	return errs
}

// assertKind checks that err has the text, and matches exactly one of the four general kinds.
func assertKind(t assert.TestingT, err, kind error, text, call string) {
	assert.ErrorContains(t, err, text, call)
	for _, other := range []error{rota.ErrInvalid, rota.ErrBusy, rota.ErrUnavailable, rota.ErrCorrupt} {
		assert.Equal(t, errors.Is(other, kind), errors.Is(err, other), "%s: is %q a %q?", call, err, other)
	}
}

func putJob(c *clustertest.Cluster, name, spec, state string) {
	c.Put("jobs/"+name, fmt.Sprintf(`{"spec":{"name":%q,"shards":2,%s},"generation":1,"created":"2020-01-01T00:00:00Z"%s}`, name, spec, state))
}

const (
	dailySpec = `"schedule":"@daily"`
	queueSpec = `"schedule":"@manual","queue":true`
)

func errOf[T any](_ T, err error) error { return err }

func TestEveryCallSaysThatEtcdIsUnavailable(t *testing.T) {
	c := clustertest.New(t)
	a := c.NewNode("a")
	fresh, err := rota.NewClient(a.Etcd, c.Namespace)
	require.NoError(t, err)
	used, err := rota.NewClient(a.Etcd, c.Namespace)
	require.NoError(t, err)
	require.NoError(t, used.Ping(c.Ctx))
	a.Link.Cut(true)

	for _, client := range []*rota.Client{fresh, used} {
		ctx, cancel := context.WithTimeout(c.Ctx, 50*time.Millisecond)
		errs := callAll(ctx, client, "none")
		cancel()
		require.Greater(t, len(errs), 35)
		for call, err := range errs {
			assertKind(t, err, rota.ErrUnavailable, c.Endpoints[0], call)
			assert.ErrorIs(t, err, context.DeadlineExceeded, call)
			assert.Equal(t, 1, strings.Count(fmt.Sprint(err), "rota: "), "%s: %v", call, err)
		}
	}
	cancelled, cancel := context.WithCancel(c.Ctx)
	cancel()
	for call, err := range callAll(cancelled, used, "none") {
		assertKind(t, err, context.Canceled, "canceled", call)
	}
	a.Link.Cut(false)
	require.NoError(t, a.Etcd.Close())
	assertKind(t, used.Ping(c.Ctx), rota.ErrUnavailable, "read from etcd", "a closed client")
}

func TestEveryCallSaysThatARecordIsCorrupt(t *testing.T) {
	c := clustertest.New(t)
	c.Put("jobs/torn", `{"spec":`)
	reportsIt := []string{
		"Audit", "ClusterTime", "Doctor", "Dump", "Job", "JobNames", "Jobs", "Namespaces", "Nodes", "OpenWindows", "Ping", "ProbeNodes", "Runs", "Why",
	}
	for call, err := range callAll(c.Ctx, c.Client, "torn") {
		switch {
		case slices.Contains(reportsIt, call):
			assert.NoError(t, err, call)
		case call == "Drain", call == "Undrain":
			assertKind(t, err, rota.ErrNotFound, "not found", call)
		default:
			assertKind(t, err, rota.ErrCorrupt, "unexpected end of JSON", call)
			assert.NotErrorIs(t, err, rota.ErrNotFound, call)
		}
	}

	putJob(c, "pay", dailySpec, "")
	c.Put("shards/pay/1/0", "?")
	assertKind(t, c.KillRun(c.Ctx, "pay", 0), rota.ErrCorrupt, "shards/pay/1/0", "a shard")
	c.Put("jobs/odd", `{"spec":{"name":"odd","shards":"two"},"generation":1}`)
	assertKind(t, c.Pause(c.Ctx, "odd", 0), rota.ErrCorrupt, "shards", "a spec")

	c.Put("format", `{"version":99}`)
	assertKind(t, c.Ping(c.Ctx), rota.ErrCorrupt, "format 99", "a client that has been used")
	assertKind(t, c.NewNode("a").Run(c.Ctx), rota.ErrCorrupt, "format 99", "Run")
	fresh, err := rota.NewClient(c.Etcd, c.Namespace)
	require.NoError(t, err)
	for call, err := range callAll(c.Ctx, fresh, "none") {
		assertKind(t, err, rota.ErrCorrupt, "format 99", call)
	}
}

func TestAJobThatIsBeingResizedOrDeletedIsBusy(t *testing.T) {
	c := clustertest.New(t)
	putJob(c, "resized", dailySpec, `,"resizing":true`)
	putJob(c, "deleted", dailySpec, `,"deleting":true`)
	for name, text := range map[string]string{"resized": "being resized", "deleted": "being deleted"} {
		assertKind(t, errOf(c.Trigger(c.Ctx, name, rota.Trigger{})), rota.ErrBusy, text, "Trigger")
		assertKind(t, errOf(c.Rerun(c.Ctx, name, rota.Rerun{})), rota.ErrBusy, text, "Rerun")
		assertKind(t, errOf(c.Backfill(c.Ctx, name, rota.Backfill{From: time.Now(), To: time.Now()})), rota.ErrBusy, text, "Backfill")
	}
	putJob(c, "queue", queueSpec, `,"deleting":true`)
	for _, err := range []error{c.PutTask(c.Ctx, "queue", job.Task{ID: "t"}), errOf(c.Rerun(c.Ctx, "queue", rota.Rerun{}))} {
		assertKind(t, err, rota.ErrBusy, "being deleted", "a queue")
		assert.ErrorIs(t, err, rota.ErrNotFound)
	}
}

func TestBadInputIsInvalid(t *testing.T) {
	c := clustertest.New(t)
	putJob(c, "pay", dailySpec, "")
	putJob(c, "all", dailySpec+`,"broadcast":true`, "")
	putJob(c, "queue", queueSpec, "")
	ctx, now, long := c.Ctx, time.Now(), strings.Repeat("x", job.MaxParam+1)
	require.NoError(t, c.PutTask(ctx, "queue", job.Task{ID: "t", At: now}))
	require.NoError(t, errOf(c.Trigger(ctx, "pay", rota.Trigger{IdempotencyKey: "k"})))
	reused := errOf(c.Trigger(ctx, "pay", rota.Trigger{IdempotencyKey: "k", Shards: []int{0}}))
	require.ErrorIs(t, reused, rota.ErrKeyReused)
	a := c.NewNode("a").With(job.Spec{Name: "taken", Schedule: "@manual"}, nil)
	handler := a.Recording(nil)
	ended, cancel := context.WithCancel(ctx)
	cancel()
	require.NoError(t, a.Run(ended))
	differs := c.NewNode("b")
	require.NoError(t, differs.RegisterQueue(job.Queue{Name: "queue", Partitions: 3}, handler))

	for text, err := range map[string]error{
		"client is nil":           errOf(rota.NewNode(nil, rota.Config{})),
		"Config.Weight":           errOf(rota.NewNode(c.Etcd, rota.Config{Weight: -1})),
		"namespace":               errOf(rota.NewClient(c.Etcd, " a")),
		"Schedule: ":              a.Register(job.Spec{Name: "x"}, handler),
		"handler is nil":          a.RegisterQueue(job.Queue{Name: "x"}, nil),
		"Strategy: ":              a.Register(job.Spec{Name: "x", Schedule: "@manual", Strategy: "?"}, handler),
		"already registered":      a.RegisterQueue(job.Queue{Name: "taken"}, handler),
		"Run was called twice":    a.Run(ended),
		"Partitions: is 3":        differs.Run(ctx),
		"RunFilter.Limit":         errOf(c.Runs(ctx, rota.RunFilter{Limit: -1})),
		"RunFilter.Outcomes":      errOf(c.Runs(ctx, rota.RunFilter{Outcomes: []job.Outcome{"?"}})),
		"list of shards is empty": c.Pause(ctx, "pay", []int{}...),
		"TimeZone":                c.Override(ctx, "pay", rota.Override{TimeZone: "Nowhere"}),
		"no settings to override": c.Override(ctx, "queue", rota.Override{Shards: 1}),
		"needs the run's":         c.KillRunAt(ctx, "pay", 0, time.Time{}),
		"a broadcast's runs":      c.ResetShard(ctx, "all", 0),
		"no live node":            errOf(c.Trigger(ctx, "all", rota.Trigger{})),
		"Param: ":                 errOf(c.Trigger(ctx, "pay", rota.Trigger{Param: &long})),
		"IdempotencyKey: ":        errOf(c.Trigger(ctx, "pay", rota.Trigger{IdempotencyKey: " "})),
		"other shards":            reused,
		"runs only tasks":         errOf(c.Trigger(ctx, "queue", rota.Trigger{})),
		"Rerun.TaskID":            errOf(c.Rerun(ctx, "pay", rota.Rerun{TaskID: "t"})),
		"not by All or Shards":    errOf(c.Rerun(ctx, "queue", rota.Rerun{All: true})),
		"trigger it instead":      errOf(c.Rerun(ctx, "all", rota.Rerun{})),
		"needs a From":            errOf(c.Backfill(ctx, "pay", rota.Backfill{})),
		"is before From":          errOf(c.OpenWindows(ctx, "pay", rota.WindowFilter{From: now, To: now.Add(-1)})),
		"not by shard":            errOf(c.Dismiss(ctx, "queue", rota.Dismissal{WindowFilter: rota.WindowFilter{Shards: []int{0}}})),
		"ID: must not be empty":   c.CancelTask(ctx, "queue", ""),
		"in the batch twice":      c.PutTasks(ctx, "queue", []job.Task{{ID: "t"}, {ID: "t"}}),
		"At: the year":            c.RescheduleTask(ctx, "queue", "t", now.AddDate(9000, 0, 0)),
		"only a failed task":      c.RetryTask(ctx, "queue", "t"),
		"TaskFilter.Limit":        errOf(c.ListTasks(ctx, "queue", rota.TaskFilter{Limit: -1})),
		"TaskFilter.State":        errOf(c.ListTasks(ctx, "queue", rota.TaskFilter{State: "?"})),
	} {
		assertKind(t, err, rota.ErrInvalid, text, text)
	}
}
