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
	lease, err := c.Etcd.Grant(c.Ctx, 600)
	require.NoError(c, err)
	_, err = c.Etcd.Put(c.Ctx, c.Key(key), value, clientv3.WithLease(lease.ID))
	require.NoError(c, err)
	return func() {
		_, err := c.Etcd.Revoke(c.Ctx, lease.ID)
		require.NoError(c, err)
	}
}

func (c *cluster) oldNode(name string) (stop func()) {
	return c.leased("nodes/"+name, `{"name":"`+name+`","host":"h","pid":1,"build":"old","weight":1,"pages":0}`)
}

func awaitStandby(n *node) *node {
	n.Cluster.Until(n.Name+" is a standby", func() bool {
		health := n.Health()
		return health.Standby && mentions(health.Warnings, "takes no work")
	})
	return n
}

func TestAStandbyWaitsForTheLastOldNode(t *testing.T) {
	c := newCluster(t)
	c.Put("format", `{"version":1}`)
	stopFirst, stopSecond := c.oldNode("first"), c.oldNode("second")
	var nodes []*node
	for _, name := range []string{"a", "b"} {
		n := c.NewNode(name).With(frequent("work", 2), nil).With(job.Spec{Name: "cache", Schedule: "@every 20ms", Broadcast: true}, nil)
		require.NoError(t, n.RegisterQueue(job.Queue{Name: "new", Partitions: 2}, n.Recording(nil)))
		nodes = append(nodes, awaitStandby(n.Launch()))
		require.NoError(t, n.Health().Err(), "a standby is ready")
	}
	listed, err := c.Nodes(c.Ctx)
	require.NoError(t, err)
	require.Len(t, listed, 4)
	require.Len(t, slices.DeleteFunc(listed, func(n rota.NodeStatus) bool { return !n.Standby }), 2)

	// Only the new build declares this queue.
	c.Until("the queue takes tasks", func() bool { return c.PutTask(c.Ctx, "new", job.Task{ID: "kept"}) == nil })
	require.NoError(t, c.PutTask(c.Ctx, "new", job.Task{ID: "cancelled"}))
	require.NoError(t, c.CancelTask(c.Ctx, "new", "cancelled"))
	require.ErrorIs(t, c.DeleteJob(c.Ctx, "new"), rota.ErrNotMigrated)

	stopFirst()
	nodes[0].AwaitWarning("still running: 1")
	require.Empty(t, c.Attempts())
	require.Zero(t, c.CountKeys("leader")+c.CountKeys("declared/"))
	require.JSONEq(t, `{"version":1}`, c.Value("format"))

	stopSecond()
	for _, n := range nodes {
		c.Await(1, on(n.Name), of("work"))
		c.Await(1, on(n.Name), of("cache"))
		require.False(t, n.Health().Standby || mentions(n.Health().Warnings, "standby"))
	}
	require.Equal(t, "kept", c.Await(1, of("new"))[0].TaskID)
	require.Contains(t, c.Value("format"), `{"version":2,"migrated":`)
	require.Equal(t, 1, nodes[0].Logs.FilterMessageSnippet("migrated").Len()+nodes[1].Logs.FilterMessageSnippet("migrated").Len())
	require.NoError(t, c.DeleteJob(c.Ctx, "new"), "the client notices the migration")
}

func TestAStandbyThatStopsLeavesFormat1(t *testing.T) {
	c := newCluster(t)
	c.Put("format", `{"version":1}`)
	c.oldNode("old")
	require.NoError(t, awaitStandby(c.NewNode("a").With(frequent("work", 1), nil).Launch()).Stop())
	require.Equal(t, 2, c.CountKeys(""))
	require.JSONEq(t, `{"version":1}`, c.Value("format"))
}

func TestAnotherStandbyFinishesAMigration(t *testing.T) {
	c := newCluster(t)
	c.Put("format", `{"version":2,"migratingFrom":1}`)
	c.Put("leader", `{"node":"dying","permanent":true}`)
	die := c.leased("standby/dying", `{"name":"dying","format":2}`)
	// It read the format before the migration began, and registered afterwards.
	c.oldNode("late")

	a := awaitStandby(c.NewNode("a").With(frequent("work", 1), nil).Launch())
	require.Contains(t, c.Value("leader"), "dying")
	die()
	a.AwaitShards(1)
	c.Until("the late node is evicted", func() bool { return c.CountKeys("nodes/late") == 0 })
}

func TestLeadershipMovesInAMigratedNamespace(t *testing.T) {
	c := newCluster(t)
	c.Put("format", `{"version":1}`)
	a := c.NewNode("a").With(frequent("work", 2), nil).Launch()
	a.AwaitShards(2)
	b := c.NewNode("b").With(frequent("work", 2), nil).Launch()
	b.AwaitShards(1)
	a.Crash()
	b.AwaitShards(2)
	require.NoError(t, b.Stop())
	require.Equal(t, 1, c.CountKeys("leader"), "an old node could lead")
	c.NewNode("c").With(frequent("work", 2), nil).Launch().AwaitShards(2)
}

func TestAfterAnOutageOldNodesGetTimeToReturn(t *testing.T) {
	c := newCluster(t)
	c.Put("format", `{"version":1}`)
	expire := c.oldNode("old")
	a := awaitStandby(c.NewNode("a", func(config *rota.Config) { config.LeaseTTL = time.Minute }).Launch())
	a.Link.Cut(true)
	lease := a.Health().Lease
	a.RevokeLease()
	expire()
	a.Link.Cut(false)
	c.Until("it has a new lease", func() bool { return a.Health().Lease != "" && a.Health().Lease != lease })
	a.AwaitWarning("time to return")
	c.oldNode("back")
	a.AwaitWarning("still running: 1")
	require.JSONEq(t, `{"version":1}`, c.Value("format"))
}

func TestATaskEditThatOldNodesWouldDropIsRefused(t *testing.T) {
	c := newCluster(t)
	c.Put("format", `{"version":1}`)
	c.Put("jobs/q", `{"spec":{"name":"q","queue":true,"schedule":"@manual","shards":1},"generation":1,"created":"2020-01-01T00:00:00Z"}`)
	c.Put("tasks/q/0/t", `{"state":"running","owner":"old","at":"2020-01-02T00:00:00Z","since":"2020-01-01T00:00:00Z","schedule":"@daily"}`)
	require.ErrorIs(t, c.RescheduleTask(c.Ctx, "q", "t", day(1, 0, 0)), rota.ErrNotMigrated)
	require.ErrorIs(t, c.PutTask(c.Ctx, "q", job.Task{ID: "t", At: day(1, 0, 0)}), rota.ErrNotMigrated)
	require.NoError(t, c.PutTask(c.Ctx, "q", job.Task{ID: "t", Schedule: "@hourly"}))
	require.NoError(t, c.CancelTask(c.Ctx, "q", "t"))
}
