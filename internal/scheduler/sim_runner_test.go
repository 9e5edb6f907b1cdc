package scheduler_test

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

// runner carries out the actions of one failover.Shard.
type runner struct {
	node    *node
	index   int
	machine scheduler.Shard
	life    life
	attempt *attempt
	slot    bool
	// wake is when the timer fires, in true time.
	wake time.Duration
}

type life struct {
	lease               string
	created, generation int64
}

// attempt is one call of the handler.
type attempt struct {
	job.Run
	failover.Ending
	node *node
	// index is the shard that makes it, which under a former layout is not its Shard.
	index   int
	life    life
	account *account
	started time.Duration
	// began and ended are by its node's clock.
	began, ended time.Time
	stubborn     bool // it ignores cancellation
	streams      bool // it ends only when asked to yield, or cancelled
	returned     bool
	// saved is its last checkpoint that was acknowledged.
	saved string
}

var errHandler = errors.New("the handler failed")

func (r *runner) step() {
	n, w := r.node, r.node.world
	if n.rules == nil {
		return
	}
	if now := (life{n.lease, n.created, n.rules.Generation}); now != r.life {
		r.machine, r.life = scheduler.NewShard(r.index), now
		r.cancel(job.ErrLeaseLost)
	}
	wanted := n.view.plan[r.index] == n.lease && n.view.job != nil && r.index < n.rules.Spec.Shards && !n.draining
	if !wanted && r.machine.Idle() && r.attempt == nil && !r.slot && len(n.line) == 0 {
		r.machine = scheduler.NewShard(r.index)
		return
	}
	open := n.guard.AllowsStart(w.time())
	n.blocked = n.blocked || !open
	env := scheduler.Env{
		Self: n.lease, Node: n.id(), Build: n.build, Now: n.clock(), Alive: n.alive,
		Job: n.rules, Command: n.view.orders[r.index], Requests: n.view.requests,
		Wanted: wanted, MayStart: open && r.attempt == nil, Slot: r.slot || n.rules.Spec.MaxPerNode == 0,
	}
	action := r.machine.Step(&env)
	if r.machine.Owned() {
		w.ledger.checkRecord(r.machine.Record())
	}
	switch action.Kind {
	case scheduler.Read:
		r.read()
	case scheduler.Store:
		r.store(action.Write)
	case scheduler.Start:
		r.start(action.Run)
	case scheduler.AwaitSlot:
		if !slices.Contains(n.line, r) {
			n.line = append(n.line, r)
			n.admit()
		}
	}
	if action.Kind != scheduler.AwaitSlot && !r.machine.WantsSlot() && r.attempt == nil {
		r.giveSlot()
	}
	if r.attempt != nil {
		r.steer(&action)
	}
	if wake := w.now + action.Wake.Sub(env.Now); !action.Wake.IsZero() && wake != r.wake {
		r.wake = wake
		w.after(wake-w.now, n, func() {
			if r.wake == wake {
				r.wake = 0
				r.step()
			}
		})
	} else if action.Wake.IsZero() {
		r.wake = 0
	}
}

func (r *runner) giveSlot() {
	r.slot, r.node.line = false, slices.DeleteFunc(r.node.line, func(other *runner) bool { return other == r })
	r.node.admit()
}

func (r *runner) read() {
	life := r.life
	var stored storedRecord
	r.node.call(0, func() { stored = r.node.world.etcd.read(life.generation)[r.index] }, func() {
		if r.life == life {
			r.machine.Loaded(stored.Record, stored.revision)
			r.step()
		}
	})
}

func (r *runner) store(write *scheduler.Write) {
	w, life, during := r.node.world, r.life, r.attempt
	var revision int64
	var why scheduler.Refusal
	r.node.call(w.latency, func() {
		if revision, why = w.etcd.store(life.lease, r.index, write); revision == 0 {
			w.totals.Refused++
		}
		if w.tracing {
			w.logf("%s shard %d writes %s: revision %d", life.lease, r.index, mustJSON(write.Record), revision)
		}
	}, func() {
		switch {
		case r.life != life:
		case revision == 0:
			r.machine.Refused(why)
		default:
			if r.machine.Stored(revision); during != nil && during.life == life {
				during.saved = string(write.Record.Checkpoint)
			}
		}
		r.step()
	})
}

func (r *runner) start(run job.Run) {
	n, w := r.node, r.node.world
	if w.tracing {
		w.logf("%s STARTS %s since %s, attempt %d, recovered %v, token %d",
			n.lease, run.ID, run.Since.Format("15:04:05.000"), run.Attempt, run.Recovered, run.Token)
	}
	a := &attempt{Run: run, node: n, index: r.index, life: r.life, started: w.now, began: n.clock(), saved: run.Checkpoint}
	w.ledger.started(a, n.rules)
	r.attempt = a
	// A stream goes on after the faults, for as long as it holds a resize up.
	a.streams = w.streams && r.index == 0 && w.etcd.job != nil && w.etcd.job.Resizing
	if a.streams {
		r.stream(a)
		return
	}
	if w.calm {
		w.after(10*time.Millisecond, n, func() { r.finish(a, nil) })
		return
	}
	if w.poison && r.index == 0 {
		a.account.killed(a)
		n.exit("is killed by its handler")
		return
	}
	took := w.upTo(pick(w, time.Millisecond, 50*time.Millisecond, 50*time.Millisecond, 2*time.Second, 12*time.Second))
	err := pick(w, nil, nil, nil, nil, nil, errHandler, errHandler, job.Permanent(errHandler))
	a.stubborn = w.oneIn(6)
	w.after(took, n, func() { r.finish(a, err) })
	if w.oneIn(3) {
		w.after(w.upTo(took), n, func() {
			if r.attempt == a && a.life == r.life {
				// Its text sorts by time, so that the ledger can tell an older one.
				r.machine.Checkpoint(strconv.FormatInt(w.time().UnixMilli(), 10))
				r.step()
			}
		})
	}
	if w.oneIn(8) {
		w.after(w.upTo(took), n, func() {
			if r.attempt == a && a.life == r.life {
				r.machine.FansOut(pick(w, "q1", "q2"))
				r.step()
			}
		})
	}
	if timeout := n.rules.Spec.Timeout; timeout > 0 && timeout < took {
		w.after(timeout, n, func() {
			if r.attempt == a {
				r.cancel(job.ErrTimeout)
			}
		})
	}
}

func (r *runner) stream(a *attempt) {
	w := r.node.world
	w.after(time.Second, r.node, func() {
		if j := w.etcd.job; j == nil || !j.ResizeUnderWay(j.rules.Spec.Shards) || w.spec.Timeout > 0 {
			r.finish(a, nil)
		} else if !a.returned {
			r.stream(a)
		}
	})
}

func (r *runner) steer(action *scheduler.Action) {
	n, w, a, cause := r.node, r.node.world, r.attempt, action.Cancel
	if !n.guard.Holds(w.time()) {
		cause = job.ErrLeaseLost
	} else if n.aborting {
		cause = job.ErrShutdown
	}
	if cause != nil && r.cancel(cause) {
		action.Wake = r.machine.Cancelled(n.clock())
	}
	if action.Yield && !a.AskedToYield {
		a.AskedToYield = true
		if a.streams || w.oneIn(3) {
			w.after(w.upTo(100*time.Millisecond), n, func() { r.finish(a, job.ErrYield) })
		}
	}
}

// cancel reports whether there was a context still to cancel.
func (r *runner) cancel(cause error) bool {
	w, a := r.node.world, r.attempt
	if a == nil || a.Ending.Cause != nil {
		return false
	}
	w.logf("%s cancels %s: %v", r.node.name, a.ID, cause)
	if a.Ending.Cause = cause; !a.stubborn {
		w.after(w.upTo(200*time.Millisecond), r.node, func() { r.finish(a, cause) })
	}
	return true
}

func (r *runner) finish(a *attempt, err error) {
	n := r.node
	if a.returned {
		return
	}
	if n.world.tracing {
		n.world.logf("%s ENDS %s: %v", n.name, a.ID, err)
	}
	if a.ended = n.clock(); n.world.oneIn(2) {
		a.Result = new(failover.Bytes(a.ID))
	}
	if a.returned, a.Err, r.attempt = true, err, nil; a.life == r.life {
		r.machine.Ended(n.rules, n.clock(), a.Ending)
	}
	r.giveSlot()
	r.step()
}
