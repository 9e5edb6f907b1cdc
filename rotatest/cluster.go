package rotatest

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/embedded"
)

// Setup registers a node's jobs and queues, before it runs. Nil registers none.
type Setup func(*rota.Node) error

// Options set up a Cluster. The zero value works.
type Options struct {
	// Namespace is that of every node and of Cluster.Client. Default "default".
	Namespace string
	// Time is where the wall clock starts. Default the real time.
	Time time.Time
	// Patience is how long a wait goes on before it fails the test. Default 30 s.
	Patience time.Duration
	// Config edits each node's settings, except Namespace and Now, which are the cluster's.
	Config func(*rota.Config)
}

// Cluster is an etcd and its nodes. It lasts as long as the test.
type Cluster struct {
	// Client and Etcd reach etcd directly, so no partition affects them. Client reads the cluster's clock.
	Client *rota.Client
	Etcd   *clientv3.Client
	// Endpoint is etcd's address, as host:port.
	Endpoint  string
	Namespace string

	t       testing.TB
	options Options
	setup   Setup
	clock   wallClock
	journal journal
	// reported means that a failure has printed the report already.
	reported bool

	// mu guards the fields below.
	mu    sync.Mutex
	nodes []*Node
	runs  []Run
}

// Start starts an etcd and this many nodes, each with setup's jobs.
func Start(t testing.TB, nodes int, setup Setup) *Cluster {
	t.Helper()
	return Options{}.Start(t, nodes, setup)
}

// Start is the function Start, with these options.
func (o Options) Start(t testing.TB, nodes int, setup Setup) *Cluster {
	t.Helper()
	o.Patience = cmp.Or(o.Patience, 30*time.Second)
	c := &Cluster{Namespace: cmp.Or(o.Namespace, "default"), t: t, options: o, setup: setup}
	switch {
	case nodes < 0:
		t.Fatalf("rotatest: the number of nodes, %d, is negative", nodes)
	case o.Patience < 0:
		t.Fatalf("rotatest: Options.Patience: %v is negative", o.Patience)
	case !o.Time.IsZero():
		c.check("Options.Time", c.clock.set(o.Time))
	}
	c.clock.lastTarget = cmp.Or(o.Time, time.Now())

	server, err := embedded.Start(embedded.Config{Dir: t.TempDir(), NoSync: true})
	c.check("start etcd", err)
	t.Cleanup(server.Close)
	c.Endpoint = server.Endpoint()
	c.Etcd = c.dial(c.Endpoint)
	t.Cleanup(func() { _ = c.Etcd.Close() })
	client, err := rota.NewClient(c.Etcd, c.Namespace)
	c.check("Options.Namespace", err)
	c.Client = client.WithClock(c.Now)

	t.Cleanup(c.close)
	for range nodes {
		c.launch(setup, nil)
	}
	c.Settle()
	return c
}

// Add starts one more node like the first ones.
func (c *Cluster) Add() *Node {
	c.t.Helper()
	return c.AddWith(c.setup, nil)
}

// AddWith starts a node with jobs of its own, as in a deploy. If config is not nil,
// it edits the node's settings after Options.Config has.
func (c *Cluster) AddWith(setup Setup, config func(*rota.Config)) *Node {
	c.t.Helper()
	n := c.launch(setup, config)
	c.Settle()
	return n
}

// Nodes returns the nodes that have not stopped or crashed, oldest first.
func (c *Cluster) Nodes() []*Node {
	return slices.DeleteFunc(c.everyNode(), func(n *Node) bool { return n.serving.Err() != nil })
}

func (c *Cluster) everyNode() []*Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.nodes)
}

func (c *Cluster) dial(endpoint string) *clientv3.Client {
	c.t.Helper()
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{endpoint}, Logger: zap.NewNop()})
	c.check("connect to etcd", err)
	return client
}

// context bounds a call to etcd. The test's own context is cancelled before clean-up runs.
func (c *Cluster) context() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), max(c.options.Patience, 10*time.Second))
}

func (c *Cluster) check(what string, err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("rotatest: %s: %v", what, err)
	}
}

// close ends all nodes at once, and cancels their handlers without waiting for a drain.
func (c *Cluster) close() {
	if c.t.Failed() && !c.reported {
		c.t.Log(c.report())
	}
	nodes := c.everyNode()
	for _, n := range nodes {
		n.kill()
		n.connect(true)
	}
	for _, n := range nodes {
		n.await()
	}
}
