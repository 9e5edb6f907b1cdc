package leader

import (
	"context"
	"slices"
	"time"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/leader/reconcile"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
)

const (
	// maxReleased is how many of a follow-up's requests may be stored at once. Every node
	// holds them in memory, while only the leader holds the windows that wait behind them.
	maxReleased = 100
	// maxAtOnce is how many windows one transaction releases.
	maxAtOnce = 32
)

// step returns a follow-up's next state, and the edit that stores it together with
// the requests that it releases.
func (f *followUps) step(ctx context.Context, name string) (edit store.Edit, _ flow.State, changed bool) {
	j, stored := f.jobs[name], f.states[name]
	entry := entryOf(j)
	switch {
	case j == nil:
		delete(f.readers, name)
		return store.PutState(name, entry, stored.Revision, nil), flow.State{}, stored.Revision != 0
	case j.Corrupt != nil, len(j.Spec.After) == 0 && stored.Revision == 0:
		return edit, flow.State{}, false
	}

	state := stored.State
	if len(state.GivenUp) > 0 {
		edit, state = f.openGivenUp(ctx, j, state)
	}
	if f.readers[name] == nil {
		f.readers[name] = newProgressReader(f, name)
	}
	decision := f.readers[name].step(ctx, state, f.input(j, state))
	for _, span := range decision.Release {
		edit = edit.And(store.PutRequest(name, entry, &scheduler.Request{
			Cause: job.FollowUp, Generation: j.Generation, ID: span.At.UnixMicro(), Since: span.Since, Fires: []time.Time{span.At},
		}))
	}
	if !decision.Wake.IsZero() {
		f.wakeAt(name, time.Now().Add(decision.Wake.Sub(f.Now())))
	}
	state = decision.State
	if state.Empty() {
		delete(f.readers, name)
		return edit.And(store.PutState(name, entry, stored.Revision, nil)), state, true
	}
	if state.Equal(&stored.State) {
		return edit, state, false
	}
	return edit.And(store.PutState(name, entry, stored.Revision, &state)), state, true
}

func (f *followUps) input(j *reconcile.Job, state flow.State) flow.Input {
	in := flow.Input{
		Upstreams: f.upstreams(j.Spec.After), Former: f.upstreams(state.After),
		Name: j.Name, Own: f.receiptsOf(j.Name), Timeline: &j.Timeline, Revision: j.Revision, Now: f.Now(),
	}
	for _, upstream := range j.Spec.After {
		in.OverLimit = append(in.OverLimit, f.firesOverLimit(upstream)...)
	}
	zone, err := j.InheritedZone(func(name string) *reconcile.Job { return f.jobs[name] })
	switch room := maxReleased - len(f.requests[j.Name]); {
	case j.Paused() || j.ResizeUnderWay(j.Spec.Shards) || j.Deleting:
	case err != nil:
		in.BlockedBy = flow.NoZone
	case zone != j.Zone:
		// The reconciler is about to store the zone.
	case room <= 0:
		in.BlockedBy = flow.NoRoom
	default:
		in.MaxRelease = min(room, maxAtOnce)
	}
	return in
}

func (f *followUps) upstreams(names []string) []flow.Upstream {
	upstreams := make([]flow.Upstream, len(names))
	for i, name := range names {
		u := flow.Upstream{Name: name, Receipts: f.receiptsOf(name), FiresAt: func(at time.Time) bool { return f.firesAt(name, at) }}
		if _, linked := f.linked[name]; linked {
			j := f.jobs[name]
			u.Paused = j.Paused() || slices.ContainsFunc(j.ShardPauses, func(p jobstate.Pause) bool { return p.To.IsZero() })
			u.Created = j.Created
			if len(j.Spec.After) > 0 {
				u.State = new(f.states[name].State)
			}
		}
		upstreams[i] = u
	}
	return upstreams
}

// firesAt reports whether a time is on the schedule of a job or, for a follow-up, on those
// of all the scheduled jobs that it depends on.
func (f *followUps) firesAt(name string, at time.Time) bool {
	seen := map[string]bool{name: true}
	for next := []string{name}; len(next) > 0; next = next[1:] {
		j, parsed := f.jobs[next[0]], f.linked[next[0]]
		if j == nil || len(j.Spec.After) == 0 && (parsed == nil || !parsed.Times().Latest(at).Equal(at)) {
			return false
		}
		for _, upstream := range j.Spec.After {
			if !seen[upstream] {
				seen[upstream], next = true, append(next, upstream)
			}
		}
	}
	return true
}
