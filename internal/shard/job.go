package shard

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
)

// Declaration is what a node's code says of a job or queue. The zero value means that it has none.
type Declaration struct {
	Kind    jobstate.Kind
	Handler job.Handler
	// Partitions and Workers are a queue's.
	Partitions, Workers int
	// Unstored is what a broadcast follows while etcd holds nothing for it.
	Unstored *jobstate.Parsed
}

// Conflict says why the declaration could never agree with a stored job, or returns nil.
func (d Declaration) Conflict(stored *jobstate.Job) error {
	switch {
	case stored.Deleting || stored.Generation == 0:
	case (stored.Kind == jobstate.Queue) != (d.Kind == jobstate.Queue):
		return errors.New("Name: jobs and queues share their names, and etcd holds one of the other kind; delete that first")
	case stored.Kind != d.Kind:
		return errors.New("Broadcast: cannot change once the job exists; delete the job first, or use another name")
	case d.Kind == jobstate.Queue && stored.Spec.Shards != d.Partitions:
		return fmt.Errorf("Partitions: is %d, but the queue was created with %d, which cannot change", d.Partitions, stored.Spec.Shards)
	}
	return nil
}

// jobEntry is what the node knows of one job. Set.mu guards all but view and slots.
type jobEntry struct {
	name         string
	stored, plan store.Entry
	commands     map[int]*scheduler.Command
	requests     scheduler.Requests
	// followed is as of the revision followedAt. Each sub-task that ends may ask for it.
	followed   bool
	followedAt int64
	// warned means that the node's warnings have an entry for the job.
	warned bool
	// shards holds those that are planned here, owned, or still running.
	shards map[int]*shard
	// view is set whenever there are shards. Other nodes' jobs are not decoded.
	view  atomic.Pointer[jobView]
	slots slots
}

// jobView is what shards read of their job without Set.mu. It is immutable.
type jobView struct {
	Declaration
	parsed *jobstate.Parsed
	// created is the revision at which the job was created.
	created  int64
	requests scheduler.Requests
}

func (j *jobEntry) setCommand(index int, entry store.Entry) {
	if !entry.Exists() {
		delete(j.commands, index)
		return
	}
	if j.commands == nil {
		j.commands = map[int]*scheduler.Command{}
	}
	j.commands[index] = new(store.DecodeCommand(entry))
}

// edit changes what is known of a job, and lets its shards act on that.
func (s *Set) edit(name string, change func(*jobEntry)) {
	s.mu.Lock()
	j := s.jobs[name]
	if j == nil {
		j = &jobEntry{name: name}
		s.jobs[name] = j
	}
	change(j)
	s.followPlan(j)
	shards := slices.Collect(maps.Values(j.shards))
	s.removeIfEmpty(j)
	s.mu.Unlock()
	for _, sh := range inOrder(shards) {
		sh.update(nil)
	}
}

// planned returns the job's shards that the node should have, and its declaration if there are any.
func (s *Set) planned(j *jobEntry) ([]int, Declaration) {
	permit := s.host.Permit()
	// Most plans do not name this node, and are not worth decoding.
	if session := permit.Session; session != nil && bytes.Contains(j.plan.Value, []byte(session.ID())) {
		if d := s.config.Declared(j.name); d.Handler != nil && d.Kind != jobstate.Broadcast {
			return store.DecodePlan(j.plan)[session.ID()], d
		}
	} else if permit.BroadcastsReady && !permit.Standby && !j.plan.Exists() {
		if d := s.config.Declared(j.name); d.Kind == jobstate.Broadcast {
			return []int{0}, d
		}
	}
	return nil, Declaration{}
}

// followPlan adds the shards that the node should have, and marks the others as unplanned.
func (s *Set) followPlan(j *jobEntry) {
	planned, declared := s.planned(j)
	if len(planned) == 0 && len(j.shards) == 0 {
		j.view.Store(nil)
		s.warn(j, nil)
		return
	}
	view, warning := s.newView(j, declared)
	s.warn(j, warning)
	if view == nil {
		return
	}
	j.view.Store(view)
	if view.parsed.Frozen || view.Kind == jobstate.Broadcast && !s.selected(view.parsed.Spec.Selector) {
		planned = nil
	}
	wanted := make(map[int]bool, len(planned))
	for _, index := range planned {
		wanted[index] = index < view.parsed.Spec.Shards // The plan may lag behind a resize.
		if wanted[index] && j.shards[index] == nil {
			if j.shards == nil {
				j.shards = map[int]*shard{}
			}
			j.shards[index] = newShard(s, j, index, declared.Kind)
			s.host.Unfinished.Add(1)
		}
	}
	for index, sh := range j.shards {
		// A shard of another kind is left from a deleted job of the same name.
		sh.planned.Store(wanted[index] && sh.kind == declared.Kind)
		sh.command.Store(j.commands[index])
	}
}

// selected reports whether this node carries a selector's labels.
func (s *Set) selected(selector map[string]string) bool {
	for key, value := range selector {
		if own, ok := s.config.Labels[key]; !ok || own != value {
			return false
		}
	}
	return true
}

var errDisputed = errors.New("the nodes declare different specs; the stored one stays in force until they agree")

// newView returns nil if the job has never been usable here. For one that is now corrupt or
// gone it returns the last usable revision, frozen, so that runs in progress can finish.
func (s *Set) newView(j *jobEntry, declared Declaration) (_ *jobView, warning error) {
	before := j.view.Load()
	view := &jobView{Declaration: declared, created: j.stored.Created, requests: j.requests}
	switch {
	case !j.stored.Exists():
		view.parsed = declared.Unstored
	case before != nil && before.parsed.Revision == j.stored.Revision && !before.parsed.Frozen:
		view.parsed = before.parsed
	default:
		var err error
		if view.parsed, err = jobstate.Parse(s.host.Namespace, j.stored.Value, j.stored.Revision); err != nil {
			warning = fmt.Errorf("its stored record is invalid, so it does not run: %w", err)
		}
	}
	switch {
	case view.parsed == nil && before == nil:
		return nil, warning
	case view.parsed == nil:
		view.parsed, view.created = before.parsed.Freeze(j.stored.Revision), before.created
		return view, warning
	case view.parsed.Disputed:
		warning = errDisputed
	}
	// Register and Run refuse a conflict, unless two nodes create the job at once.
	if conflict := declared.Conflict(&view.parsed.Job); conflict != nil && declared.Handler != nil {
		view.Declaration, warning = Declaration{}, conflict
	}
	return view, warning
}

func (s *Set) warn(j *jobEntry, err error) {
	if err != nil || j.warned {
		s.host.Warnings.Set(fmt.Sprintf("job %q", j.name), err)
	}
	j.warned = err != nil
}

// forget drops a shard that has nothing left to do here.
func (s *Set) forget(sh *shard) {
	s.mu.Lock()
	j := sh.job
	if j.shards[sh.index] != sh || !sh.markForgotten() {
		s.mu.Unlock()
		return
	}
	delete(j.shards, sh.index)
	s.host.Decrement(&s.host.Unfinished)
	view := j.view.Load()
	if len(j.shards) == 0 {
		j.shards = nil
		j.view.Store(nil)
		if !view.parsed.Frozen {
			s.warn(j, nil)
		}
	}
	s.removeIfEmpty(j)
	s.mu.Unlock()
	if view.Handler != nil && view.Kind != sh.kind {
		s.Refresh(j.name) // It stood in the way of a shard of the right kind.
	}
}

func (s *Set) removeIfEmpty(j *jobEntry) {
	if !j.stored.Exists() && !j.plan.Exists() && len(j.shards) == 0 && len(j.commands) == 0 && len(j.requests) == 0 {
		delete(s.jobs, j.name)
	}
}
