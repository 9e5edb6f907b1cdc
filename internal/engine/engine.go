// Package engine is the running node: it keeps a session, follows the plan, and
// carries out what each failover.Shard decides.
//
// An idle shard is a struct and a timer on the node's wheel. Any goroutine with
// news for it takes its lock and steps it, so a fire passes through no queue.
//
// Locks are taken in the order Engine.mu, shard.mu, then slots.mu or tasks.mu, then
// isolation.mu. None is held during I/O or a call to a user's handler, hook or logger.
package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/rota/rota/internal/clock"
	"github.com/rota/rota/internal/health"
	"github.com/rota/rota/internal/relay"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
	"github.com/rota/rota/sharding"
	"github.com/rota/rota/wheel"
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

// Engine is one node. It runs once.
type Engine struct {
	config  Config
	store   *store.Store
	cluster *store.Cache
	clock   *clock.Clock
	catalog catalog
	graph   graph
	// admission keeps fan-outs and growing tasks from filling etcd.
	admission store.Admission
	// compactions counts those that the node has made as leader, and earlyCompactions a part of them.
	compactions, earlyCompactions atomic.Int64

	log    *zap.Logger
	logs   *relay.Relay[func()]
	events *relay.Relay[job.Event]
	// problems stop the node from working; warnings do not.
	problems, warnings *health.Board

	// wheel, values and stop are set by Run before any shard exists. values is Run's
	// context without its cancellation, and stop is that cancellation.
	wheel  *wheel.Wheel
	values context.Context
	stop   <-chan struct{}
	stage  atomic.Int32

	// session is nil between leases.
	session atomic.Pointer[store.Session]
	// standby is the node's session while it waits for a migration, and onStandby is set
	// for all of that wait.
	standby   atomic.Pointer[store.Session]
	onStandby atomic.Bool
	peers     atomic.Pointer[peers]
	leader    atomic.Pointer[leaderKey]
	// term is nil unless this node leads.
	term atomic.Pointer[store.Term]
	// lapsed means that the present loss of the lease has been told of.
	lapsed atomic.Bool
	// benched means that an operator has drained the node.
	benched atomic.Bool
	// broadcasting is set once broadcasts may start.
	broadcasting atomic.Bool
	// shouldRevoke is set by a drain that reached etcd.
	shouldRevoke atomic.Bool

	// mu guards jobs and their unexported state. It is held for one job at a time,
	// so that cancelling runs never waits for a large update.
	mu   sync.Mutex
	jobs map[string]*jobState

	backlog   backlog
	tasks     tasks
	isolation isolation

	// unsettled counts shards and tasks in hand, and running their handlers.
	unsettled, owned, running atomic.Int64
	// blocked means that a shard found the guard shut, and must be stepped when it opens.
	blocked atomic.Bool
	// beat is when the coordinator last showed life.
	beat atomic.Pointer[time.Time]

	// live is closed once the watch delivers without delay.
	live chan struct{}
	// clockChecked is closed once the node has joined, and compared its clock if it could.
	clockChecked chan struct{}
	// These wake the membership loop, the pulse loop, the answer to a ping and a waiting drain.
	chores, pulse, pinged, progress signal
}

// The stages of an engine's life, in order.
const (
	created int32 = iota
	serving
	draining
	aborting   // The drain timeout has passed.
	abandoning // Checkpoints no longer wait for etcd.
	stopped
)

// New returns an engine that has not yet touched etcd.
func New(client *clientv3.Client, config Config) *Engine {
	e := &Engine{
		config: config, clock: clock.New(config.Now, config.LeaseTTL), jobs: map[string]*jobState{},
		live: make(chan struct{}), clockChecked: make(chan struct{}),
		chores: newSignal(), pulse: newSignal(), pinged: newSignal(), progress: newSignal(),
	}
	e.log, e.logs = relay.Logger(config.Logger)
	e.problems, e.warnings = health.NewBoard(e.log), health.NewBoard(e.log)
	e.events = relay.New(1<<16, e.callHook)
	e.store = store.NewStore(client, config.Namespace, func(activity string, err error) {
		if err != nil {
			err = fmt.Errorf("still trying: %w", err)
		}
		e.problems.Set(activity, err)
	})
	e.tasks.flights, e.tasks.open = map[store.TaskID]*flight{}, map[store.ShardID]*partition{}
	e.backlog.filled = newSignal()
	e.isolation.clock, e.isolation.changed = e.clock, newSignal()
	e.cluster = e.store.Cluster()
	nobody, _ := new(peers).with(nil)
	e.peers.Store(nobody)
	e.setLeader(store.Entry{})
	return e
}

// Run works until ctx ends, then drains.
func (e *Engine) Run(ctx context.Context) error {
	e.beat.Store(new(time.Now()))
	if !e.stage.CompareAndSwap(created, serving) {
		return errors.New("rota: Run was called twice; make a new Node")
	}
	defer e.logs.Flush(time.Second)
	defer e.events.Flush(time.Second)
	defer e.stage.Store(stopped)
	e.values, e.stop = context.WithoutCancel(ctx), ctx.Done()
	e.wheel = wheel.New()
	defer e.wheel.Close()

	background, stop := context.WithCancel(e.values)
	var wg sync.WaitGroup
	defer e.tasks.wg.Wait()
	defer wg.Wait()
	defer stop()
	feed := e.cluster.Subscribe()
	wg.Go(func() { e.cluster.Run(background) })
	wg.Go(func() { e.backlog.run(background) })
	wg.Go(func() { e.isolation.run(background, e.warnings.Set) })
	wg.Go(func() { e.startBroadcasts(background) })
	wg.Go(func() { e.coordinate(background, feed) })

	refused := make(chan error, 1)
	wg.Go(func() { refused <- e.belong(ctx, background) })
	var err error
	select {
	case <-ctx.Done():
	case err = <-refused:
	}
	return errors.Join(err, e.drain())
}

// signal wakes one goroutine; raises that it has not seen yet merge.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func (e *Engine) emit(event job.Event) {
	if e.config.OnEvent != nil {
		e.events.Send(event)
	}
}

func (e *Engine) callHook(event job.Event) {
	defer func() {
		if p := recover(); p != nil {
			e.log.Error("the event hook panicked", zap.Any("panic", p), zap.Stack("stack"))
		}
	}()
	e.config.OnEvent(event)
}
