package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rota/rota/internal/clock"
	"github.com/rota/rota/registry"
)

const (
	// witnesses is how many nodes, the oldest, show their clocks. With all of them
	// doing so, traffic would grow with the square of the fleet.
	witnesses = 5
	// Witnesses speak when membership changes or their clock steps, and otherwise
	// only this often, which is enough for drift.
	pulseEvery = time.Minute
)

// peers is the registered nodes, this one included. It is immutable.
type peers struct {
	// joined is the revision at which each registered.
	joined map[string]int64
	// outdated holds those of an older storage format.
	outdated  map[string]bool
	witnesses []string
	alive     func(node string) bool
}

// with returns the peers after the changes, and whether any of them left.
func (p *peers) with(changes map[string]registry.Entry) (next *peers, left bool) {
	joined := map[string]int64{}
	maps.Copy(joined, p.joined)
	outdated := map[string]bool{}
	maps.Copy(outdated, p.outdated)
	for id, entry := range changes {
		delete(outdated, id)
		if entry.Exists() && registry.Outdated(entry) {
			outdated[id] = true
		}
		if joined[id] = entry.Created; !entry.Exists() {
			delete(joined, id)
			left = true
		}
	}
	oldest := slices.SortedFunc(maps.Keys(joined), func(a, b string) int { return cmp.Compare(joined[a], joined[b]) })
	return &peers{
		joined: joined, outdated: outdated, witnesses: oldest[:min(len(oldest), witnesses)],
		alive: func(node string) bool { return joined[node] != 0 },
	}, left
}

// showClock lets peers compare their clocks with this one, if it is a witness.
func (e *Engine) showClock(ctx context.Context, session *registry.Session) {
	for {
		wait := pulseEvery
		if slices.Contains(e.peers.Load().witnesses, session.ID()) && len(e.peers.Load().joined) > 1 {
			if session.Pulse(ctx, e.clock.Read().Own) != nil {
				wait = time.Second
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-e.pulse:
		case <-time.After(wait):
		}
	}
}

// awaitClocks holds a joining node back until it knows whether its clock is sane.
// Witnesses may be dead, so it does not wait long.
func (e *Engine) awaitClocks(ctx context.Context, session *registry.Session) {
	timeout := time.After(time.Second)
	for e.stage.Load() < draining {
		p := e.peers.Load()
		others := len(p.witnesses)
		if slices.Contains(p.witnesses, session.ID()) {
			others--
		}
		heard, ahead := e.clock.Skew()
		if p.alive(session.ID()) && (heard >= others || heard > 0 && ahead.Abs() < clock.Limit) {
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

func (e *Engine) reportClock(trusted bool) {
	var problem, warning error
	_, ahead := e.clock.Skew()
	if !trusted {
		problem = fmt.Errorf("it is %v off from its peers, so this node takes no shards", ahead.Round(time.Second))
	} else if ahead.Abs() > clock.Alarm {
		warning = fmt.Errorf("it is %v off from a peer's", ahead.Round(time.Second))
	}
	e.problems.Set("clock", problem)
	e.warnings.Set("clock", warning)
}

func (e *Engine) alive(node string) bool { return e.peers.Load().alive(node) }
