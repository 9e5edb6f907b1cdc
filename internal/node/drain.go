package node

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/job"
)

const (
	// maxGrace is the longest that cancelled handlers get to return. With the default
	// drain timeout, a stop then fits Kubernetes' default 30 seconds.
	maxGrace = 5 * time.Second
	// lastWritesTimeout is how long the last writes may go without progress. It outlasts an etcd election.
	lastWritesTimeout = 3 * time.Second
)

// drain hands every shard over: idle ones at once, busy ones as their runs end.
func (n *Node) drain() error {
	// The last quarter is for handlers that are not ignoring their cancellation, but wait for a checkpoint.
	grace := min(max(n.drainTimeout, time.Second), maxGrace)
	_ = n.awaitHandlers(host.Draining, n.drainTimeout) || n.awaitHandlers(host.Cancelling, grace*3/4) || n.awaitHandlers(host.Abandoning, grace/4)

	if n.awaitLastWrites() {
		n.member.handedOver.Store(true)
	} else {
		n.host.Log.Warn("etcd did not store the hand-over, so the shards move when the lease expires",
			zap.Int64("unfinished", n.host.Unfinished.Load()))
		n.host.Emit(job.Event{Kind: job.LeaseLost, At: time.Now()})
	}
	stuck := n.shards.RunningIDs()
	if len(stuck) == 0 {
		return nil
	}
	// The lease is left to expire, and the cluster must not be without a leader until then.
	if term := n.member.term.Load(); term != nil {
		ctx, cancel := context.WithTimeout(n.host.Values(), time.Second)
		defer cancel()
		_ = term.Resign(ctx)
	}
	return fmt.Errorf("rota: %d handlers ignored their cancellation, and keep their shards until the lease expires: %q",
		len(stuck), stuck[:min(len(stuck), 10)])
}

// awaitHandlers enters a phase, and reports whether all handlers returned in time.
func (n *Node) awaitHandlers(phase host.Phase, timeout time.Duration) bool {
	n.host.Enter(phase)
	n.watcher.changed.Raise()
	n.shards.StepAll()
	return n.await(timeout, func() bool { return n.host.Running.Load() == 0 })
}

// awaitLastWrites reports whether all shards and tasks were given back, but those of stuck handlers.
func (n *Node) awaitLastWrites() bool {
	for {
		left := n.host.Unfinished.Load()
		if left <= n.host.Running.Load() {
			return true
		}
		if !n.host.Permit().Connected() || !n.await(lastWritesTimeout, func() bool { return n.host.Unfinished.Load() < left }) {
			return false
		}
	}
}

// await reports whether done came true in time.
func (n *Node) await(timeout time.Duration, done func() bool) bool {
	expired := time.After(timeout)
	for !done() {
		select {
		case <-n.host.Progress:
		case <-expired:
			return done()
		}
	}
	return true
}
