package engine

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
)

// jobState is what the node knows of one job. Engine.mu guards all but view and slots.
type jobState struct {
	name        string
	entry, plan store.Entry
	orders      map[int]*scheduler.Command
	requests    scheduler.Requests
	// troubled means that the health board has an entry for the job.
	troubled bool
	// shards holds those that are planned here, owned, or still running.
	shards map[int]*shard

	// view is set whenever there are shards. Other nodes' jobs are not parsed.
	view  atomic.Pointer[jobView]
	slots slots
}

// jobView is what shards read without Engine.mu. It is immutable.
type jobView struct {
	rules *jobstate.Parsed
	work
	// created tells a job from an earlier one of the same name.
	created int64
	// invalid means that the job is corrupt or gone, and rules are its last, frozen.
	invalid  bool
	requests scheduler.Requests
}

// editJob changes what is known of a job, and lets its shards act on that.
func (e *Engine) editJob(name string, edit func(*jobState)) {
	e.mu.Lock()
	j := e.jobs[name]
	if j == nil {
		j = &jobState{name: name}
		e.jobs[name] = j
	}
	edit(j)
	e.refresh(j)
	shards := slices.Collect(maps.Values(j.shards))
	e.tidy(j)
	e.mu.Unlock()

	for _, s := range shards {
		s.poke(false)
	}
}

// refresh makes the job's shards match its plan.
func (e *Engine) refresh(j *jobState) {
	var planned []int
	var w work
	if session := e.session.Load(); session != nil && bytes.Contains(j.plan.Value, []byte(session.ID())) {
		if w = e.catalog.work(j.name); w.handler != nil {
			planned = store.DecodePlan(j.plan)[session.ID()]
		}
	} else if e.broadcasting.Load() && !e.onStandby.Load() && !j.plan.Exists() {
		if own := e.catalog.work(j.name); own.broadcast != nil {
			w, planned = own, []int{0}
		}
	}
	if len(planned) == 0 && len(j.shards) == 0 {
		j.view.Store(nil)
		e.trouble(j, nil)
		return
	}
	view := e.parse(j, w)
	if view == nil {
		return
	}
	view.requests = j.requests
	j.view.Store(view)
	if w.broadcast != nil && !e.selected(view.rules.Spec.Selector) {
		planned = nil
	}

	wanted := make(map[int]bool, len(planned))
	for _, index := range planned {
		// The plan may lag behind a resize.
		if wanted[index] = index < view.rules.Spec.Shards && !view.invalid; wanted[index] && j.shards[index] == nil {
			if j.shards == nil {
				j.shards = map[int]*shard{}
			}
			j.shards[index] = newShard(e, j, index, w.broadcast != nil)
			e.unsettled.Add(1)
		}
	}
	for index, s := range j.shards {
		s.planned.Store(wanted[index])
		s.order.Store(j.orders[index])
	}
}

func (e *Engine) trouble(j *jobState, err error) {
	if err != nil || j.troubled {
		e.warnings.Set(jobTopic(j.name), err)
	}
	j.troubled = err != nil
}

func jobTopic(name string) string { return fmt.Sprintf("job %q", name) }

var errDisputed = errors.New("the nodes declare different specs; the stored one stays in force until they agree")

// parse returns the job's new view, or nil if there has never been a usable one.
func (e *Engine) parse(j *jobState, w work) *jobView {
	before := j.view.Load()
	if before != nil && before.rules.Revision == j.entry.Revision && before.handler != nil && before.queue == w.queue &&
		before.broadcast == w.broadcast {
		return &jobView{rules: before.rules, work: w, created: before.created, invalid: before.invalid}
	}
	var trouble error
	defer func() { e.trouble(j, trouble) }()
	if w.handler != nil {
		// Only if two nodes created it at once, as Register and Run refuse the rest.
		if trouble = w.fits(j.entry); trouble != nil {
			w = work{}
		}
	}
	if j.entry.Exists() {
		rules, err := jobstate.Parse(e.config.Namespace, j.entry.Value, j.entry.Revision)
		if err == nil {
			if rules.Disputed && trouble == nil {
				trouble = errDisputed
			}
			return &jobView{rules: rules, work: w, created: j.entry.Created}
		}
		trouble = fmt.Errorf("its stored record is invalid, so it does not run: %w", err)
	}
	if w.broadcast != nil && !j.entry.Exists() {
		return &jobView{rules: w.broadcast, work: w}
	}
	if before == nil {
		return nil
	}
	return &jobView{rules: before.rules.Freeze(j.entry.Revision), work: w, created: before.created, invalid: true}
}

// forget drops a shard that has nothing left to do here.
func (e *Engine) forget(s *shard) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if j := s.job; j.shards[s.index] == s && s.retire() {
		delete(j.shards, s.index)
		e.unsettled.Add(-1)
		e.progress.raise()
		if len(j.shards) == 0 {
			if j.shards = nil; !j.view.Swap(nil).invalid {
				e.trouble(j, nil)
			}
		}
		e.tidy(j)
	}
}

func (e *Engine) tidy(j *jobState) {
	if !j.entry.Exists() && !j.plan.Exists() && len(j.shards) == 0 && len(j.orders) == 0 && len(j.requests) == 0 {
		delete(e.jobs, j.name)
	}
}
