package scheduler_test

import (
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
)

// view is the keys that nodes watch, as of one revision.
type view struct {
	revision int64
	job      *storedJob
	plan     [mostShards]string
	orders   [mostShards]scheduler.Command
	requests scheduler.Requests
	// leases is in order of joining, and is replaced rather than changed.
	leases []string
	// left and released are the revisions of the latest such signals.
	left     int64
	released [mostShards]int64
}

func (v *view) registered(lease string) bool { return slices.Contains(v.leases, lease) }

func (v *view) jobRevision() int64 {
	if v.job == nil {
		return 0
	}
	return v.job.rules.Revision
}

type storedJob struct {
	jobstate.Record
	rules   *jobstate.Parsed
	created int64
}

func (j *storedJob) oneOff() bool { return strings.HasPrefix(j.rules.Spec.Schedule, "@at") }

type storedRecord struct {
	scheduler.Record
	revision int64
}

// etcd models the store, with one job in it.
type etcd struct {
	world *world
	view
	expiries map[string]time.Duration
	// records are those of the job's present generation.
	records  [mostShards]storedRecord
	rotation int
}

func (e *etcd) bump() int64 {
	e.revision++
	return e.revision
}

// publish sends the view to every watch, each with its own delay.
func (e *etcd) publish() {
	w, v := e.world, e.view
	for _, n := range w.nodes {
		wait := max(n.stalledUntil, n.cutUntil, w.now) - w.now
		w.after(wait+w.upTo(40*time.Millisecond), n, func() { n.see(&v) })
	}
}

func (e *etcd) grant(lease string) {
	e.bump()
	e.leases, e.expiries[lease] = append(slices.Clone(e.leases), lease), e.world.now+e.world.ttl
	e.publish()
	e.expire(lease)
}

func (e *etcd) expire(lease string) {
	w := e.world
	if left := e.expiries[lease] - w.now; left > 0 {
		w.after(left, nil, func() { e.expire(lease) })
	} else if e.registered(lease) {
		w.logf("lease %s expires", lease)
		e.revoke(lease)
	}
}

func (e *etcd) revoke(lease string) {
	e.leases = slices.DeleteFunc(slices.Clone(e.leases), func(l string) bool { return l == lease })
	e.left = e.bump()
	e.publish()
}

func (e *etcd) putJob(j jobstate.Record) {
	w, data := e.world, mustJSON(j)
	w.logf("job is %s", data)
	rules, err := jobstate.Parse("sim", data, e.bump())
	if err != nil {
		w.failf("the stored job is unreadable: %v", err)
		return
	}
	stored := &storedJob{j, rules, e.revision}
	if e.job == nil {
		w.ledger = newLedger(w)
	} else if stored.created = e.job.created; j.Generation != e.job.Generation {
		w.ledger.resized(e.job.rules.Spec.Shards, j.Since)
		clear(e.records[:])
	}
	e.job = stored
	e.publish()
}

func (e *etcd) removeJob() {
	e.world.logf("job is removed")
	e.world.totals.Deletes++
	e.bump()
	e.job, e.requests = nil, nil
	clear(e.records[:])
	clear(e.plan[:])
	clear(e.orders[:])
	e.publish()
}

func (e *etcd) putOrder(shard int, kind scheduler.CommandKind) {
	e.world.logf("order for shard %d: %s", shard, kind)
	e.orders[shard] = scheduler.Command{Kind: kind, Run: e.records[shard].Next, Revision: e.bump()}
	e.world.ledger.ordered(shard, kind)
	e.publish()
}

func (e *etcd) read(generation int64) (records [mostShards]storedRecord) {
	if e.job != nil && e.job.Generation == generation {
		records = e.records
	}
	return records
}

// store applies a write of a registered node. A revision of 0 is a refusal.
func (e *etcd) store(lease string, shard int, write *scheduler.Write) (int64, scheduler.Refusal) {
	stored := &e.records[shard]
	switch {
	case write.IfJob != e.jobRevision():
		return 0, scheduler.JobChanged
	case write.IfCommand != 0 && write.IfCommand != e.orders[shard].Revision:
		return 0, scheduler.CommandChanged
	case write.Acquire && write.IfRevision != stored.revision:
		return 0, scheduler.RecordChanged
	case write.Acquire && e.registered(write.IfGone):
		return 0, scheduler.OwnerAlive
	}
	e.world.ledger.written(lease, shard, &stored.Record, write)
	*stored = storedRecord{write.Record, e.bump()}
	if stored.Token == 0 {
		stored.Token = e.revision
	}
	if write.IfCommand != 0 {
		e.orders[shard] = scheduler.Command{}
	}
	if stored.Owner == "" {
		e.released[shard] = e.revision
	}
	if write.IfCommand != 0 || stored.Owner == "" {
		e.publish()
	}
	return e.revision, 0
}
