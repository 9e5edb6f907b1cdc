package rota

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/leader/reconcile"
	"github.com/rota/rota/internal/node"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
	"github.com/rota/rota/sharding"
)

// Node is one replica's part in running jobs. It is safe for concurrent use.
type Node struct {
	node       *node.Node
	middleware []job.Middleware
	strategies map[string]sharding.Strategy
	quota      int64
}

var errNoClient = errkind.Invalidf("rota: the etcd client is nil")

// NewNode checks the config and returns a node that has not yet touched etcd.
// The caller owns the client, and closes it after Run has returned.
func NewNode(client *clientv3.Client, config Config) (*Node, error) {
	if client == nil {
		return nil, errNoClient
	}
	if err := store.CheckClient(client); err != nil {
		return nil, errkind.Invalidf("rota: %w", err)
	}
	host, _ := os.Hostname() // Only a label.
	config = config.withDefaults(host)
	if err := config.validate(); err != nil {
		return nil, errkind.Invalidf("rota: Config.%w", err)
	}
	settings := config.forNode(host)
	return &Node{node.New(client, settings), slices.Clone(config.Middleware), settings.Strategies, config.EtcdQuota}, nil
}

// Register declares a job on this node, before or during Run. The job runs only
// on nodes that declare it. A changed spec takes effect once all of them agree.
//
// A node can declare 200,000 jobs, and a spec can take 400 KiB as JSON.
func (n *Node) Register(spec job.Spec, handler job.Handler) error {
	if err := spec.Validate(); err != nil {
		return errkind.Invalid(err)
	}
	if handler == nil {
		return errkind.Invalidf("job %q: the handler is nil", spec.Name)
	}
	if _, ok := reconcile.Strategy(spec.Strategy, n.strategies); !ok {
		return errkind.Invalidf("job %q: Strategy: %q is not %s, %s, %s, %s or in Config.Strategies", spec.Name, spec.Strategy,
			sharding.Sticky, sharding.AvgAllocation, sharding.Odevity, sharding.RoundRobin)
	}
	return n.node.Register(jobstate.Spec{Spec: spec.WithDefaults()}, n.wrap(handler))
}

// RegisterQueue declares a queue of delayed tasks on this node, before or during
// Run. The queue exists, and takes tasks, once a node that declares it has joined.
//
// If the queue exists with another number of partitions, it returns ErrInvalid. Before
// the node has read etcd, Run returns that error instead.
func (n *Node) RegisterQueue(queue job.Queue, handler job.Handler) error {
	if err := queue.Validate(); err != nil {
		return errkind.Invalid(err)
	}
	if handler == nil {
		return errkind.Invalidf("queue %q: the handler is nil", queue.Name)
	}
	return n.node.Register(jobstate.Spec{Spec: queue.Spec(), Queue: true, Quota: n.quota}, n.wrap(handler))
}

func (n *Node) wrap(handler job.Handler) job.Handler {
	for _, middleware := range slices.Backward(n.middleware) {
		handler = middleware(handler)
	}
	return handler
}

// Unregister withdraws a job or queue from this node. It waits up to 5 s for
// etcd to store that, but not for runs in progress. Those will finish, and their shards
// are then handed over. The job's records stay in etcd until Client.DeleteJob.
// It returns ErrNotFound if the job is not registered.
func (n *Node) Unregister(name string) error {
	if !n.node.Unregister(name) {
		return fmt.Errorf("job %q: %w", name, ErrNotFound)
	}
	return nil
}

// Run joins the cluster and runs this node's shards until ctx ends. It then
// drains, hands its shards over and returns nil. While etcd is unreachable it
// keeps trying, and says so in the log and in Health.
//
// While nodes of an older storage format are running, it waits as a standby.
//
// It returns ErrCorrupt if etcd holds a newer format than this build knows, and ErrInvalid
// if it holds a queue that differs from its declaration. It also fails if a handler has still
// not returned after the drain. A node runs only once. Handlers' contexts carry the values of ctx.
func (n *Node) Run(ctx context.Context) error { return n.node.Run(ctx) }

// Health is a node's view of itself.
type Health struct {
	// Lease is the node's identity in etcd: the ID of the lease that it joined with.
	// It is "" while the node is not registered.
	Lease string `json:"lease"`
	// Renewed tells whether that lease is sure to hold, and WritesFailing whether etcd
	// has been refusing or ignoring the node's writes.
	Renewed       bool `json:"renewed"`
	WritesFailing bool `json:"writesFailing"`
	// Leader tells whether this node is the one that places shards.
	Leader bool `json:"leader"`
	// Standby means that the node takes no work until the last node of an older storage
	// format has stopped. That is one of the Warnings, and the node counts as ready.
	Standby bool `json:"standby,omitempty"`
	// Shards counts the shards that it owns, and Running its handlers in progress.
	Shards  int `json:"shards"`
	Running int `json:"running"`
	// Compactions counts how often it has compacted etcd as leader, and EarlyCompactions how
	// often that kept less than five minutes of history.
	Compactions      int `json:"compactions,omitempty"`
	EarlyCompactions int `json:"earlyCompactions,omitempty"`
	// Problems say why the node cannot work, such as etcd being unreachable or full.
	Problems []string `json:"problems,omitempty"`
	// Warnings need an operator but do not stop the node, such as a parked shard.
	Warnings []string `json:"warnings,omitempty"`
}

// Err returns the Problems as one error, or nil if there are none.
func (h Health) Err() error {
	if len(h.Problems) == 0 {
		return nil
	}
	return errors.New("rota: " + strings.Join(h.Problems, "; "))
}

// Health reports on the node at once, without calling etcd.
func (n *Node) Health() Health {
	return Health(n.node.Status())
}
