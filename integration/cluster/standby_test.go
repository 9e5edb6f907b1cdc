package cluster

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

// These tests put an old node's keys into etcd. Those in integration/ run old processes.

// leased stores a key that lasts until the returned function is called.
func (c *cluster) leased(key, value string) (expire func()) {
	lease, err := c.etcd.Grant(c.ctx, 600)
	require.NoError(c, err)
	_, err = c.etcd.Put(c.ctx, c.key(key), value, clientv3.WithLease(lease.ID))
	require.NoError(c, err)
	return func() {
		_, err := c.etcd.Revoke(c.ctx, lease.ID)
		require.NoError(c, err)
	}
}

func (c *cluster) oldNode(name string) (stop func()) {
	return c.leased("nodes/"+name, `{"name":"`+name+`","host":"h","pid":1,"build":"old","weight":1,"pages":0}`)
}

func (c *cluster) storedValue(key string) string {
	resp, err := c.etcd.Get(c.ctx, c.key(key))
	require.NoError(c, err)
	if len(resp.Kvs) == 0 {
		return ""
	}
	return string(resp.Kvs[0].Value)
}

func (n *node) standsBy() *node {
	n.cluster.until(n.name+" is a standby", func() bool {
		health := n.Health()
		return health.Standby && mentions(health.Warnings, "takes no work")
	})
	return n
}

func TestAStandbyWaitsForTheLastOldNode(t *testing.T) {
	c := newCluster(t)
	c.put("format", `{"version":1}`)
	stopFirst, stopSecond := c.oldNode("first"), c.oldNode("second")
	var nodes []*node
	for _, name := range []string{"a", "b"} {
		n := c.node(name).with(often("work", 2), nil).with(job.Spec{Name: "cache", Schedule: "@every 20ms", Broadcast: true}, nil)
		require.NoError(t, n.RegisterQueue(job.Queue{Name: "new", Partitions: 2}, n.recording(nil)))
		nodes = append(nodes, n.launch().standsBy())
		require.NoError(t, n.Health().Err(), "a standby is ready")
	}
	listed, err := c.Nodes(c.ctx)
	require.NoError(t, err)
	require.Len(t, listed, 4)
	require.Len(t, slices.DeleteFunc(listed, func(n rota.NodeStatus) bool { return !n.Standby }), 2)

	// Only the new build declares this queue.
	c.until("the queue takes tasks", func() bool { return c.PutTask(c.ctx, "new", job.Task{ID: "kept"}) == nil })
	require.NoError(t, c.PutTask(c.ctx, "new", job.Task{ID: "cancelled"}))
	require.NoError(t, c.CancelTask(c.ctx, "new", "cancelled"))
	require.ErrorIs(t, c.DeleteJob(c.ctx, "new"), rota.ErrNotMigrated)

	stopFirst()
	nodes[0].warns("still running: 1")
	require.Empty(t, c.all())
	require.Zero(t, c.keys("leader")+c.keys("declared/"))
	require.JSONEq(t, `{"version":1}`, c.storedValue("format"))

	stopSecond()
	for _, n := range nodes {
		c.await(1, on(n.name), of("work"))
		c.await(1, on(n.name), of("cache"))
		require.False(t, n.Health().Standby || mentions(n.Health().Warnings, "standby"))
	}
	require.Equal(t, "kept", c.await(1, of("new"))[0].TaskID)
	require.Contains(t, c.storedValue("format"), `{"version":2,"migrated":`)
	require.Equal(t, 1, nodes[0].logs.FilterMessageSnippet("migrated").Len()+nodes[1].logs.FilterMessageSnippet("migrated").Len())
	require.NoError(t, c.DeleteJob(c.ctx, "new"), "the client notices the migration")
}

func TestAStandbyThatStopsLeavesFormat1(t *testing.T) {
	c := newCluster(t)
	c.put("format", `{"version":1}`)
	c.oldNode("old")
	require.NoError(t, c.node("a").with(often("work", 1), nil).launch().standsBy().stop())
	require.Equal(t, 2, c.keys(""))
	require.JSONEq(t, `{"version":1}`, c.storedValue("format"))
}

func TestAnotherStandbyFinishesAMigration(t *testing.T) {
	c := newCluster(t)
	c.put("format", `{"version":2,"migratingFrom":1}`)
	c.put("leader", `{"node":"dying","permanent":true}`)
	die := c.leased("standby/dying", `{"name":"dying","format":2}`)
	// It read the format before the migration began, and registered afterwards.
	c.oldNode("late")

	a := c.node("a").with(often("work", 1), nil).launch().standsBy()
	require.Contains(t, c.storedValue("leader"), "dying")
	die()
	a.owns(1)
	c.until("the late node is evicted", func() bool { return c.keys("nodes/late") == 0 })
}

func TestLeadershipMovesInAMigratedNamespace(t *testing.T) {
	c := newCluster(t)
	c.put("format", `{"version":1}`)
	a := c.node("a").with(often("work", 2), nil).launch()
	a.owns(2)
	b := c.node("b").with(often("work", 2), nil).launch()
	b.owns(1)
	a.crash()
	b.owns(2)
	require.NoError(t, b.stop())
	require.Equal(t, 1, c.keys("leader"), "an old node could lead")
	c.node("c").with(often("work", 2), nil).launch().owns(2)
}

func TestAfterAnOutageOldNodesGetTimeToReturn(t *testing.T) {
	c := newCluster(t)
	c.put("format", `{"version":1}`)
	expire := c.oldNode("old")
	a := c.node("a", func(config *rota.Config) { config.LeaseTTL = time.Minute }).launch().standsBy()
	a.link.Cut(true)
	lease := a.Health().Lease
	a.revoke()
	expire()
	a.link.Cut(false)
	c.until("it has a new lease", func() bool { return a.Health().Lease != "" && a.Health().Lease != lease })
	a.warns("time to return")
	c.oldNode("back")
	a.warns("still running: 1")
	require.JSONEq(t, `{"version":1}`, c.storedValue("format"))
}

func TestATaskEditThatOldNodesWouldDropIsRefused(t *testing.T) {
	c := newCluster(t)
	c.put("format", `{"version":1}`)
	c.put("jobs/q", `{"spec":{"name":"q","queue":true,"schedule":"@manual","shards":1},"generation":1,"created":"2020-01-01T00:00:00Z"}`)
	c.put("tasks/q/0/t", `{"state":"running","owner":"old","at":"2020-01-02T00:00:00Z","since":"2020-01-01T00:00:00Z","schedule":"@daily"}`)
	require.ErrorIs(t, c.RescheduleTask(c.ctx, "q", "t", day(1, 0, 0)), rota.ErrNotMigrated)
	require.ErrorIs(t, c.PutTask(c.ctx, "q", job.Task{ID: "t", At: day(1, 0, 0)}), rota.ErrNotMigrated)
	require.NoError(t, c.PutTask(c.ctx, "q", job.Task{ID: "t", Schedule: "@hourly"}))
	require.NoError(t, c.CancelTask(c.ctx, "q", "t"))
}
