package reconcile

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/sharding"
)

// Snapshot is what the leader knows. Reconcile changes only the caches inside it, so a
// caller keeps one snapshot and updates it between calls.
type Snapshot struct {
	Now     time.Time
	Jobs    map[string]*Job
	Members Members
	// Plans holds each job's node IDs by shard. A shard with "", or past the end, has no node.
	Plans sharding.Plan
	// Strategies are the user's own, by name.
	Strategies map[string]sharding.Strategy
	// HoldSpecs leaves the specs of stored jobs as they are. New jobs are still created.
	HoldSpecs bool
	// Room is how many bytes new jobs and shards may add to etcd. If RoomIsGuess is set,
	// Reconcile asks for a measurement before it refuses a spec.
	Room        int64
	RoomIsGuess bool

	// Inspections are the resizes and deletions to move forward.
	Inspections []*Inspection
	// OnlyInspections skips specs and plans, whose cost grows with the number of jobs.
	// Set it when nothing above has changed since the last call.
	OnlyInspections bool
}

// Result is what Reconcile has decided.
type Result struct {
	Edits []Edit
	// Plan is the plan of all jobs once the edits are applied, or nil if none was made.
	// PlanError lists the problems that planning worked around.
	Plan      sharding.Plan
	PlanError error
	// NoRoom holds the jobs whose declared spec was refused, with the bytes that it needs.
	NoRoom map[string]int64
	// MeasureRoom means that nothing was decided. Measure Snapshot.Room, and call again.
	MeasureRoom bool
}

// Reconcile returns the edits to make now. A change may take several calls, with the
// edits applied in between. It returns none once the stored state is as it should be.
func Reconcile(s *Snapshot) Result {
	p := pass{Snapshot: s, room: s.Room, created: map[string]*Job{}, changed: map[string]*jobstate.Record{}}
	if !s.OnlyInspections {
		p.takeDeclaredSpecs()
		if len(p.NoRoom) > 0 && s.RoomIsGuess {
			return Result{MeasureRoom: true}
		}
		p.markJobs()
		for _, name := range slices.Sorted(maps.Keys(p.created)) {
			p.add(CreateJob{name, s.Members.Declarations()[name].Spec, p.created[name].Timeline})
		}
		for _, name := range slices.Sorted(maps.Keys(p.changed)) {
			p.add(PutJob{s.Jobs[name], *p.changed[name]})
		}
		p.plan()
	}
	for _, in := range s.Inspections {
		if edit := in.nextStep(s.Now); edit != nil {
			p.add(edit)
		}
	}
	return p.Result
}

// pass is the state of one call of Reconcile.
type pass struct {
	*Snapshot
	Result
	// room is what is left of Snapshot.Room.
	room int64
	// created holds the new jobs, so that the same pass marks and plans them. changed
	// holds the new records of stored jobs, so that each gets one edit.
	created map[string]*Job
	changed map[string]*jobstate.Record
}

func (p *pass) add(edit Edit) { p.Edits = append(p.Edits, edit) }

// job returns a stored or new job, or nil.
func (p *pass) job(name string) *Job {
	if j := p.Jobs[name]; j != nil {
		return j
	}
	return p.created[name]
}

// allJobs yields the stored and new jobs, in no order.
func (p *pass) allJobs(yield func(*Job) bool) {
	for _, jobs := range []map[string]*Job{p.Jobs, p.created} {
		for _, j := range jobs {
			if !yield(j) {
				return
			}
		}
	}
}

// Job is one revision of a stored job.
type Job struct {
	Name string
	jobstate.Job
	// Value is the record as stored.
	Value []byte
	// Corrupt is set if the record cannot be read. Such a job is left alone, because it
	// may hold a pause that must not be lost.
	Corrupt error

	// matched caches a declared spec that the record is known to hold. Only Reconcile uses it.
	matched json.RawMessage
}

// DecodeJob decodes a stored job.
func DecodeJob(name string, value []byte, revision int64) *Job {
	j := &Job{Name: name, Value: value}
	j.Job, j.Corrupt = jobstate.Decode(value, revision)
	if j.Corrupt == nil && (j.Generation < 1 || j.Spec.Shards == 0 && !j.Deleting && j.record().Spec == nil) {
		j.Job, j.Corrupt = jobstate.Job{Revision: revision}, errors.New("a job's record needs both a spec and a generation of at least 1")
	}
	return j
}

// Layout returns how the job's present generation divides its work.
func (j *Job) Layout() jobstate.Layout {
	return jobstate.Layout{Shards: j.Spec.Shards, ShardParams: j.Spec.ShardParams, Generation: j.Generation}
}

// record returns a copy to edit. It cannot fail for a job that is not corrupt.
func (j *Job) record() jobstate.Record {
	record, _ := jobstate.DecodeRecord(j.Value)
	return record
}
