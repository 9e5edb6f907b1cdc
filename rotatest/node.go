package rotatest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/proxy"
	"github.com/rota/rota/job"
)

// Node is a running rota.Node, with a link to etcd of its own.
type Node struct {
	*rota.Node
	// ID is its Config.NodeID: by default "node-1", "node-2" and so on.
	ID string

	cluster     *Cluster
	link        *proxy.Proxy
	partitioned atomic.Bool
	// serving is Run's context. process ends with a crash, and that cancels the handlers too.
	serving, process context.Context
	stop, kill       context.CancelFunc
	// handlers counts those that have not returned, even after a crash.
	handlers atomic.Int64
	// done is closed once err is Run's result.
	done       chan struct{}
	err        error
	reportOnce sync.Once
}

// String returns the node's ID.
func (n *Node) String() string { return n.ID }

func (c *Cluster) launch(setup Setup, edit func(*rota.Config)) *Node {
	c.t.Helper()
	n := &Node{cluster: c, done: make(chan struct{})}
	config := n.configure(c.options.Config, edit)
	var err error
	n.link, err = proxy.Start(c.Endpoint)
	c.check("link "+n.ID+" to etcd", err)
	etcd := c.dial(n.link.Address())
	disconnect := func() {
		_ = etcd.Close()
		n.link.Close()
	}
	n.Node, err = rota.NewNode(etcd, config)
	if err == nil && setup != nil {
		err = setup(n.Node)
	}
	if err != nil {
		disconnect()
		c.t.Fatalf("rotatest: set up %s: %v", n, err)
	}

	n.process, n.kill = context.WithCancel(context.Background())
	n.serving, n.stop = context.WithCancel(n.process)
	c.mu.Lock()
	c.nodes = append(c.nodes, n)
	c.mu.Unlock()
	go func() {
		defer close(n.done)
		defer disconnect()
		n.err = n.Run(n.serving)
	}()
	return n
}

func (n *Node) configure(edits ...func(*rota.Config)) rota.Config {
	c := n.cluster
	c.t.Helper()
	config := rota.Config{Namespace: c.Namespace, NodeID: fmt.Sprint("node-", len(c.everyNode())+1)}
	for _, edit := range edits {
		if edit != nil {
			edit(&config)
		}
	}
	if config.Namespace != c.Namespace || config.Now != nil {
		c.t.Fatalf("rotatest: Config.Namespace and Config.Now are the cluster's; set Options.Namespace and Options.Time")
	}
	n.ID, config.Now = config.NodeID, c.Now
	config.Middleware = slices.Concat([]job.Middleware{n.record}, config.Middleware)
	config.Logger = n.logger(config.Logger)
	hook := config.OnEvent
	config.OnEvent = func(event job.Event) {
		if n.process.Err() == nil {
			n.logEvent(event)
			if hook != nil {
				hook(event)
			}
		}
	}
	return config
}

// Stop shuts the node down as a deploy does: its runs get DrainTimeout to end, and it
// hands its shards over. To act during the drain, call it on another goroutine, and
// wait for that before the test ends.
func (n *Node) Stop() {
	c := n.cluster
	c.t.Helper()
	n.logf("is reportOnce to stop")
	n.stop()
	n.await()
	if err := c.poll(c.checkAtRest); err != nil {
		c.t.Errorf("rotatest: after %s stopped: %v", n, err)
	}
}

// await waits for Run to return, and reports its error once.
func (n *Node) await() {
	n.cluster.t.Helper()
	<-n.done
	if n.err != nil {
		n.reportOnce.Do(func() { n.cluster.t.Errorf("rotatest: Run of %s: %v", n, n.err) })
	}
}

// Crash ends the node as if its process had been killed and its lease had expired. It hands nothing
// over, and its runs in progress never end: their contexts are cancelled with
// job.ErrLeaseLost, and what they return is lost.
func (n *Node) Crash() {
	n.cluster.t.Helper()
	n.logf("crashes")
	n.connect(false)
	n.kill()
	// A killed process's handlers could not overlap the next owner's, so give these time to return.
	for end := time.Now().Add(time.Second); n.handlers.Load() > 0 && time.Now().Before(end); {
		time.Sleep(pollEvery)
	}
	n.revoke()
	// etcd now refuses all its writes. Once connected, Run learns that and returns without a timeout.
	n.connect(true)
	n.cluster.Settle()
}

// Partition cuts the node off from etcd, and tells neither side. It keeps its shards
// and its runs until Config.LeaseTTL has really passed, or see ExpireLease.
func (n *Node) Partition() {
	n.logf("is partitioned")
	n.connect(false)
}

// Heal ends a partition. If the node has lost its lease, it joins again.
func (n *Node) Heal() {
	n.cluster.t.Helper()
	n.logf("is healed")
	n.connect(true)
	n.cluster.Settle()
}

// ExpireLease ends the node's lease now, so that its shards move. A partitioned node
// does not notice, so its handlers overlap the next owner's, as those of a frozen process
// would. Run.Token exists for this case. Any other node joins again.
func (n *Node) ExpireLease() {
	n.cluster.t.Helper()
	n.logf("loses its lease")
	n.revoke()
	n.cluster.Settle()
}

func (n *Node) connect(up bool) {
	faults := proxy.Cut
	n.partitioned.Store(!up)
	if up {
		faults = proxy.Faults{}
	}
	n.link.Set(faults)
}

// revoke ends the lease that the node joined with. It moves to another only after an
// election, which an etcd of one member does not have.
func (n *Node) revoke() {
	c := n.cluster
	c.t.Helper()
	lease, err := strconv.ParseInt(n.Health().Lease, 16, 64)
	if err != nil {
		return // It has none.
	}
	ctx, cancel := c.context()
	defer cancel()
	if _, err := c.Etcd.Revoke(ctx, clientv3.LeaseID(lease)); !errors.Is(err, rpctypes.ErrLeaseNotFound) {
		c.check("revoke the lease of "+n.ID, err)
	}
}
