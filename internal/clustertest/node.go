package clustertest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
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

// Node is a rota.Node whose link to etcd and whose clock a test can disturb.
type Node struct {
	*rota.Node
	Cluster *Cluster
	Name    string
	// Etcd is the node's own client, which goes through Link.
	Etcd *clientv3.Client
	Link *etcdtest.Link
	// Skew is how many nanoseconds the node's wall clock is ahead.
	Skew atomic.Int64
	Logs *observer.ObservedLogs
	// BeginStop cancels the context of Run, and does not wait. Launch sets it.
	BeginStop context.CancelFunc

	// done is closed once Run has returned err.
	done chan struct{}
	err  error
}

// NewNode returns a node that is not running yet.
func (c *Cluster) NewNode(name string, adjust ...func(*rota.Config)) *Node {
	link := &etcdtest.Link{}
	n := c.NewNodeOn(c.Setup.Client(c.T, c.Endpoints, link.Options()...), name, adjust...)
	n.Link = link
	return n
}

// NewNodeOn is NewNode with a client of the test's own, which the node's Link does not affect.
func (c *Cluster) NewNodeOn(etcd *clientv3.Client, name string, adjust ...func(*rota.Config)) *Node {
	core, logs := observer.New(zap.InfoLevel)
	n := &Node{Cluster: c, Name: name, Etcd: etcd, Link: &etcdtest.Link{}, Logs: logs, done: make(chan struct{})}
	config := rota.Config{Namespace: c.Namespace, NodeID: name, DrainTimeout: time.Second, Logger: zap.New(core), Now: n.Now}
	for _, f := range adjust {
		f(&config)
	}
	var err error
	n.Node, err = rota.NewNode(etcd, config)
	require.NoError(c, err)
	return n
}

// Now reads the node's wall clock.
func (n *Node) Now() time.Time { return time.Now().Add(time.Duration(n.Skew.Load())) }

// SetClock moves the node's wall clock to t.
func (n *Node) SetClock(t time.Time) { n.Skew.Store(int64(time.Until(t))) }

// With registers a job whose attempts the cluster records. The handler may be nil.
func (n *Node) With(spec job.Spec, handler job.Handler) *Node {
	require.NoError(n.Cluster, n.Register(spec, n.Recording(handler)))
	return n
}

// Launch runs the node until it is stopped or the test ends, and does not wait for it to join.
func (n *Node) Launch() *Node {
	var ctx context.Context
	ctx, n.BeginStop = context.WithCancel(context.Background())
	go func() {
		defer close(n.done)
		n.err = n.Run(ctx)
	}()
	n.Cluster.Cleanup(func() {
		n.Link.Cut(false)
		_ = n.Stop() // Many tests make Run fail. Those that care call Stop themselves.
		if n.Cluster.Failed() {
			for _, e := range n.Logs.All() {
				n.Cluster.Log(e.Time.Format("15:04:05.000"), n.Name, e.Message, e.ContextMap())
			}
		}
	})
	return n
}

// Start returns once the node has joined and some node leads.
func (n *Node) Start() *Node {
	n.Launch()
	n.Cluster.Until(n.Name+" joins", func() bool { return n.Health().Lease != "" && n.Cluster.CountKeys("leader") == 1 })
	return n
}

// StartAt is Start with the node's clock set.
func (n *Node) StartAt(t time.Time) *Node {
	n.SetClock(t)
	return n.Start()
}

// StartWithQueue registers a queue as With does a job, starts the node, and returns once the queue takes tasks.
func (n *Node) StartWithQueue(queue job.Queue, handler job.Handler) *Node {
	c := n.Cluster
	require.NoError(c, n.RegisterQueue(queue, n.Recording(handler)))
	n.Start()
	c.Until("the queue exists", func() bool { _, err := c.CountTasks(c.Ctx, queue.Name); return err == nil })
	return n
}

// Stop returns what Run did.
func (n *Node) Stop() error {
	n.BeginStop()
	<-n.done
	return n.err
}

// Crash looks to etcd like the death of the process, without the wait for its lease to expire.
func (n *Node) Crash() {
	n.Link.Cut(true)
	n.RevokeLease()
	n.BeginStop()
}

// RevokeLease ends the node's lease, unless etcd has already.
func (n *Node) RevokeLease() {
	lease, err := strconv.ParseInt(n.Health().Lease, 16, 64)
	require.NoError(n.Cluster, err)
	_, err = n.Cluster.Etcd.Revoke(n.Cluster.Ctx, clientv3.LeaseID(lease))
	if !errors.Is(err, rpctypes.ErrLeaseNotFound) {
		require.NoError(n.Cluster, err)
	}
}

// AwaitShards waits until the node owns exactly so many shards.
func (n *Node) AwaitShards(shards int) {
	n.Cluster.Helper()
	n.Cluster.Until(fmt.Sprintf("%s owns %d shards", n.Name, shards), func() bool { return n.Health().Shards == shards })
}

// AwaitWarning waits until the node's health has a warning that holds the text.
func (n *Node) AwaitWarning(text string) {
	n.Cluster.Helper()
	n.Cluster.Until(n.Name+" warns of "+text, func() bool {
		return slices.ContainsFunc(n.Health().Warnings, func(line string) bool { return strings.Contains(line, text) })
	})
}
