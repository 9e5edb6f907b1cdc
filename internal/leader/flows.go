package leader

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/store"
)

// flows releases follow-ups. It has a goroutine of its own, so that planning does
// not hold them up.
type flows struct {
	Config
	term *store.Term

	entries map[string]store.Entry
	// views holds the jobs that follow or are followed.
	views     map[string]*flowView
	followers map[string]map[string]struct{}
	requests  requests
	ledgers   map[string]*flow.Ledger
	states    map[string]store.StoredState

	// stirred holds the jobs that have news.
	stirred map[string]struct{}
	// wakes holds when jobs need a step although they may have no news.
	wakes map[string]time.Time
	// facts is by follow-up, and the others are by upstream. excess lasts for one round.
	facts     map[string]*facts
	weighings map[string]map[int64]weighing
	excess    map[string][]*flow.Fire
}

// flowView is a job that follows or is followed.
type flowView struct {
	jobView
	// rules is nil if this build cannot read the schedule.
	rules *jobstate.Parsed
}

func decodeFlowView(entry store.Entry) *flowView {
	view := &flowView{}
	if json.Unmarshal(entry.Value, &view.jobView) != nil {
		return &flowView{jobView: jobView{corrupt: true}}
	}
	view.rules, _ = jobstate.Parse("", entry.Value, entry.Revision)
	return view
}

func (v *flowView) anyPaused() bool {
	return v.Paused() || slices.ContainsFunc(v.ShardPauses, func(p jobstate.Pause) bool { return p.To.IsZero() })
}

func followFlows(ctx context.Context, term *store.Term, config Config) {
	cache := config.Store.Flows()
	cluster, receipts := config.Cluster.Subscribe(), cache.Subscribe()
	defer cluster.Close()
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { cache.Run(ctx) })

	f := &flows{
		Config: config, term: term, entries: map[string]store.Entry{}, views: map[string]*flowView{},
		followers: map[string]map[string]struct{}{}, requests: requests{}, ledgers: map[string]*flow.Ledger{},
		states: map[string]store.StoredState{}, stirred: map[string]struct{}{}, wakes: map[string]time.Time{},
		facts: map[string]*facts{}, weighings: map[string]map[int64]weighing{},
	}
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-cluster.Ready():
		case <-receipts.Ready():
		case <-f.nextLook():
		}
		fromCluster, fromReceipts := cluster.Take(), receipts.Take()
		f.absorb(fromCluster)
		f.absorb(fromReceipts)
		if fromCluster.Revision > 0 && fromReceipts.Revision > 0 {
			f.stirWaiting()
			f.round(ctx)
		}
	}
}

func (f *flows) absorb(u store.Update) {
	for name, entry := range u.Jobs {
		f.setJob(name, entry)
	}
	f.requests.absorb(u)
	for id := range u.Requests {
		f.stir(id.Job)
	}
	for name, entry := range u.States {
		// What the leader has stored itself is known before it comes back.
		if !entry.Exists() {
			delete(f.states, name)
		} else if entry.Revision > f.states[name].Revision {
			f.states[name] = store.DecodeState(entry)
		}
		f.stir(name)
	}
	now := f.Now()
	for id, entry := range u.Receipts {
		if f.ledgers[id.Job] == nil {
			f.ledgers[id.Job] = &flow.Ledger{}
		}
		if store.File(f.ledgers[id.Job], id, entry, now); f.ledgers[id.Job].Empty() {
			delete(f.ledgers, id.Job)
		}
		f.stir(id.Job)
	}
}

func (f *flows) stir(name string) { f.stirred[name] = struct{}{} }

func (f *flows) setJob(name string, entry store.Entry) {
	if f.entries[name] = entry; !entry.Exists() {
		delete(f.entries, name)
	}
	if f.ledgers[name] != nil || f.states[name].Revision != 0 {
		f.stir(name) // The change may have refused the removal of its receipts or its state.
	}
	if was := f.views[name]; was != nil {
		for _, upstream := range was.Spec.After {
			if delete(f.followers[upstream], name); len(f.followers[upstream]) == 0 {
				delete(f.followers, upstream)
			}
			f.stir(upstream)
		}
		delete(f.views, name)
		f.stir(name)
	}
	if !store.MayFlow(entry) {
		return
	}
	view := decodeFlowView(entry)
	for _, upstream := range view.Spec.After {
		if f.followers[upstream] == nil {
			f.followers[upstream] = map[string]struct{}{}
		}
		f.followers[upstream][name] = struct{}{}
	}
	f.views[name] = view
	f.stir(name)
}

func (f *flows) ledger(name string) *flow.Ledger {
	if ledger := f.ledgers[name]; ledger != nil {
		return ledger
	}
	return &flow.Ledger{}
}

// round moves on each follow-up that has news, and then clears up behind them.
func (f *flows) round(ctx context.Context) {
	stirred := f.stirred
	f.stirred, f.excess = map[string]struct{}{}, map[string][]*flow.Fire{}
	for name := range maps.Clone(stirred) {
		maps.Copy(stirred, f.followers[name])
	}
	var names []string
	var edits []store.Edit
	var states []flow.State
	for name := range stirred {
		delete(f.wakes, name)
		f.weigh(ctx, name)
	}
	for name := range stirred {
		if edit, state, changed := f.step(ctx, name); changed {
			names, edits, states = append(names, name), append(edits, edit), append(states, state)
		}
	}
	for _, name := range names {
		for _, upstream := range f.states[name].After {
			stirred[upstream] = struct{}{} // It may be about to lose this follower.
		}
	}
	// A refusal means a change that the caches are about to deliver.
	revisions, _ := f.term.Apply(ctx, edits)
	for i, revision := range revisions {
		if revision == 0 {
			continue
		}
		f.states[names[i]] = store.StoredState{State: states[i], Revision: revision}
		if len(states[i].After) == 0 && len(states[i].GivenUp) == 0 {
			delete(f.states, names[i])
		}
	}

	for name := range maps.Clone(stirred) {
		for _, upstream := range f.states[name].After {
			stirred[upstream] = struct{}{}
		}
	}
	edits = edits[:0]
	leaving := f.leaving()
	for name := range stirred {
		edits = append(edits, f.removals(name, leaving[name])...)
	}
	_, _ = f.term.Apply(ctx, edits)
}

// leaving returns, by upstream, the jobs whose state names it although their spec no longer does.
func (f *flows) leaving() map[string][]string {
	leaving := map[string][]string{}
	for name, state := range f.states {
		for _, upstream := range state.After {
			if _, follows := f.followers[upstream][name]; !follows {
				leaving[upstream] = append(leaving[upstream], name)
			}
		}
	}
	return leaving
}

func (f *flows) wakeAt(name string, t time.Time) {
	if wake, ok := f.wakes[name]; !ok || t.Before(wake) {
		f.wakes[name] = t
	}
}

func (f *flows) nextLook() <-chan time.Time {
	if len(f.wakes) == 0 {
		return nil
	}
	return time.After(time.Until(slices.MinFunc(slices.Collect(maps.Values(f.wakes)), time.Time.Compare)))
}

func (f *flows) stirWaiting() {
	now := time.Now()
	for name, wake := range f.wakes {
		if !now.Before(wake) {
			f.stir(name)
		}
	}
}
