package simulation

import (
	"context"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/rota/rota/internal/clock"
	"github.com/rota/rota/internal/health"
	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/leader/reconcile"
	"github.com/rota/rota/internal/queue"
	"github.com/rota/rota/internal/shard"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
	"github.com/rota/rota/sharding"
	"github.com/rota/rota/wheel"
)

const namespace = "sim"

// node is one process. It gives real shards and queues what package node does, and is their host.Runtime.
type node struct {
	world       *world
	name, build string
	skew        time.Duration

	frozenUntil, cutUntil, stalledUntil time.Duration
	dead                                bool

	host    *host.Host
	shards  *shard.Set
	session *session
	joins   int
	// timers holds a number for each timer that is set, which its event must match.
	timers    map[*wheel.Timer]int
	lastTimer int
	// running holds the handlers that have not returned, in the order of their starts.
	running []*attempt

	// seen is how much of etcd's log the watch has delivered. The rest follows from that.
	seen      int
	leases    map[string]bool
	parsed    *jobstate.Parsed
	snapshot  reconcile.Snapshot
	followers []follower
	// inspecting is the session under which it is reading for a resize or a deletion, if it is.
	inspecting *session
}

func (w *world) boot() {
	w.booted++
	n := &node{
		world: w, name: "n" + strconv.Itoa(w.booted), build: w.build, skew: w.upTo(2*w.skew) - w.skew,
		timers: map[*wheel.Timer]int{}, leases: map[string]bool{},
		snapshot: reconcile.Snapshot{
			Jobs: map[string]*reconcile.Job{}, Plans: sharding.Plan{}, Room: math.MaxInt64,
			Strategies: map[string]sharding.Strategy{rotating: sharding.StrategyFunc(w.rotate)},
		},
	}
	n.host = host.New(host.Config{
		Namespace: namespace, Name: n.id(), Build: n.build, Runtime: n,
		Clock: clock.New(n.clock, w.ttl), Log: zap.NewNop(), Warnings: health.NewList(zap.NewNop()),
	})
	n.host.Start(context.Background())
	queues := queue.NewSet(n.host, queue.Config{Admit: func(context.Context, store.Work) (func(), error) { return func() {}, nil }})
	n.shards = shard.NewSet(n.host, shard.Config{Declared: n.declared, Queues: queues, Flows: flows{}})
	w.nodes = append(w.nodes, n)
	n.see(len(w.etcd.log))
	n.join()
	w.after(w.upTo(time.Second), n, n.tick)
	n.watchGuard()
}

func (n *node) declared(name string) shard.Declaration {
	switch name {
	case jobName:
		return shard.Declaration{Handler: n.handleRun}
	case queueName:
		return shard.Declaration{Kind: jobstate.Queue, Handler: n.handleTask, Partitions: partitions, Workers: n.world.queue.MaxPerNode}
	default:
		return shard.Declaration{}
	}
}

// id is the NodeID. It has each character that recent successes must escape.
func (n *node) id() string { return n.name + " @1/2/3%" }

func (n *node) clock() time.Time { return n.world.time().Add(n.skew) }

func (n *node) join() {
	w := n.world
	n.joins++
	if old := n.session; old != nil {
		old.end()
	}
	n.session = newSession(n, n.name+"."+strconv.Itoa(n.joins))
	w.logf("%s joins, with build %s and its clock %v off", n.session.lease, n.build, n.skew)
	w.etcd.grant(n.session.lease)
	w.etcd.declare(n.session.lease, w.page())
	n.host.Publish(func(p *host.Permit) { p.Session = n.session })
	n.shards.Refresh(n.shards.Jobs()...)
	n.shards.StepAll()
}

// exit ends the process, and has another take its place.
func (n *node) exit(how string) {
	w := n.world
	w.logf("%s %s", n.name, how)
	n.dead = true
	w.nodes = slices.DeleteFunc(slices.Clone(w.nodes), func(other *node) bool { return other == n })
	w.after(w.upTo(3*time.Second), nil, w.boot)
}

func (n *node) drain() {
	w := n.world
	enter := func(phase host.Phase) {
		n.host.Enter(phase)
		n.shards.StepAll()
	}
	w.after(0, n, func() {
		w.logf("%s drains", n.name)
		enter(host.Draining)
		lease := n.session.lease
		n.session.call(0, func() { w.etcd.announce(lease, true) }, func() {})
		w.after(3*time.Second, n, func() { enter(host.Cancelling) })
		w.after(5*time.Second, n, func() { enter(host.Abandoning) })
		w.after(6*time.Second, n, func() { n.exit("gives up draining") })
	})
}

// tick renews the lease, and leads if this is the oldest node.
func (n *node) tick() {
	w, e, s := n.world, &n.world.etcd, n.session
	w.after(time.Second, n, n.tick)
	draining := n.host.Permit().Phase >= host.Draining
	switch {
	case n.cutUntil > w.now:
	case !e.registered(s.lease):
		if !draining {
			n.join()
		}
	case draining && n.host.Unfinished.Load() == 0:
		e.revoke(s.lease)
		delete(e.expiries, s.lease)
		n.exit("stops cleanly")
	default:
		e.expiries[s.lease] = w.now + w.ttl
		s.guard = s.guard.Renewed(time.Now(), w.ttl)
		n.shards.Unblock()
		if e.leases[0] == s.lease {
			n.lead()
		}
	}
}

func (n *node) watchGuard() {
	left := n.session.guard.Left(time.Now())
	if left <= 0 {
		n.shards.StepAll()
		left = time.Second
	}
	n.world.after(left, n, n.watchGuard)
}

// see delivers etcd's log up to a position, as one update.
func (n *node) see(upTo int) {
	var u store.Update
	known := len(n.leases)
	for ; n.seen < upTo; n.seen++ {
		n.world.etcd.log[n.seen](n, &u)
	}
	nodeLeft := len(u.Nodes) > 0
	if nodeLeft || len(n.leases) != known {
		leases := maps.Clone(n.leases)
		n.host.Publish(func(p *host.Permit) { p.Alive = func(lease string) bool { return leases[lease] } })
	}
	n.shards.Apply(u, nodeLeft)
}

func (n *node) SetTimer(timer *wheel.Timer, deadline time.Time, f func()) {
	if n.world.ended() {
		return
	}
	delete(n.timers, timer)
	if deadline.IsZero() {
		return
	}
	n.lastTimer++
	number := n.lastTimer
	n.timers[timer] = number
	n.world.after(time.Until(deadline), n, func() {
		if n.timers[timer] == number {
			delete(n.timers, timer)
			go f()
		}
	})
}

func (n *node) Go(f func()) {
	if w := n.world; !w.ended() {
		w.after(pick(w, 0, 0, 0, time.Millisecond), n, func() { go f() })
	}
}

// GoHandler lets nothing come before the handler. A freeze at that point would break P1, as
// the promise says: only Run.Token protects against it.
func (n *node) GoHandler(f func()) {
	if w := n.world; !w.ended() {
		w.next(n, func() { go f() })
	}
}

func (n *node) Sleep(ctx context.Context, d time.Duration) bool {
	woken := make(chan struct{})
	n.world.after(d, n, func() { close(woken) })
	receive(n.world, woken)
	return ctx.Err() == nil
}

func (n *node) Random() float64 { return n.world.rand.Float64() }

// flows does only the part of a fan-out that is the shard's.
type flows struct{ shard.Flows }

func (flows) FanOut(_ context.Context, _ job.Run, _ string, _ []job.Task, begin func() (shard.Parent, error)) error {
	_, err := begin()
	return err
}
