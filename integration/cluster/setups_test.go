package cluster

import (
	"testing"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/namespace"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/job"
)

// infrequent is a job whose runs leave the nodes' watches quiet, and the machine idle.
func infrequent(name string, shards int) job.Spec {
	return job.Spec{Name: name, Schedule: "@every 500ms", Shards: shards, CatchUp: job.CatchUpAll}
}

func TestNodesJoinAndStayOnEachSetup(t *testing.T) {
	t.Parallel()
	for _, setup := range []etcdtest.Setup{
		{etcdtest.Proxy},
		{etcdtest.Learner},
		{etcdtest.Learner, etcdtest.PrefixUser, etcdtest.TLS},
	} {
		t.Run(setup.String(), func(t *testing.T) {
			t.Parallel()
			c := clusterOn(t, setup.New(t, 1))
			c.Etcd = setup.Client(t, c.Endpoints[:1]) // The test's own reads do not get past an old learner.
			a := c.NewNode("a").With(infrequent("work", 2), nil).StartWithQueue(job.Queue{Name: orders.Name, Partitions: 1}, nil)
			b := c.NewNode("b").With(infrequent("work", 2), nil).Start()
			b.AwaitShards(1)
			lease := b.Health().Lease
			c.submit(job.Task{ID: "order-7"})
			c.Await(1, task("order-7"))
			require.NoError(t, a.Stop())
			b.AwaitShards(2)
			c.AwaitMore(4, of("work"), on("b"))
			require.Equal(t, lease, b.Health().Lease)
			require.Zero(t, c.requireContiguous(of("work")))
		})
	}
}

func TestAClientWrappedInAnEtcdNamespace(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.New(t, 1)
	var clusters []*cluster
	var nodes []*node
	for _, wrapLease := range []bool{true, false} {
		c := clusterOn(t, etcd)
		outer := c.Key("") // It could be taken for the start of the namespace's own prefix.
		c.Etcd.KV = namespace.NewKV(c.Etcd.KV, outer)
		c.Etcd.Watcher = namespace.NewWatcher(c.Etcd.Watcher, outer)
		if wrapLease {
			c.Etcd.Lease = namespace.NewLease(c.Etcd.Lease, outer)
		}
		n := c.NewNodeOn(c.Etcd, "a").With(infrequent("work", 1), nil).StartWithQueue(job.Queue{Name: orders.Name, Partitions: 1}, nil)
		c.Await(1, of("work"))
		clusters, nodes = append(clusters, c), append(nodes, n)
	}
	leases := func(c *cluster, id string) (lease int64) {
		if resp, err := c.Etcd.Get(c.Ctx, c.Key("nodes/"+id)); err == nil && len(resp.Kvs) > 0 {
			lease = resp.Kvs[0].Lease
		}
		return lease
	}
	var ids []string
	var before []int64
	for i, c := range clusters {
		ids = append(ids, nodes[i].Health().Lease)
		before = append(before, leases(c, ids[i]))
	}

	etcd.Members[0].Kill()
	require.NoError(t, etcd.Members[0].Start())
	for i, c := range clusters {
		c.Until("the node has moved to a new lease", func() bool { now := leases(c, ids[i]); return now != 0 && now != before[i] })
		c.submit(job.Task{ID: "order-7"})
		c.Await(1, task("order-7"))
		c.AwaitMore(2, of("work"))
	}
}

func TestAClientWhoseWatcherIsOutsideItsNamespaceIsRefused(t *testing.T) {
	c := newCluster(t)
	c.Etcd.KV = namespace.NewKV(c.Etcd.KV, "team/")
	_, err := rota.NewNode(c.Etcd, rota.Config{})
	require.ErrorContains(t, err, "namespace.NewWatcher")
}

// highestToken returns the highest token that any run has had.
func (c *cluster) highestToken() (token int64) {
	for _, r := range c.Attempts() {
		token = max(token, r.Token)
	}
	return token
}

// raiseRevision makes writes that a restore will take back.
func (c *cluster) raiseRevision(by int) {
	for range by {
		c.Put("filler", "")
	}
}

func TestTokensKeepGrowingAfterARestore(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Setup{}.New(t, 1, "--unsafe-no-fsync")
	c := clusterOn(t, etcd)
	work := func(name string) {
		n := c.NewNode(name).With(infrequent("work", 1), nil).StartWithQueue(job.Queue{Name: orders.Name, Partitions: 1}, nil)
		c.submit(job.Task{ID: name})
		c.Await(1, task(name))
		c.Await(1, of("work"), on(name))
		require.NoError(t, n.Stop())
	}
	work("before")
	restore, err := etcd.Backup(c.Ctx)
	require.NoError(t, err)
	c.raiseRevision(200)
	work("lost")
	highest := c.highestToken()

	require.NoError(t, restore())
	work("after")
	for _, r := range c.Attempts(on("after")) {
		require.Greater(t, r.Token, highest, r.Job)
	}
}

func TestANodeThatRunsThroughARestoreStartsAfresh(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Setup{}.New(t, 1)
	c := clusterOn(t, etcd)
	// Nothing fires by itself, so no write of the node's shows it that etcd has gone back.
	const never = "@at 2099-01-01T00:00:00Z"
	a := c.NewNode("a", shortLease).With(job.Spec{Name: "work", Schedule: never}, nil).
		With(job.Spec{Name: "refresh", Schedule: never, Broadcast: true}, nil).Start()
	trigger := func(name string) attempt {
		before := len(c.Attempts(of(name)))
		_, err := c.Trigger(c.Ctx, name, rota.Trigger{})
		require.NoError(t, err)
		return c.Await(before+1, of(name), ended)[before]
	}
	a.AwaitShards(1)
	c.Until("the broadcast is stored", func() bool { return len(c.Status("refresh").Shards) > 0 })
	restore, err := etcd.Backup(c.Ctx)
	require.NoError(t, err)
	c.raiseRevision(200)
	trigger("refresh")
	lost, lease := trigger("work"), a.Health().Lease

	require.NoError(t, restore())
	c.Until("the node has joined again", func() bool { h := a.Health(); return h.Lease != lease && h.Err() == nil })
	require.Greater(t, trigger("work").Token, lost.Token)
	trigger("refresh")
	resp, err := c.Etcd.Get(c.Ctx, c.Key("filler"), clientv3.WithCountOnly())
	require.NoError(t, err)
	require.Zero(t, resp.Count, "the restore took nothing back")
}
