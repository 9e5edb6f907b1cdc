package leader

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/store"
)

// weighing is when a fire's sub-tasks were first weighed, and are to be next.
type weighing struct{ began, next time.Time }

// weigh tells a job's ledger how much room its fires' sub-tasks take. That takes a read
// of all they have left, so it is done only while fires pile up, and ever less often.
func (f *flows) weigh(ctx context.Context, name string) {
	ledger, before := f.ledger(name), f.weighings[name]
	delete(f.weighings, name)
	if !ledger.Backlogged() {
		return
	}
	weighings := map[int64]weighing{}
	for _, fire := range ledger.Fires() {
		if len(fire.Queues()) == 0 {
			continue
		}
		now, id := time.Now(), fire.At.UnixMicro()
		w, known := before[id]
		if !known {
			w.began = now
		}
		if !now.Before(w.next) {
			if bytes, err := f.Store.WeighSubTasks(ctx, name, fire.At); err == nil {
				ledger.Weigh(fire, bytes)
			}
			w.next = time.Now().Add(max(time.Second, 10*time.Since(now), now.Sub(w.began)))
		}
		weighings[id] = w
		f.wakeAt(name, w.next)
	}
	if len(weighings) > 0 {
		f.weighings[name] = weighings
	}
}

// excessOf returns the fires of a job that are past its ledger's bounds in this round.
func (f *flows) excessOf(name string) []*flow.Fire {
	excess, known := f.excess[name]
	if !known {
		excess = f.ledger(name).Excess(f.Now(), func(fire *flow.Fire) bool {
			for follower := range f.followers[name] {
				if state := f.states[follower]; state.AboutToRead(fire, f.ledger(follower)) {
					return true
				}
			}
			return false
		})
		f.excess[name] = excess
	}
	return excess
}

// removals returns the edits that remove the fires for which no job has a use.
func (f *flows) removals(name string, leaving []string) (edits []store.Edit) {
	if view := f.views[name]; view != nil && (view.corrupt || view.Followed && len(f.followers[name]) == 0) || f.ledgers[name] == nil {
		return nil // Its follow-up is yet to show up, or its mark to be taken off.
	}
	// A follower whose After has changed needs the receipts until it has seen what it loses.
	var followers []flow.State
	for _, follower := range slices.Concat(slices.Collect(maps.Keys(f.followers[name])), leaving) {
		followers = append(followers, f.states[follower].State)
	}
	own := f.states[name]
	for _, fire := range f.ledger(name).Fires() {
		excess := slices.Contains(f.excess[name], fire)
		if !own.Awaits(fire.At) && !slices.ContainsFunc(followers, func(s flow.State) bool { return s.Needs(fire, excess) }) {
			edits = append(edits, store.RemoveFire(name, f.entries[name], fire)...)
		}
	}
	return edits
}
