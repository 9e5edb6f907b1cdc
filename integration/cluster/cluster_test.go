package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/job"
)

// patience bounds every wait. It is no assertion of speed.
const patience = 30 * time.Second

var (
	// shared serves the tests that do no harm to etcd itself, each in its own namespace.
	shared     *etcdtest.Cluster
	namespaces atomic.Int64
)

func TestMain(m *testing.M) {
	os.Exit(etcdtest.Main(m, &shared))
}

// cluster is a namespace with nodes in this process.
type cluster struct {
	*testing.T
	*rota.Client
	ctx       context.Context
	endpoints []string
	setup     etcdtest.Setup
	namespace string
	etcd      *clientv3.Client

	mu   sync.Mutex
	runs []ran
}

// ran is one call of a handler.
type ran struct {
	job.Run
	node       string
	start, end time.Time
	cause      error
}

func newCluster(t *testing.T) *cluster {
	t.Parallel()
	return clusterOn(t, shared)
}

func clusterOn(t *testing.T, etcd *etcdtest.Cluster) *cluster {
	c := &cluster{T: t, ctx: t.Context(), endpoints: etcd.Endpoints(), setup: etcd.Setup, namespace: fmt.Sprint("test-", namespaces.Add(1))}
	c.etcd = c.setup.Client(t, c.endpoints)
	var err error
	c.Client, err = rota.NewClient(c.etcd, c.namespace)
	require.NoError(t, err)
	return c
}

func (c *cluster) key(rest string) string { return "/rota/" + c.namespace + "/" + rest }

func (c *cluster) keys(prefix string) int {
	resp, err := c.etcd.Get(c.ctx, c.key(prefix), clientv3.WithPrefix(), clientv3.WithCountOnly())
	require.NoError(c, err)
	return int(resp.Count)
}

func (c *cluster) put(key, value string) {
	_, err := c.etcd.Put(c.ctx, c.key(key), value)
	require.NoError(c, err)
}

// node is a rota.Node whose link to etcd and whose clock a test can disturb.
type node struct {
	*rota.Node
	cluster *cluster
	name    string
	etcd    *clientv3.Client
	link    *etcdtest.Link
	skew    atomic.Int64
	logs    *observer.ObservedLogs
	cancel  context.CancelFunc
	done    chan struct{}
	err     error
}

func (c *cluster) node(name string, adjust ...func(*rota.Config)) *node {
	link := &etcdtest.Link{}
	n := c.nodeOn(c.setup.Client(c.T, c.endpoints, link.Options()...), name, adjust...)
	n.link = link
	return n
}

func (c *cluster) nodeOn(etcd *clientv3.Client, name string, adjust ...func(*rota.Config)) *node {
	n := &node{cluster: c, name: name, etcd: etcd, link: &etcdtest.Link{}, done: make(chan struct{})}
	core, logs := observer.New(zap.InfoLevel)
	n.logs = logs
	config := rota.Config{
		Namespace: c.namespace, NodeID: name, DrainTimeout: time.Second, Logger: zap.New(core),
		Now: func() time.Time { return time.Now().Add(time.Duration(n.skew.Load())) },
	}
	for _, f := range adjust {
		f(&config)
	}
	var err error
	n.Node, err = rota.NewNode(etcd, config)
	require.NoError(c, err)
	return n
}

func shortLease(c *rota.Config) { c.LeaseTTL = 3 * time.Second }

// with registers a job whose runs go into the cluster's record. The handler may be nil.
func (n *node) with(spec job.Spec, handler job.Handler) *node {
	require.NoError(n.cluster, n.Register(spec, n.recording(handler)))
	return n
}

func (n *node) recording(handler job.Handler) job.Handler {
	c := n.cluster
	return func(ctx context.Context, run job.Run) error {
		c.mu.Lock()
		i := len(c.runs)
		c.runs = append(c.runs, ran{Run: run, node: n.name, start: time.Now()})
		c.mu.Unlock()
		defer func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.runs[i].end, c.runs[i].cause = time.Now(), context.Cause(ctx)
		}()
		if handler == nil {
			return nil
		}
		return handler(ctx, run)
	}
}

func (n *node) launch() *node {
	var ctx context.Context
	ctx, n.cancel = context.WithCancel(context.Background())
	go func() {
		defer close(n.done)
		n.err = n.Run(ctx)
	}()
	n.cluster.Cleanup(func() {
		n.link.Cut(false)
		_ = n.stop()
		if n.cluster.Failed() {
			for _, e := range n.logs.All() {
				n.cluster.Log(e.Time.Format("15:04:05.000"), n.name, e.Message, e.ContextMap())
			}
		}
	})
	return n
}

// start returns once the node has joined and some node leads.
func (n *node) start() *node {
	n.launch()
	n.cluster.until(n.name+" joins", func() bool { return n.Health().Lease != "" && n.cluster.keys("leader") == 1 })
	return n
}

func (n *node) stop() error {
	n.cancel()
	<-n.done
	return n.err
}

// crash is a death as etcd sees it, without the wait: the node is cut off and its
// lease ends.
func (n *node) crash() {
	n.link.Cut(true)
	n.revoke()
	n.cancel()
}

func (n *node) revoke() {
	var lease clientv3.LeaseID
	_, err := fmt.Sscanf(n.Health().Lease, "%x", &lease)
	require.NoError(n.cluster, err)
	if _, err = n.cluster.etcd.Revoke(n.cluster.ctx, lease); !errors.Is(err, rpctypes.ErrLeaseNotFound) {
		require.NoError(n.cluster, err)
	}
}

// setClock moves the node's wall clock to t.
func (n *node) setClock(t time.Time) { n.skew.Store(int64(time.Until(t))) }

func (n *node) owns(shards int) {
	n.cluster.until(fmt.Sprintf("%s owns %d shards", n.name, shards), func() bool { return n.Health().Shards == shards })
}

func (n *node) warns(text string) {
	n.cluster.until(n.name+" warns of "+text, func() bool { return mentions(n.Health().Warnings, text) })
}

func (c *cluster) until(what string, done func() bool) {
	c.Helper()
	// Looking less often as time passes leaves the CPU to what is waited for.
	for began := time.Now(); !done(); time.Sleep(min(5*time.Millisecond+time.Since(began)/8, 100*time.Millisecond)) {
		if time.Since(began) > patience {
			c.Fatal("gave up waiting until " + what)
		}
	}
}

// all returns the runs so far that pass every filter, in the order of their start.
func (c *cluster) all(filters ...func(ran) bool) (runs []ran) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.runs {
		if !slices.ContainsFunc(filters, func(f func(ran) bool) bool { return !f(r) }) {
			runs = append(runs, r)
		}
	}
	return runs
}

// await returns the runs that pass the filters, once there are at least n.
func (c *cluster) await(n int, filters ...func(ran) bool) (runs []ran) {
	c.Helper()
	c.until(fmt.Sprintf("there are %d such runs", n), func() bool {
		runs = c.all(filters...)
		return len(runs) >= n
	})
	return runs
}

// more waits for n further runs that pass the filters.
func (c *cluster) more(n int, filters ...func(ran) bool) []ran {
	c.Helper()
	before := len(c.all(filters...))
	return c.await(before+n, filters...)[before:]
}

func of(name string) func(ran) bool { return func(r ran) bool { return r.Job == name } }
func on(name string) func(ran) bool { return func(r ran) bool { return r.node == name } }
func shard(i int) func(ran) bool    { return func(r ran) bool { return r.Shard == i } }
func ended(r ran) bool              { return !r.end.IsZero() }
func recovered(r ran) bool          { return r.Recovered }
func cancelled(r ran) bool          { return r.cause != nil }

// requireTiled checks that each shard's windows tile time, and that a run comes
// again only as a retry or with Recovered set. It returns the number of such recoveries.
func (c *cluster) requireTiled(filters ...func(ran) bool) (repeats int) {
	c.Helper()
	last := map[string]ran{}
	for _, r := range c.all(filters...) {
		key := fmt.Sprint(r.Job, "/", r.Shards, "/", r.Shard)
		require.True(c, r.Since.Before(r.ScheduledAt), "%s has an empty window", r.ID)
		switch before, ok := last[key]; {
		case !ok:
		case before.ID != r.ID:
			require.True(c, r.Since.Equal(before.ScheduledAt), "%s starts at %v, after %s", r.ID, r.Since, before.ID)
		case r.Attempt == before.Attempt:
			require.True(c, r.Recovered, "%s was repeated without Recovered", r.ID)
			require.True(c, r.Since.Equal(before.Since), "%s changed its window", r.ID)
			repeats++
		}
		require.GreaterOrEqual(c, r.Token, last[key].Token)
		last[key] = r
	}
	require.NotEmpty(c, last)
	return repeats
}

func (c *cluster) status(name string) rota.JobStatus {
	status, _ := c.Job(c.ctx, name) // A job that is not there yet has no shards.
	return status
}

func (c *cluster) awaitState(name string, index int, state rota.ShardState) (found rota.ShardStatus) {
	c.Helper()
	c.until(fmt.Sprintf("shard %d of %s is %s", index, name, state), func() bool {
		if shards := c.status(name).Shards; index < len(shards) {
			found = shards[index]
		}
		return found.State == state
	})
	return found
}

func (c *cluster) awaitIncidents(name string, n int) (incidents []rota.RunRecord) {
	c.Helper()
	c.until(fmt.Sprintf("%s has %d incidents", name, n), func() bool {
		incidents, _ = c.Runs(c.ctx, rota.RunFilter{Job: name, Outcomes: []job.Outcome{job.Failed, job.Lost, job.Missed}})
		slices.Reverse(incidents)
		return len(incidents) >= n
	})
	return incidents
}

// often is a job that keeps every shard busy and accounts for each fire.
func often(name string, shards int) job.Spec {
	return job.Spec{Name: name, Schedule: "@every 100ms", Shards: shards, CatchUp: job.CatchUpAll}
}

// once is a job with a single run, which is due already.
func once(name string) job.Spec { return job.Spec{Name: name, Schedule: "@at 2020-01-01T00:00:00Z"} }

func untilCancelled(ctx context.Context, _ job.Run) error {
	<-ctx.Done()
	return ctx.Err()
}

// gate holds handlers, cancelled or not, until it is opened or the test ends.
func (c *cluster) gate() (wait job.Handler, open func()) {
	opened := make(chan struct{})
	return func(context.Context, job.Run) error {
		select {
		case <-opened:
		case <-c.ctx.Done():
		}
		return nil
	}, sync.OnceFunc(func() { close(opened) })
}

func mentions(lines []string, text string) bool {
	return slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, text) })
}
