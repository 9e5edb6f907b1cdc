//go:build unix

package integration

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/integration/ledger"
	"github.com/rota/rota/internal/clustertest"
	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/internal/proxy"
	"github.com/rota/rota/job"
)

const (
	shortTTL   = 3 * time.Second
	defaultTTL = 10 * time.Second
)

// setup describes a fleet.
type setup struct {
	// etcd defaults to the shared one, and drain to 20 s.
	etcd       *etcdtest.Cluster
	ttl, drain time.Duration
	jobs       []testJob
	seed       uint64
	// Every replica works these queues, if they are set. All tasks of the second recur.
	queue, recurring *job.Queue
	// broadcasts are not among the jobs, which faults and triggers are aimed at.
	broadcasts []testJob
}

// fleet is a cluster whose nodes are processes, and the record of what was done to them.
type fleet struct {
	*clustertest.Cluster
	setup
	// dir holds the ledger, the switches and the replicas' logs.
	dir string
	// root has all rights in etcd.
	root *clientv3.Client
	// ledger, rests and listings belong to the test's goroutine.
	ledger   *ledger.Reader
	rests    []ledger.Rest
	listings []ledger.Listing
	// tokenShift is added to a replica's tokens, by its name.
	tokenShift map[string]int64

	mu       sync.Mutex
	replicas []*replica
	actions  []ledger.Action
	calls    []ledger.Call
	triggers []ledger.Trigger
	replays  []ledger.Replay
}

// newFleet returns a fleet with no replicas. Its folder is kept if the test fails.
func newFleet(t *testing.T, s setup) *fleet {
	s.etcd, s.drain = cmp.Or(s.etcd, clustertest.Shared()), cmp.Or(s.drain, 20*time.Second)
	dir, err := os.MkdirTemp("", "rota-fleet-")
	require.NoError(t, err)
	file, err := os.Create(filepath.Join(dir, ledgerFile))
	require.NoError(t, err)
	f := &fleet{Cluster: clustertest.On(t, s.etcd), setup: s, dir: dir, root: s.etcd.Root(t), ledger: &ledger.Reader{File: file}}
	t.Cleanup(func() {
		for _, r := range f.live() {
			_ = r.cmd.Process.Kill()
			<-r.exited
		}
		_ = file.Close()
		if t.Failed() {
			t.Log("the ledger and the replicas' logs are in", dir)
		} else {
			_ = os.RemoveAll(dir)
		}
	})
	return f
}

// startFleet returns a fleet at rest.
func startFleet(t *testing.T, replicas int, s setup) *fleet {
	f := newFleet(t, s)
	for range replicas {
		f.join()
	}
	f.rest()
	return f
}

// links are a client's three ways to etcd: one to each member, or all to a lone one and its learner.
type links [3]*proxy.Proxy

func (f *fleet) newLinks() (l links) {
	endpoints := f.etcd.Endpoints()
	secure, err := f.etcd.Setup.TLSConfig()
	require.NoError(f.T, err)
	for i := range l {
		p, err := proxy.StartTLS(endpoints[i%len(endpoints)], secure)
		require.NoError(f.T, err)
		f.Cleanup(p.Close)
		l[i] = p
	}
	return l
}

func (l links) addresses() (addresses []string) {
	for _, p := range l {
		addresses = append(addresses, p.Address())
	}
	return addresses
}

func (l links) set(faults proxy.Faults) {
	for _, p := range l {
		p.Set(faults)
	}
}

func (f *fleet) join() *replica { return f.spawn(f.newLinks(), settings{}) }

// spawn starts a replica, with the Build and Skew that are given.
func (f *fleet) spawn(l links, s settings) *replica {
	f.mu.Lock()
	defer f.mu.Unlock()
	s.Name, s.Namespace, s.Dir = fmt.Sprint("r", len(f.replicas)), f.Namespace, f.dir
	s.LeaseTTL, s.DrainTimeout = f.ttl, f.drain
	s.Jobs, s.Queue, s.Recurring = slices.Concat(f.jobs, f.broadcasts), f.queue, f.recurring
	s.Endpoints = l.addresses()
	r := &replica{name: s.Name, fleet: f, links: l}
	require.NoError(f.T, r.launch(s))
	f.replicas = append(f.replicas, r)
	return r
}

func (f *fleet) live() []*replica {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.replicas), func(r *replica) bool { return !r.alive() })
}

func (f *fleet) leader() (leader *replica) {
	f.await("a leader", func() bool {
		return slices.ContainsFunc(f.live(), func(r *replica) bool {
			leader = r
			return r.ask(request{}).Leader
		})
	})
	return leader
}

// begin records an action, which lasts until the returned function is called.
func (f *fleet) begin(kind ledger.ActionKind, target string) (end func()) {
	return f.beginAction(ledger.Action{Kind: kind, Target: target})
}

func (f *fleet) beginAction(action ledger.Action) (end func()) {
	action.From = time.Now()
	return func() {
		action.To = time.Now()
		f.mu.Lock()
		defer f.mu.Unlock()
		f.actions = append(f.actions, action)
	}
}

// turnOn sets a switch that handlers see.
func (f *fleet) turnOn(name string) (turnOff func()) {
	path := filepath.Join(f.dir, name)
	require.NoError(f.T, os.WriteFile(path, nil, 0o600))
	return func() { assert.NoError(f.T, os.Remove(path)) }
}
