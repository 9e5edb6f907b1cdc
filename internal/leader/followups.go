package leader

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/leader/reconcile"
	"github.com/rota/rota/internal/store"
)

// followUps is the loop around flow.State.Step. It has its own goroutine, so that planning
// does not delay follow-ups. All its maps are by job.
type followUps struct {
	*leader

	jobs map[string]*reconcile.Job
	// linked holds the jobs that follow or are followed. One is nil if this build cannot parse it.
	linked    map[string]*jobstate.Parsed
	followers map[string]map[string]struct{}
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
		leader: l, linked: map[string]*jobstate.Parsed{}, followers: map[string]map[string]struct{}{}, requests: requests{},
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
		store.UpdateLedger(receipts, id, entry, now)
		setOrDelete(&f.receipts, id.Job, receipts, !receipts.Empty())
		f.markChanged(id.Job)
	}
}

func (f *followUps) markChanged(name string) { f.changed[name] = struct{}{} }

func (f *followUps) wakeAt(name string, t time.Time) {
	if wake, ok := f.wakes[name]; !ok || t.Before(wake) {
		f.wakes[name] = t
	}
}

// setJob replaces a job. Nil removes it.
func (f *followUps) setJob(name string, j *reconcile.Job) {
	if _, linked := f.linked[name]; linked {
		for _, upstream := range f.jobs[name].Spec.After {
			delete(f.followers[upstream], name)
			if len(f.followers[upstream]) == 0 {
				delete(f.followers, upstream)
			}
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
		if f.followers[upstream] == nil {
			f.followers[upstream] = map[string]struct{}{}
		}
		f.followers[upstream][name] = struct{}{}
	}
	f.linked[name], _ = j.Parse("")
	f.markChanged(name)
}

func (f *followUps) receiptsOf(name string) *flow.Receipts {
	if receipts := f.receipts[name]; receipts != nil {
		return receipts
	}
	return &flow.Receipts{}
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
	jobs := f.changed
	f.changed, f.overLimit = map[string]struct{}{}, map[string][]*flow.Fire{}
	for name := range maps.Clone(jobs) {
		maps.Copy(jobs, f.followers[name])
	}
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

// leaving returns, by upstream, the jobs whose state names it although their spec no longer does.
func (f *followUps) leaving() map[string][]string {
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
