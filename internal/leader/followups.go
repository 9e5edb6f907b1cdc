package leader

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/leader/reconcile"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/timeutil"
	"github.com/rota/rota/job"
)

// followUps is the loop around flow.State.Step. It has its own goroutine, so that planning
// does not delay follow-ups. All its maps are by job.
type followUps struct {
	*leader

	jobs map[string]*reconcile.Job
	// linked holds the jobs that follow or are followed. One is nil if this build cannot parse it.
	linked    map[string]*jobstate.Parsed
	followers map[string][]string
	requests  requests
	receipts  map[string]*flow.Receipts
	states    map[string]store.StoredState

	// changed holds the jobs that need a step now, and wakes when others need one.
	changed map[string]struct{}
	wakes   map[string]time.Time
	// readers is by follow-up, and the others are by upstream. overLimit lasts for one pass.
	readers      map[string]*progressReader
	measurements map[string]map[int64]measurement
	overLimit    map[string][]*flow.Fire
}

func newFollowUps(l *leader) *followUps {
	return &followUps{
		leader: l, linked: map[string]*jobstate.Parsed{}, followers: map[string][]string{}, requests: requests{},
		states: map[string]store.StoredState{}, changed: map[string]struct{}{}, wakes: map[string]time.Time{},
		readers: map[string]*progressReader{}, overLimit: map[string][]*flow.Fire{},
	}
}

func (f *followUps) run(ctx context.Context, cluster, receipts feed) {
	defer cluster.Close()
	defer receipts.Close()
	for ctx.Err() == nil {
		var wake <-chan time.Time
		if len(f.wakes) > 0 {
			wake = time.After(time.Until(slices.MinFunc(slices.Collect(maps.Values(f.wakes)), time.Time.Compare)))
		}
		select {
		case <-ctx.Done():
		case <-cluster.Ready():
		case <-receipts.Ready():
		case <-wake:
		}
		fromCluster, fromReceipts := cluster.Take(), receipts.Take()
		f.observe(fromCluster)
		f.observe(fromReceipts)
		if fromCluster.Revision > 0 && fromReceipts.Revision > 0 {
			f.pass(ctx)
		}
	}
}

func (f *followUps) observe(u store.Update) {
	for name, entry := range u.Jobs {
		f.setJob(name, f.decoded.get(name, entry))
	}
	f.requests.observe(u)
	for id := range u.Requests {
		f.markChanged(id.Job)
	}
	for name, entry := range u.States {
		// The leader already has the states that it stored itself.
		if !entry.Exists() {
			delete(f.states, name)
		} else if entry.Revision > f.states[name].Revision {
			f.states[name] = store.DecodeState(entry)
		}
		f.markChanged(name)
	}
	now := f.Now()
	for id, entry := range u.Receipts {
		receipts := f.receiptsOf(id.Job)
		store.UpdateReceipts(receipts, id, entry, now)
		setOrDelete(&f.receipts, id.Job, receipts, !receipts.Empty())
		f.markChanged(id.Job)
	}
}

func (f *followUps) markChanged(names ...string) {
	for _, name := range names {
		f.changed[name] = struct{}{}
	}
}

func (f *followUps) wakeAt(name string, t time.Time) {
	f.wakes[name] = timeutil.Earliest(f.wakes[name], t)
}

// setJob replaces a job. Nil removes it.
func (f *followUps) setJob(name string, j *reconcile.Job) {
	if _, linked := f.linked[name]; linked {
		for _, upstream := range f.jobs[name].Spec.After {
			others := slices.DeleteFunc(f.followers[upstream], func(follower string) bool { return follower == name })
			setOrDelete(&f.followers, upstream, others, len(others) > 0)
			f.markChanged(upstream)
		}
		delete(f.linked, name)
		f.markChanged(name)
	}
	setOrDelete(&f.jobs, name, j, j != nil)
	if f.receipts[name] != nil || f.states[name].Revision != 0 {
		f.markChanged(name) // The change may have made etcd refuse the removal of its receipts or state.
	}
	if j == nil || !j.Followed && len(j.Spec.After) == 0 {
		return
	}
	for _, upstream := range j.Spec.After {
		f.followers[upstream] = append(f.followers[upstream], name)
	}
	f.linked[name], _ = j.Parse("")
	f.markChanged(name)
}

func (f *followUps) receiptsOf(name string) *flow.Receipts {
	return cmp.Or(f.receipts[name], &flow.Receipts{})
}

// pass steps the jobs that have changed or are due, and their followers. It then removes
// the receipts that are no longer needed.
func (f *followUps) pass(ctx context.Context) {
	now := time.Now()
	for name, wake := range f.wakes {
		if !now.Before(wake) {
			f.markChanged(name)
		}
	}
	for name := range maps.Clone(f.changed) {
		f.markChanged(f.followers[name]...)
	}
	jobs := f.changed
	f.changed, f.overLimit = map[string]struct{}{}, map[string][]*flow.Fire{}
	for name := range jobs {
		delete(f.wakes, name)
		f.measureSubTasks(ctx, name)
	}
	var names []string
	var edits []store.Edit
	var states []flow.State
	for name := range jobs {
		if edit, state, changed := f.step(ctx, name); changed {
			names, edits, states = append(names, name), append(edits, edit), append(states, state)
		}
	}
	addUpstreams := func(names []string) {
		for _, name := range names {
			for _, upstream := range f.states[name].After {
				jobs[upstream] = struct{}{}
			}
		}
	}
	addUpstreams(names) // They may be about to lose a follower.
	revisions, _ := f.term.Apply(ctx, edits)
	for i, revision := range revisions {
		// A refusal means a change that the feeds are about to deliver.
		if revision != 0 {
			setOrDelete(&f.states, names[i], store.StoredState{State: states[i], Revision: revision}, !states[i].Empty())
		}
	}

	addUpstreams(slices.Collect(maps.Keys(jobs)))
	edits = edits[:0]
	leaving := f.leaving()
	for name := range jobs {
		edits = append(edits, f.removals(name, leaving[name])...)
	}
	_, _ = f.term.Apply(ctx, edits)
}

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
		f.readers[name] = &progressReader{followUps: f, name: name, subTasks: map[int64]*subTaskPoll{}, runs: map[string]*runsPoll{}}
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
