package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/clock"
	"github.com/rota/rota/internal/store"
)

const (
	// witnesses is how many nodes, the oldest, show their clocks. With all of them
	// doing so, traffic would grow with the square of the fleet.
	witnesses = 5
	// Witnesses speak when membership changes, their clock steps or a client asks, and
	// otherwise only this often, which is enough for drift.
	pulseEvery = time.Minute
	// The oldest speaks more often, so that an observer can tell the time without asking.
	firstPulseEvery = 15 * time.Second
)

// checkClock waits until the node's clock has been accepted, and reports false if ctx ends
// first. A working node's clock settles that. Without one the oldest node's is accepted,
// so of nodes that start together only one has nothing to agree with.
func (e *Engine) checkClock(ctx context.Context, session *store.Session) bool {
	// By then an older node that is silent because it has died is gone.
	giveUp := time.Now().Add(e.config.LeaseTTL + time.Second)
	for {
		p := e.peers.Load()
		if p.alive(session.ID()) && (!p.hasOlder(session.ID()) || time.Now().After(giveUp)) {
			e.clock.Accept()
		}
		now := e.clock.Read()
		if !now.Newcomer {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-e.pulse:
		case <-time.After(time.Second):
			if now.Trusted {
				_ = session.RequestTime(ctx) // The watch may have missed the pulses.
			}
		}
	}
}

// showClock lets peers and clients compare their clocks with this one, if it is a witness.
func (e *Engine) showClock(ctx context.Context, session *store.Session) {
	for shown := false; ; {
		rank, wait := slices.Index(e.peers.Load().witnesses, session.ID()), pulseEvery
		var err error
		switch {
		case rank >= 0:
			if rank == 0 {
				wait = firstPulseEvery
			}
			now := e.clock.Read()
			shown = true
			err = session.Pulse(ctx, store.Pulse{Wall: now.Own, MaxAge: wait + e.config.LeaseTTL + time.Second, Distrusted: !now.Trusted})
		case shown:
			err = session.RemovePulse(ctx)
			shown = err != nil
		}
		if err != nil {
			wait = time.Second
		}
		select {
		case <-ctx.Done():
			return
		case <-e.pulse:
		case <-time.After(wait):
		}
	}
}

// awaitClockVerdict keeps a joining node from declaring its jobs, so that no shard is moved
// to a node that is then refused. Witnesses may be dead, so it does not wait long.
func (e *Engine) awaitClockVerdict(ctx context.Context) {
	timeout := time.After(time.Second)
	for e.stage.Load() < draining {
		if now := e.clock.Read(); !now.Newcomer || !now.Trusted {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-timeout:
			return
		case <-e.chores:
		}
	}
}

func (e *Engine) reportClock(now clock.Reading) {
	var problem, warning error
	off := now.Own.Sub(now.Wall).Round(time.Second)
	switch peers, ahead := e.clock.Skew(); {
	case !now.Trusted && peers == 0:
		problem = fmt.Errorf("it is %v off from the nodes that worked last, so this node takes no work; "+
			"correct the clock, or restart the node if it is right", off)
	case !now.Trusted:
		problem = fmt.Errorf("it is %v off from its peers, so this node takes no work; correct whichever clock is wrong", off)
	case ahead.Abs() > clock.Alarm:
		warning = fmt.Errorf("it is %v off from a peer's", ahead.Round(time.Second))
	}
	e.problems.Set("clock", problem)
	e.warnings.Set("clock", warning)
}
