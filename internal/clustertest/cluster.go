// Package clustertest is the harness for the project's own tests on a real etcd. A [Cluster] is
// one namespace, with a client, nodes in the test's process, and a record of their handlers'
// calls. Tests that start replicas or commands as processes point them at a Cluster too.
//
// A Cluster runs in real time, and gives a test each node's link to etcd and its log. A test
// that moves the clock by hours uses package rotatest instead, as a user's would.
package clustertest

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/etcdtest"
)

var (
	shared     *etcdtest.Cluster
	namespaces atomic.Int64
)

// Main runs a package's tests, so many at a time, beside the [Shared] etcd. It fails them if
// they leave a goroutine behind, and returns the exit code.
func Main(m *testing.M, parallel int) int { return etcdtest.Run(m, &shared, parallel) }

// Shared returns the etcd for tests that do no harm to etcd itself. It needs [Main].
func Shared() *etcdtest.Cluster { return shared }

// NewNamespace returns a namespace that no other test in this process has.
func NewNamespace() string { return fmt.Sprint("test-", namespaces.Add(1)) }

// Cluster is one test's namespace.
type Cluster struct {
	*testing.T
	// Client and Etcd reach etcd with no faults in between.
	*rota.Client
	Etcd *clientv3.Client
	// Ctx ends when the test does.
	Ctx       context.Context
	Namespace string
	// Endpoints and Setup are what another client needs to reach the same etcd.
	Endpoints []string
	Setup     etcdtest.Setup

	mu       sync.Mutex
	attempts []Attempt
}

// New makes the test parallel, and returns a new namespace on the shared etcd.
func New(t *testing.T) *Cluster {
	t.Parallel()
	return On(t, shared)
}

// On returns a new namespace on an etcd.
func On(t *testing.T, etcd *etcdtest.Cluster) *Cluster {
	c := Through(t, etcd.Setup.Client(t, etcd.Endpoints()), NewNamespace())
	c.Setup = etcd.Setup
	return c
}

// Through returns a namespace of the etcd that a client reaches.
func Through(t *testing.T, etcd *clientv3.Client, namespace string) *Cluster {
	client, err := rota.NewClient(etcd, namespace)
	require.NoError(t, err)
	return &Cluster{T: t, Client: client, Etcd: etcd, Ctx: t.Context(), Namespace: namespace, Endpoints: etcd.Endpoints()}
}

// Key returns the whole name of a key in the namespace.
func (c *Cluster) Key(rest string) string { return "/rota/" + c.Namespace + "/" + rest }

// CountKeys counts the namespace's keys that have a prefix.
func (c *Cluster) CountKeys(prefix string) int {
	resp, err := c.Etcd.Get(c.Ctx, c.Key(prefix), clientv3.WithPrefix(), clientv3.WithCountOnly())
	require.NoError(c, err)
	return int(resp.Count)
}

// Value returns what a key of the namespace holds, or "" if there is none.
func (c *Cluster) Value(key string) string {
	resp, err := c.Etcd.Get(c.Ctx, c.Key(key))
	require.NoError(c, err)
	if len(resp.Kvs) == 0 {
		return ""
	}
	return string(resp.Kvs[0].Value)
}

// Put writes a key of the namespace, bypassing Rota.
func (c *Cluster) Put(key, value string) {
	_, err := c.Etcd.Put(c.Ctx, c.Key(key), value)
	require.NoError(c, err)
}

// Status is zero for a job that cannot be read, as before the leader has stored it.
func (c *Cluster) Status(name string) rota.JobStatus {
	status, _ := c.Job(c.Ctx, name)
	return status
}
