package simulation

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/job"
)

var errHandler = errors.New("the handler failed")

// attempt is one call of a handler, for the job or for a task.
type attempt struct {
	job.Run
	ctx   context.Context
	node  *node
	lease string
	// index is the shard that makes it, which under a former layout is not its Shard.
	index   int
	account *account
	started time.Duration
	// began and ended are by its node's clock.
	began, ended time.Time

	stubborn bool // it ignores cancellation
	streams  bool // it ends only when asked to yield, or cancelled

	// cause is why its context was cancelled before it returned, and asked whether it was asked to yield.
	cause error
	asked bool
	// returns makes the handler return.
	returns  chan error
	returned bool
	err      error
	result   *failover.Bytes
	// saved is its last checkpoint that was acknowledged.
	saved string
}

func (n *node) newAttempt(ctx context.Context, run job.Run) *attempt {
	w := n.world
	if w.tracing {
		w.logf("%s STARTS %s since %s, attempt %d, recovered %v, token %d",
			n.session.lease, run.ID, run.Since.Format("15:04:05.000"), run.Attempt, run.Recovered, run.Token)
	}
	return &attempt{
		Run: run, ctx: ctx, node: n, lease: n.session.lease, started: w.now, began: n.clock(),
		saved: run.Checkpoint, returns: make(chan error, 1),
	}
}

func (n *node) handleRun(ctx context.Context, run job.Run) error {
	w, a := n.world, n.newAttempt(ctx, run)
	a.index = run.Shard % n.parsed.Spec.Shards
	w.checker.started(a, n.parsed)
	// A stream goes on after the faults, for as long as it holds a resize up.
	a.streams = w.streams && a.index == 0 && w.etcd.job != nil && w.etcd.job.Resizing
	switch {
	case a.streams:
		a.stream()
	case w.poison && a.index == 0 && !w.calm:
		a.account.killed(a)
		n.exit("is killed by its handler")
	default:
		took := a.work(n.parsed.Spec.Timeout, &w.totals.Checkpoints)
		if w.oneIn(8) {
			queue := pick(w, "q1", "q2")
			a.during(took, func() { _ = job.FanOut(ctx, queue) })
		}
	}
	return a.wait()
}

// work plans how long the handler takes, what it does meanwhile, and what it returns.
func (a *attempt) work(timeout time.Duration, checkpoints *int) (took time.Duration) {
	n, w := a.node, a.node.world
	if w.calm || w.wide && !w.oneIn(40) {
		w.after(time.Millisecond, n, func() { a.finish(nil) })
		return 0
	}
	took = w.upTo(pick(w, time.Millisecond, 50*time.Millisecond, 50*time.Millisecond, 2*time.Second, 12*time.Second))
	err := pick(w, nil, nil, nil, nil, nil, errHandler, errHandler, job.Permanent(errHandler))
	a.stubborn = w.oneIn(6)
	w.after(took, n, func() { a.finish(err) })
	if timeout > 0 {
		w.after(timeout, n, func() {}) // So that watchHandlers sees it.
	}
	if w.oneIn(3) {
		a.during(took, func() {
			// Its text sorts by time, so that the checker can tell an older one.
			value := strconv.FormatInt(w.time().UnixMilli(), 10)
			if job.SaveCheckpoint(a.ctx, value) == nil {
				w.mu.Lock()
				defer w.mu.Unlock()
				a.saved = value
				*checkpoints++
			}
		})
	}
	return took
}

// during calls f on a goroutine of the handler's, at some time while it runs.
func (a *attempt) during(took time.Duration, f func()) {
	a.node.world.after(a.node.world.upTo(took), a.node, func() {
		if !a.returned {
			go f()
		}
	})
}

func (a *attempt) stream() {
	w := a.node.world
	w.after(time.Second, a.node, func() {
		if j := w.etcd.job; j == nil || !j.parsed.ResizeInProgress() || w.spec.Timeout > 0 {
			a.finish(nil)
		} else if !a.returned {
			a.stream()
		}
	})
}

func (a *attempt) wait() error {
	for _, other := range a.node.running {
		if own, others := a.suspicion(), other.suspicion(); own.Suspect() && others.Suspect() && (own.Alone || others.Alone) {
			a.node.world.failf("P8: %s starts beside %s, and one is stored as the only suspect", a.ID, other.ID)
		}
	}
	a.node.running = append(a.node.running, a)
	return receive(a.node.world, a.returns)
}

// suspicion returns what etcd holds for the attempt, or zero if its lease or its shard is gone.
func (a *attempt) suspicion() failover.Suspicion {
	w := a.node.world
	if !w.etcd.registered(a.lease) {
		return failover.Suspicion{}
	}
	if a.TaskID != "" {
		return w.tasks[a.TaskID].stored(&w.etcd).Task.Suspicion
	}
	return w.etcd.records[a.index].Suspicion
}

// finish must be the last thing that its event does, since it wakes the handler.
func (a *attempt) finish(err error) {
	n, w := a.node, a.node.world
	if a.returned {
		return
	}
	if w.tracing {
		w.logf("%s ENDS %s: %v", n.name, a.ID, err)
	}
	if w.oneIn(2) && job.SetResult(a.ctx, a.ID) == nil {
		a.result = new(failover.Bytes(a.ID))
	}
	a.returned, a.err, a.ended, a.cause = true, err, n.clock(), context.Cause(a.ctx)
	n.running = slices.DeleteFunc(n.running, func(other *attempt) bool { return other == a })
	a.returns <- err
}

// watchHandlers lets the node's handlers notice a cancellation, or a request to yield.
func (n *node) watchHandlers() {
	w := n.world
	for _, a := range n.running {
		if a.cause == nil && a.ctx.Err() != nil {
			a.cause = context.Cause(a.ctx)
			w.logf("%s cancels %s: %v", n.name, a.ID, a.cause)
			if !a.stubborn {
				w.after(w.upTo(200*time.Millisecond), n, func() { a.finish(a.cause) })
			}
		}
		if !a.asked && closed(job.Yielding(a.ctx)) {
			a.asked = true
			if a.streams || w.oneIn(3) {
				w.after(w.upTo(100*time.Millisecond), n, func() { a.finish(job.ErrYield) })
			}
		}
	}
}

// overlapping returns an attempt that must not be running when a starts, or nil. One on
// another node may be, if it has been cancelled or its node is frozen.
func (w *world) overlapping(a *attempt) *attempt {
	for _, n := range w.nodes {
		for _, other := range n.running {
			same := other.TaskID == a.TaskID && other.index == a.index
			if same && (n == a.node || other.ctx.Err() == nil && n.frozenUntil < w.now) {
				return other
			}
		}
	}
	return nil
}

// mayBeRepeated reports whether something happened that allows the same attempt to be made again.
func (a *attempt) mayBeRepeated() bool {
	e := &a.node.world.etcd
	_, unrevoked := e.expiries[a.lease]
	interrupted := a.err != nil && (errors.Is(a.cause, job.ErrLeaseLost) || errors.Is(a.cause, job.ErrShutdown))
	return unrevoked && !e.registered(a.lease) || interrupted || errors.Is(a.err, job.ErrYield)
}
