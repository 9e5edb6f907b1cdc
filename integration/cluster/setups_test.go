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

// slowly is a job whose runs leave the nodes' watches quiet, and the machine idle.
func slowly(name string, shards int) job.Spec {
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
			c.etcd = setup.Client(t, c.endpoints[:1]) // The test's own reads do not get past an old learner.
			a := c.node("a").with(slowly("work", 2), nil).serving(job.Queue{Name: orders.Name, Partitions: 1}, nil)
			b := c.node("b").with(slowly("work", 2), nil).start()
			b.owns(1)
			lease := b.Health().Lease
			c.submit(job.Task{ID: "order-7"})
			c.await(1, task("order-7"))
			require.NoError(t, a.stop())
			b.owns(2)
			c.more(4, of("work"), on("b"))
			require.Equal(t, lease, b.Health().Lease)
			require.Zero(t, c.requireTiled(of("work")))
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
		outer := c.key("") // It could be taken for the start of the namespace's own prefix.
		c.etcd.KV = namespace.NewKV(c.etcd.KV, outer)
		c.etcd.Watcher = namespace.NewWatcher(c.etcd.Watcher, outer)
		if wrapLease {
			c.etcd.Lease = namespace.NewLease(c.etcd.Lease, outer)
		}
		n := c.nodeOn(c.etcd, "a").with(slowly("work", 1), nil).serving(job.Queue{Name: orders.Name, Partitions: 1}, nil)
		c.await(1, of("work"))
		clusters, nodes = append(clusters, c), append(nodes, n)
	}
	leases := func(c *cluster, id string) (lease int64) {
		if resp, err := c.etcd.Get(c.ctx, c.key("nodes/"+id)); err == nil && len(resp.Kvs) > 0 {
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
		c.until("the node has moved to a new lease", func() bool { now := leases(c, ids[i]); return now != 0 && now != before[i] })
		c.submit(job.Task{ID: "order-7"})
		c.await(1, task("order-7"))
		c.more(2, of("work"))
	}
}

func TestAClientWhoseWatcherIsOutsideItsNamespaceIsRefused(t *testing.T) {
	c := newCluster(t)
	c.etcd.KV = namespace.NewKV(c.etcd.KV, "team/")
	_, err := rota.NewNode(c.etcd, rota.Config{})
	require.ErrorContains(t, err, "namespace.NewWatcher")
}

// highestToken returns the highest token that any run has had.
func (c *cluster) highestToken() (token int64) {
	for _, r := range c.all() {
		token = max(token, r.Token)
	}
	return token
}

// raiseRevision makes writes that a restore will take back.
func (c *cluster) raiseRevision(by int) {
	for range by {
		c.put("filler", "")
	}
}

func TestTokensKeepGrowingAfterARestore(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Setup{}.New(t, 1, "--unsafe-no-fsync")
	c := clusterOn(t, etcd)
	work := func(name string) {
		n := c.node(name).with(slowly("work", 1), nil).serving(job.Queue{Name: orders.Name, Partitions: 1}, nil)
		c.submit(job.Task{ID: name})
		c.await(1, task(name))
		c.await(1, of("work"), on(name))
		require.NoError(t, n.stop())
	}
	work("before")
	restore, err := etcd.Backup(c.ctx)
	require.NoError(t, err)
	c.raiseRevision(200)
	work("lost")
	highest := c.highestToken()

	require.NoError(t, restore())
	work("after")
	for _, r := range c.all(on("after")) {
		require.Greater(t, r.Token, highest, r.Job)
	}
}

func TestANodeThatRunsThroughARestoreStartsAfresh(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Setup{}.New(t, 1)
	c := clusterOn(t, etcd)
	// Nothing fires by itself, so no write of the node's shows it that etcd has gone back.
	const never = "@at 2099-01-01T00:00:00Z"
	a := c.node("a", shortLease).with(job.Spec{Name: "work", Schedule: never}, nil).
		with(job.Spec{Name: "refresh", Schedule: never, Broadcast: true}, nil).start()
	trigger := func(name string) ran {
		before := len(c.all(of(name)))
		_, err := c.Trigger(c.ctx, name, rota.Trigger{})
		require.NoError(t, err)
		return c.await(before+1, of(name), ended)[before]
	}
	a.owns(1)
	c.until("the broadcast is stored", func() bool { return len(c.status("refresh").Shards) > 0 })
	restore, err := etcd.Backup(c.ctx)
	require.NoError(t, err)
	c.raiseRevision(200)
	trigger("refresh")
	lost, lease := trigger("work"), a.Health().Lease

	require.NoError(t, restore())
	c.until("the node has joined again", func() bool { h := a.Health(); return h.Lease != lease && h.Err() == nil })
	require.Greater(t, trigger("work").Token, lost.Token)
	trigger("refresh")
	resp, err := c.etcd.Get(c.ctx, c.key("filler"), clientv3.WithCountOnly())
	require.NoError(t, err)
	require.Zero(t, resp.Count, "the restore took nothing back")
}
