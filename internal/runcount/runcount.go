// Package runcount works out how many runs ended between two reads of a job's status.
//
// Each shard counts its successes and failures, so the difference between two reads includes every
// run, even one that history has dropped. The counters start again from zero after a resize, a
// reset or a deletion. Runs that ended just before that are then missing from the difference, and
// [Change.Incomplete] says so. A restart goes unnoticed if the layout is the same and the counters
// have already passed their old values.
package runcount

import (
	"slices"

	"github.com/rota/rota"
)

// Counts holds numbers of runs that have ended. Failures includes lost runs.
type Counts struct{ Successes, Failures int }

// Snapshot holds a job's counters at one read. It is immutable. The zero Snapshot is that of a job
// which did not exist yet.
type Snapshot struct {
	exists bool
	params []string
	// shards is in the order of JobStatus.Shards.
	shards []shard
}

type shard struct {
	Counts
	lease string
}

// Change is the difference between two snapshots.
type Change struct {
	// Shards lists the shards in which a run has ended.
	Shards []ShardChange
	// Incomplete means that counters have restarted, appeared or gone, so more runs may have ended
	// than Shards shows.
	Incomplete bool
}

// ShardChange counts the runs that ended in one shard.
type ShardChange struct {
	Counts
	// Status points into the JobStatus that was passed to Next.
	Status *rota.ShardStatus
	// Restarted means that the shard's counters are new, so Counts is counted from zero.
	Restarted bool
}

// Next returns the snapshot of j, and what has changed since s.
func (s Snapshot) Next(j *rota.JobStatus) (Snapshot, Change) {
	next := Snapshot{exists: true, params: j.Spec.ShardParams, shards: make([]shard, len(j.Shards))}
	change := Change{Incomplete: s.exists && (len(s.shards) != len(j.Shards) || !slices.Equal(s.params, next.params))}
	for i := range j.Shards {
		status := &j.Shards[i]
		before, known := s.find(j, i)
		now := Counts{status.Successes, status.Failures}
		if status.State == rota.ShardInvalid {
			// A corrupt record reads as zero. Without this, its runs would count again once it is repaired.
			now = before
		}
		next.shards[i] = shard{now, status.Lease}

		appeared := s.exists && !known
		restarted := appeared || now.Successes < before.Successes || now.Failures < before.Failures
		if restarted {
			change.Incomplete, before = true, Counts{}
		}
		// A broadcast's node keeps its counters when it joins again under a new lease.
		if now == before || appeared && j.Spec.Broadcast {
			continue
		}
		ended := Counts{now.Successes - before.Successes, now.Failures - before.Failures}
		change.Shards = append(change.Shards, ShardChange{ended, status, restarted})
	}
	return next, change
}

// find returns the earlier counters of j.Shards[i]. A broadcast has one entry for each node, and
// their positions change, so those are matched by lease.
func (s Snapshot) find(j *rota.JobStatus, i int) (_ Counts, known bool) {
	if j.Spec.Broadcast {
		lease := j.Shards[i].Lease
		i = slices.IndexFunc(s.shards, func(old shard) bool { return old.lease == lease })
	}
	if i < 0 || i >= len(s.shards) {
		return Counts{}, false
	}
	return s.shards[i].Counts, true
}
