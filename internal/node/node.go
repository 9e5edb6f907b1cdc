// Package node is the life of one node: it joins, keeps its registration and declarations
// true, follows etcd's watch, campaigns for leader, and drains.
//
// It tells shards and queues what they may do by publishing a [host.Permit], and knows
// nothing of what runs on them. Its parts are:
//
//   - the catalog, of what the node's code declares;
//   - the watcher, which passes on news from etcd and from the clock;
//   - the member, which holds the node's session and all that is done under it.
package node

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/rota/rota/internal/clock"
	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/health"
	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/queue"
	"github.com/rota/rota/internal/relay"
	"github.com/rota/rota/internal/shard"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
	"github.com/rota/rota/sharding"
)

// Config is rota.Config, checked and with its defaults filled in.
type Config struct {
	Namespace              string
	Node                   store.NodeInfo
	LeaseTTL, DrainTimeout time.Duration
	Logger                 *zap.Logger
	Now                    func() time.Time
	OnEvent                func(job.Event)
	Strategies             map[string]sharding.Strategy
	Compact                bool
	Quota                  int64
}

// Node runs once.
type Node struct {
	host    *host.Host
	system  *host.System
	catalog *catalog
	shards  *shard.Set
	queues  *queue.Set
	watcher *watcher
	member  *member

	drainTimeout time.Duration
	// problems stop the node from working, while the host's warnings do not.
	problems *health.List
	// The user's logger and hook may block, so they are called on goroutines of their own.
	logs   *relay.Relay[func()]
	events *relay.Relay[job.Event]
}

// New returns a node that has not yet touched etcd.
func New(client *clientv3.Client, config Config) *Node {
	log, logs := relay.Logger(config.Logger)
	n := &Node{
		system: &host.System{}, catalog: newCatalog(), drainTimeout: config.DrainTimeout,
		problems: health.NewList(log), logs: logs, events: relay.New(1<<16, safeHook(config.OnEvent, log)),
	}
	n.host = host.New(host.Config{
		Namespace: config.Namespace, Name: config.Node.Name, Build: config.Node.Build,
		Runtime: n.system, Clock: clock.New(config.Now, config.LeaseTTL), Log: log, Warnings: health.NewList(log),
	})
	if config.OnEvent != nil {
		n.host.OnEvent = n.events.Send
	}
	st := store.NewStore(client, config.Namespace, func(activity string, err error) {
		if err != nil {
			err = fmt.Errorf("still trying: %w", err)
		}
		n.problems.Set(activity, err)
	})
	n.queues = queue.NewSet(n.host, queue.Config{
		Admit: func(ctx context.Context, work store.Work) (func(), error) {
			work.Quota, work.Accepted = config.Quota, true
			return st.Admit(ctx, work)
		},
		Followed: func(name string) bool { return n.shards.Followed(name) },
	})
	n.shards = shard.NewSet(n.host, shard.Config{
		Declared: n.catalog.declaration, Labels: config.Node.Labels, Queues: n.queues,
		Flows: &flows{n.host, st}, BroadcastStarts: st.BroadcastStarts,
	})
	n.watcher = newWatcher(n.host, st.Cluster(), n.shards, n.problems, config.LeaseTTL)
	n.member = &member{
		config: config, host: n.host, store: st, catalog: n.catalog, shards: n.shards, watcher: n.watcher, problems: n.problems,
		checkCatalog: n.checkCatalog, report: n.report, clockChecked: make(chan struct{}),
	}
	return n
}

// Run works until ctx ends, then drains.
func (n *Node) Run(ctx context.Context) error {
	n.watcher.showLife()
	if !n.host.Start(ctx) {
		return errkind.Invalidf("rota: Run was called twice; make a new Node")
	}
	defer n.logs.Flush(time.Second)
	defer n.events.Flush(time.Second)
	defer n.host.Enter(host.Stopped)
	n.system.Open()
	defer n.system.Close()

	// This outlasts ctx, since the drain needs the watch and the lease.
	background, stop := context.WithCancel(n.host.Values())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	wg.Go(func() { n.watcher.run(background) })
	wg.Go(func() { n.startBroadcasts(background) })
	refused := make(chan error, 1)
	wg.Go(func() { refused <- n.member.keepRegistered(ctx, background) })

	var err error
	select {
	case <-ctx.Done():
	case err = <-refused:
	}
	return errors.Join(err, n.drain())
}

// startBroadcasts waits a little, so that broadcasts know of a pause or an override before they run.
func (n *Node) startBroadcasts(ctx context.Context) {
	select {
	case <-ctx.Done():
		return
	case <-n.member.clockChecked:
	case <-time.After(2 * time.Second):
	}
	n.host.Publish(func(p *host.Permit) { p.BroadcastsReady = true })
	n.shards.Refresh(n.catalog.names(jobstate.Broadcast)...)
}

// stored returns a job as the watch last showed it. One that is absent or corrupt is zero.
func (n *Node) stored(name string) *jobstate.Job {
	var stored jobstate.Job
	if entry := n.shards.Stored(name); entry.Exists() {
		stored, _ = jobstate.Decode(entry.Value, entry.Revision)
	}
	return &stored
}

func safeHook(hook func(job.Event), log *zap.Logger) func(job.Event) {
	return func(event job.Event) {
		defer func() {
			if p := recover(); p != nil {
				log.Error("the event hook panicked", zap.Any("panic", p), zap.Stack("stack"))
			}
		}()
		hook(event)
	}
}
