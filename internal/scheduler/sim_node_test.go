package scheduler_test

import (
	"slices"
	"strconv"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
)

// node is one process. It follows the package's contract as the engine does.
type node struct {
	world       *world
	name, build string
	skew        time.Duration

	frozenUntil, cutUntil, stalledUntil time.Duration
	draining, aborting, dead            bool

	lease string
	joins int
	guard failover.Guard
	// blocked means that a shard was stepped while the guard allowed no start.
	blocked bool
	// inspecting is the lease under which it is reading for a resize or a deletion, if it is.
	inspecting string

	view  *view
	alive func(lease string) bool
	// rules outlast their job, frozen. created tells one job from the next.
	rules   *jobstate.Parsed
	created int64

	shards [mostShards]runner
	line   []*runner // those that wait for a slot
}

func (w *world) boot() {
	w.booted++
	n := &node{world: w, name: "n" + strconv.Itoa(w.booted), build: w.build, skew: w.upTo(2*w.skew) - w.skew, view: &view{}}
	n.alive = func(lease string) bool { return n.view.registered(lease) }
	for i := range n.shards {
		n.shards[i] = runner{node: n, index: i}
	}
	w.nodes = append(w.nodes, n)
	n.join()
	w.after(w.upTo(time.Second), n, n.beat)
	n.watchGuard()
}

// id is the NodeID, which holds all that a tally must escape.
func (n *node) id() string { return n.name + " @1/2/3%" }

func (n *node) clock() time.Time { return origin.Add(n.world.now + n.skew) }

func (n *node) join() {
	w := n.world
	n.joins++
	n.lease = n.name + "." + strconv.Itoa(n.joins)
	w.logf("%s joins, with build %s and its clock %v off", n.lease, n.build, n.skew)
	w.etcd.grant(n.lease)
	n.guard = failover.Guard{}.Renewed(w.time(), w.ttl)
	n.sweep()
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
	w.after(0, n, func() {
		w.logf("%s drains", n.name)
		n.draining = true
		n.sweep()
		w.after(3*time.Second, n, func() { n.aborting = true; n.sweep() })
		w.after(6*time.Second, n, func() { n.exit("gives up draining") })
	})
}

// beat renews the lease, and does the node's other chores.
func (n *node) beat() {
	w, e := n.world, &n.world.etcd
	w.after(time.Second, n, n.beat)
	switch {
	case n.cutUntil > w.now:
	case !e.registered(n.lease):
		n.join()
	case n.draining && n.drained():
		e.revoke(n.lease)
		delete(e.expiries, n.lease)
		n.exit("stops cleanly")
	default:
		e.expiries[n.lease] = w.now + w.ttl
		if n.guard = n.guard.Renewed(w.time(), w.ttl); n.blocked {
			n.blocked = false
			n.sweep()
		}
		if e.leases[0] == n.lease {
			n.lead()
		}
	}
}

func (n *node) drained() bool {
	for i := range n.shards {
		if r := &n.shards[i]; !r.machine.Idle() || r.attempt != nil {
			return false
		}
	}
	return true
}

func (n *node) watchGuard() {
	left := n.guard.Left(n.world.time())
	if left <= 0 {
		n.sweep()
		left = time.Second
	}
	n.world.after(left, n, n.watchGuard)
}

func (n *node) see(v *view) {
	before := n.view
	if v.revision <= before.revision {
		return
	}
	if n.view = v; v.job != nil {
		n.rules, n.created = v.job.rules, v.job.created
	} else if n.rules != nil {
		n.rules = n.rules.Freeze(0)
	}
	for i := range n.shards {
		if v.left != before.left || v.released[i] != before.released[i] {
			n.shards[i].machine.Stale()
		}
	}
	n.sweep()
}

func (n *node) sweep() {
	for i := range n.shards {
		n.shards[i].step()
	}
}

// call runs apply in etcd, if the lease still stands then, and later reply on the
// node. A request may land after its sender has died. A lost reply is a late one,
// as the registry asks again until it knows.
func (n *node) call(latency time.Duration, apply, reply func()) {
	w, lease := n.world, n.lease
	leg := func() time.Duration {
		d := max(n.cutUntil-w.now, 0) + latency/2 + w.upTo(latency/8+2*time.Millisecond)
		if !w.calm && w.oneIn(50) {
			d += w.upTo(2 * w.ttl)
		}
		return d
	}
	w.after(leg(), nil, func() {
		if w.etcd.registered(lease) {
			apply()
			w.after(leg(), n, reply)
		}
	})
}

// lead does one round of the leader's work, from the node's own stale view.
func (n *node) lead() {
	w, e, v := n.world, &n.world.etcd, n.view
	ifUnchanged := func(edit func()) {
		n.call(0, func() {
			if e.jobRevision() == v.jobRevision() {
				edit()
			}
		}, func() {})
	}
	if v.job == nil {
		j := jobstate.NewRecord(rawSpec(w.spec), n.clock())
		j.Followed = w.followed
		ifUnchanged(func() { e.putJob(j) })
		return
	}
	if plan := n.plan(); plan != v.plan {
		n.call(0, func() { e.plan = plan; e.bump(); e.publish() }, func() {})
	}
	n.clearRequests()
	if !v.job.Resizing && !v.job.Deleting || n.inspecting == n.lease {
		return
	}
	n.inspecting = n.lease
	// The requests are read first. One that was served and cleared after the records
	// were read would hide that its shard has had an owner since.
	var requests scheduler.Requests
	var stored [mostShards]storedRecord
	n.call(0, func() { requests = e.requests }, func() {
		n.call(0, func() { stored = e.read(v.job.Generation) }, func() {
			n.inspecting = ""
			var records []scheduler.Record
			shards, awaited, held := v.job.rules.Spec.Shards, false, false
			for i := range shards {
				if stored[i].revision != 0 {
					records = append(records, stored[i].Record)
				}
				held = held || stored[i].HoldsResize(n.clock())
				awaited = awaited || requests.Await(v.job.Generation, i, shards, &stored[i].Record)
			}
			if !v.job.Deleting {
				if j, changed := v.job.ReviewResize(held, shards, n.clock()); changed {
					ifUnchanged(func() { e.putJob(j) })
					return
				} else if !j.ResizeUnderWay(shards) {
					w.totals.Postponed++
					return
				}
			}
			if !scheduler.Vacant(records, v.registered) {
				return
			}
			if v.job.Deleting {
				ifUnchanged(e.removeJob)
			} else if j, ready := scheduler.Resize(v.job.Record, records, shards, n.clock()); ready && !awaited {
				ifUnchanged(func() { e.putJob(j) })
			}
		})
	})
}

// plan is not sticky, since moves are what is being tested.
func (n *node) plan() (plan [mostShards]string) {
	willing := append(make([]string, 0, 8), n.view.leases...)
	for _, other := range n.world.nodes {
		if other.draining {
			willing = slices.DeleteFunc(willing, func(lease string) bool { return lease == other.lease })
		}
	}
	for i := 0; i < n.view.job.rules.Spec.Shards && len(willing) > 0; i++ {
		plan[i] = willing[(i+n.world.etcd.rotation)%len(willing)]
	}
	return plan
}

// admit hands free slots to the front of the line.
func (n *node) admit() {
	for len(n.line) > 0 {
		used := 0
		for i := range n.shards {
			if n.shards[i].slot {
				used++
			}
		}
		if used >= n.rules.Spec.MaxPerNode {
			return
		}
		next := n.line[0]
		n.line, next.slot = n.line[1:], true
		n.world.after(0, n, next.step)
	}
}
