package node

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/clock"
	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/store"
)

const (
	// maxClockSources is how many nodes, the oldest, store samples of their clocks. If all
	// did, traffic would grow with the square of the number of nodes.
	maxClockSources = 5
	// They store one when membership changes, their clock steps or a client asks, and
	// otherwise only this often, which is enough for drift.
	sampleInterval = time.Minute
	// The oldest does so more often, so that a client can tell the time without asking.
	firstSampleInterval = 15 * time.Second
)

// awaitClockAccepted reports false if ctx ends first. A clock is accepted if it agrees with a
// working node's. If no node works yet, the oldest node's is accepted and the others compare with that.
func (m *member) awaitClockAccepted(ctx context.Context, session *store.Session) bool {
	// By then an older node that is silent because it has died is gone.
	giveUp := time.Now().Add(m.config.LeaseTTL + time.Second)
	for {
		p := m.watcher.peers.Load()
		if p.alive(session.ID()) && (!p.hasOlder(session.ID()) || time.Now().After(giveUp)) {
			m.host.Clock.Accept()
		}
		now := m.host.Clock.Read()
		if !now.Newcomer {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-m.watcher.sampleWanted:
		case <-time.After(time.Second):
			if now.Trusted {
				_ = session.RequestTime(ctx) // The watch may have missed the samples.
			}
		}
	}
}

// storeClockSamples lets peers and clients compare their clocks with this one, while it is among the oldest.
func (m *member) storeClockSamples(ctx context.Context, session *store.Session) {
	for stored := false; ; {
		rank, wait := slices.Index(m.watcher.peers.Load().clockSources, session.ID()), sampleInterval
		var err error
		switch {
		case rank >= 0:
			if rank == 0 {
				wait = firstSampleInterval
			}
			now := m.host.Clock.Read()
			stored = true
			err = session.PutClockSample(ctx, store.ClockSample{Wall: now.Own, MaxAge: wait + m.config.LeaseTTL + time.Second, Distrusted: !now.Trusted})
		case stored:
			err = session.RemoveClockSample(ctx)
			stored = err != nil
		}
		if err != nil {
			wait = time.Second
		}
		select {
		case <-ctx.Done():
			return
		case <-m.watcher.sampleWanted:
		case <-time.After(wait):
		}
	}
}

// awaitClockVerdict keeps a joining node from declaring its jobs, so that no shard is moved
// to a node that is then refused. The nodes to compare with may be dead, so it does not wait long.
func (m *member) awaitClockVerdict(ctx context.Context) {
	timeout := time.After(time.Second)
	for m.host.Permit().Phase < host.Draining {
		if now := m.host.Clock.Read(); !now.Newcomer || !now.Trusted {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-timeout:
			return
		case <-m.watcher.changed:
		}
	}
}

func (w *watcher) reportClock(now clock.Reading) {
	var problem, warning error
	off := now.Own.Sub(now.Wall).Round(time.Second)
	switch peers, ahead := w.host.Clock.Skew(); {
	case !now.Trusted && peers == 0:
		problem = fmt.Errorf("it is %v off from the nodes that worked last, so this node takes no work; "+
			"correct the clock, or restart the node if it is right", off)
	case !now.Trusted:
		problem = fmt.Errorf("it is %v off from its peers, so this node takes no work; correct whichever clock is wrong", off)
	case ahead.Abs() > failover.SkewWarning:
		warning = fmt.Errorf("it is %v off from a peer's", ahead.Round(time.Second))
	}
	w.problems.Set("clock", problem)
	w.host.Warnings.Set("clock", warning)
}
