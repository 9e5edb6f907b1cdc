package simulation

import (
	"encoding/json"
	"slices"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/leader/reconcile"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/sharding"
)

// rotating is a strategy that is not sticky, since moves are what is being tested.
const rotating = "rotating"

func (w *world) rotate(_ sharding.Job, nodes []sharding.Node, current []string) []string {
	for shard := range current {
		current[shard] = nodes[(shard+w.rotation)%len(nodes)].ID
	}
	return current
}

// lead is one round of the leader's loop, from the node's own stale snapshot.
func (n *node) lead() {
	s := n.session
	n.reconcile()
	n.cleanRequests()
	if in := n.snapshot.Inspect(jobName); in != nil && n.inspecting != s {
		n.inspecting = s
		n.inspect(in, in.Reads())
	}
}

func (n *node) inspect(in *reconcile.Inspection, reads []reconcile.Read) {
	e := &n.world.etcd
	if len(reads) == 0 {
		n.inspecting = nil
		if !in.Job.Deleting && !in.Job.ResizeUnderWay(in.Job.Spec.Shards) {
			n.world.totals.Postponed++
		}
		n.reconcile(in)
		return
	}
	n.session.call(0, func() {
		switch reads[0] {
		case reconcile.ReadRequests:
			in.Requests = e.requests
		case reconcile.ReadShards:
			in.Shards = e.readShards()
		}
	}, func() { n.inspect(in, reads[1:]) })
}

func (e *etcd) readShards() (shards []scheduler.StoredShard) {
	for _, stored := range store.DecodeShards(e.list(store.ShardsDir(jobName))) {
		if !sameRecord(stored.Record, e.records[stored.Index]) {
			e.world.failf("shard %d is read as %s, which was not written last", stored.Index, mustJSON(stored.Record))
		}
		shards = append(shards, stored)
	}
	slices.SortFunc(shards, func(a, b scheduler.StoredShard) int { return a.Index - b.Index })
	return shards
}

func (n *node) reconcile(inspections ...*reconcile.Inspection) {
	n.snapshot.Now, n.snapshot.Inspections = n.clock(), inspections
	n.applyEdits(reconcile.Reconcile(&n.snapshot).Edits)
}

func (n *node) cleanRequests() {
	e := &n.world.etcd
	requests := e.requests
	if len(requests) == 0 {
		return
	}
	var j *reconcile.Job
	var shards []scheduler.StoredShard
	n.session.call(0, func() {
		if entry := e.keys[store.JobKey(jobName)]; entry.Exists() {
			j, shards = reconcile.DecodeJob(jobName, entry.Value, entry.Revision), e.readShards()
		}
	}, func() { n.applyEdits(reconcile.CleanRequests(jobName, requests, j, shards, n.clock())) })
}

func (n *node) applyEdits(edits []reconcile.Edit) {
	for _, edit := range edits {
		n.session.call(0, func() { n.world.etcd.edit(edit) }, func() {})
	}
}

// edit makes one of the leader's edits, under the condition that its type states.
func (e *etcd) edit(edit reconcile.Edit) {
	w, name := e.world, edit.JobName()
	switch edit := edit.(type) {
	case reconcile.CreateJob:
		record := jobstate.Record{Timeline: edit.Timeline}
		if json.Unmarshal(edit.Spec, &record.Spec) == nil && e.jobRevision(name) == 0 {
			e.setJob(name, &record)
		}
	case reconcile.FinishResize:
		e.edit(edit.PutJob)
	case reconcile.PutJob:
		if e.jobRevision(name) == edit.Was.Revision {
			if edit.Record.Disputed {
				w.totals.Disputes++
			}
			e.setJob(name, &edit.Record)
		}
	case reconcile.RemoveJob:
		if e.jobRevision(name) == edit.Was.Revision {
			e.removeJob()
		}
	case reconcile.PutPlan:
		e.setPlan(name, edit.Nodes)
	case reconcile.RemovePlan:
		e.setPlan(name, nil)
	case reconcile.RemoveRequest:
		if id := edit.Request.ID; e.requests.Find(id) != nil {
			w.logf("request %d is cleared", id)
			w.totals.Cleared++
			e.revision++
			e.setRequest(id, nil)
		}
	default:
		w.failf("the leader makes an edit that nothing here calls for: %#v", edit)
	}
}
