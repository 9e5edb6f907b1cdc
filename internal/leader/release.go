package leader

import (
	"context"
	"time"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
)

const (
	// maxReleased is how many of a follow-up's requests may be stored at once. Every node
	// holds them, while the rounds that wait behind them cost only the leader.
	maxReleased = 100
	// maxAtOnce is how many rounds one transaction releases.
	maxAtOnce = 32
)

// step returns a follow-up's next state, and the edit that stores it together with
// the requests that it releases.
func (f *flows) step(ctx context.Context, name string) (edit store.Edit, _ flow.State, changed bool) {
	view, entry, stored := f.views[name], f.entries[name], f.states[name]
	if view == nil && stored.Revision != 0 && entry.Exists() {
		view = decodeFlowView(entry) // It was a follow-up, and may have windows left.
	}
	switch {
	case view == nil:
		delete(f.facts, name)
		return store.PutState(name, entry, stored.Revision, nil), flow.State{}, stored.Revision != 0
	case view.corrupt, len(view.Spec.After) == 0 && stored.Revision == 0:
		return edit, flow.State{}, false
	}

	state := stored.State
	if len(state.GivenUp) > 0 {
		edit, state = f.openGivenUp(ctx, name, view, state)
	}
	if f.facts[name] == nil {
		f.facts[name] = &facts{flows: f, name: name}
	}
	decision := f.facts[name].decide(ctx, state, f.input(name, view, state))
	for _, span := range decision.Release {
		edit = edit.And(store.PutRequest(name, entry, &scheduler.Request{
			Cause: job.FollowUp, Generation: view.Generation, ID: span.At.UnixMicro(), Since: span.Since, Fires: []time.Time{span.At},
		}))
	}
	if !decision.Wake.IsZero() {
		f.wakeAt(name, time.Now().Add(decision.Wake.Sub(f.Now())))
	}
	state = decision.State
	if len(state.After) == 0 && len(state.GivenUp) == 0 {
		delete(f.facts, name)
		return edit.And(store.PutState(name, entry, stored.Revision, nil)), state, true
	}
	if state.Equal(&stored.State) {
		return edit, state, false
	}
	return edit.And(store.PutState(name, entry, stored.Revision, &state)), state, true
}

func (f *flows) input(name string, view *flowView, state flow.State) flow.Input {
	in := flow.Input{
		Upstreams: f.upstreams(view.Spec.After), Former: f.upstreams(state.After),
		Name: name, Own: f.ledger(name), Timeline: &view.Timeline, Revision: f.entries[name].Revision, Now: f.Now(),
	}
	for _, upstream := range view.Spec.After {
		in.Excess = append(in.Excess, f.excessOf(upstream)...)
	}
	zone, err := inheritedZone(name, func(name string) *jobView {
		if view := f.views[name]; view != nil {
			return &view.jobView
		}
		return nil
	})
	switch room := maxReleased - len(f.requests[name]); {
	case view.Paused() || view.ResizeUnderWay(view.Spec.Shards) || view.Deleting:
	case err != nil:
		in.Hold = flow.NoZone
	case zone != view.Zone:
		// The leader is about to store the zone.
	case room <= 0:
		in.Hold = flow.NoRoom
	default:
		in.Room = min(room, maxAtOnce)
	}
	return in
}

func (f *flows) upstreams(names []string) []flow.Upstream {
	upstreams := make([]flow.Upstream, len(names))
	for i, name := range names {
		u := flow.Upstream{Name: name, Ledger: f.ledger(name), FiresAt: func(at time.Time) bool { return f.firesAt(name, at) }}
		if view := f.views[name]; view != nil {
			u.Paused, u.Created = view.anyPaused(), view.Created
			if len(view.Spec.After) > 0 {
				u.State = new(f.states[name].State)
			}
		}
		upstreams[i] = u
	}
	return upstreams
}

// firesAt reports whether all the scheduled jobs above a job fire at a time.
func (f *flows) firesAt(name string, at time.Time) bool {
	seen := map[string]bool{name: true}
	for next := []string{name}; len(next) > 0; next = next[1:] {
		view := f.views[next[0]]
		if view == nil || len(view.Spec.After) == 0 && (view.rules == nil || !view.rules.Times().Latest(at).Equal(at)) {
			return false
		}
		for _, upstream := range view.Spec.After {
			if !seen[upstream] {
				seen[upstream], next = true, append(next, upstream)
			}
		}
	}
	return true
}
