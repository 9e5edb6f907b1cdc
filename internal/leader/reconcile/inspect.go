package reconcile

import (
	"slices"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
)

// Inspection holds what decides the next step of a job's resize or deletion. No node
// watches shards' records, so the caller has to read them.
type Inspection struct {
	Job *Job
	// Alive tells which nodes were registered at some moment after Job was read and
	// before the Reads. See [scheduler.Vacant] for why.
	Alive func(node string) bool

	// The caller fills these in as Reads says.
	Requests    scheduler.Requests
	Shards      []scheduler.StoredShard
	FollowUpEnd time.Time
}

// Read names a field of an Inspection to read from the store.
type Read uint8

const (
	// ReadRequests reads all of the job's requests.
	ReadRequests Read = iota
	// ReadShards reads all of its shards' records that exist, at one revision.
	ReadShards
	// ReadFollowUpEnd reads flow.State.End from the job's state as a follow-up.
	ReadFollowUpEnd
)

// Inspect begins an inspection. It returns nil unless the job is being resized or deleted.
// The snapshot may change while the caller makes the reads.
func (s *Snapshot) Inspect(name string) *Inspection {
	j := s.Jobs[name]
	if j == nil || !j.Resizing && !j.Deleting {
		return nil
	}
	alive := s.Members.summarize().alive
	return &Inspection{Job: j, Alive: func(node string) bool { return alive[node] }}
}

// Reads returns the reads to make, in order. Requests come before shards: a request that
// was served and removed after the records were read would hide that its shard has had an
// owner since.
func (in *Inspection) Reads() []Read {
	switch j := in.Job; {
	case j.Deleting:
		return []Read{ReadShards}
	case len(j.PausedShards(j.Spec.Shards)) > 0:
		return nil // The resize is postponed whatever the records say, perhaps for weeks.
	case len(j.Spec.After) > 0:
		return []Read{ReadRequests, ReadShards, ReadFollowUpEnd}
	default:
		return []Read{ReadRequests, ReadShards}
	}
}

// nextStep returns nil if the job has to wait.
func (in *Inspection) nextStep(now time.Time) Edit {
	j, shards := in.Job, in.Job.Spec.Shards
	records := make([]scheduler.Record, len(in.Shards))
	held := false
	for i := range in.Shards {
		records[i] = in.Shards[i].Record
		held = held || in.Shards[i].Err != nil || records[i].HoldsResize(now)
	}
	vacant := scheduler.Vacant(records, in.Alive)
	if j.Deleting {
		if !vacant {
			return nil
		}
		return RemoveJob{j}
	}

	record, changed := j.record().ReviewResize(held, shards, now)
	if changed {
		return PutJob{j, record}
	}
	awaitsRequest := func(s scheduler.StoredShard) bool { return in.Requests.Await(j.Generation, s.Index, shards, &s.Record) }
	if !record.ResizeUnderWay(shards) || !vacant || slices.ContainsFunc(scheduler.ByIndex(in.Shards, shards), awaitsRequest) {
		return nil
	}
	switch next, ready := scheduler.Resize(record.FollowedUpTo(in.FollowUpEnd), records, shards, now); {
	case !ready:
		return nil
	case next.Generation == j.Generation:
		return PutJob{j, next}
	default:
		return FinishResize{PutJob{j, next}, in.Shards}
	}
}

// CleanRequests returns the edits that remove the requests that every shard has served,
// and that correct the triggers that a wrong clock has put in the future. Read j and then
// its shards after the requests. j is nil if the job is gone.
func CleanRequests(name string, requests scheduler.Requests, j *Job, shards []scheduler.StoredShard, now time.Time) (edits []Edit) {
	switch {
	case j == nil:
		j, shards = &Job{}, nil
	case j.Corrupt != nil:
		return nil
	case j.Kind == jobstate.Broadcast:
		shards = slices.DeleteFunc(slices.Clone(shards), func(s scheduler.StoredShard) bool { return s.Owner == "" })
	default:
		shards = scheduler.ByIndex(shards, j.Spec.Shards)
	}
	for _, q := range requests {
		unfinished := func(s scheduler.StoredShard) bool {
			made, all := q.Progress(s.Index, j.Spec.Shards, s.Served)
			return made < all
		}
		begun := func(s scheduler.StoredShard) bool {
			made, _ := q.Progress(s.Index, j.Spec.Shards, s.Served)
			return made > 0 || s.Requested != nil && s.Requested.Cursor.ID == q.ID
		}
		if q.Generation != j.Generation || !slices.ContainsFunc(shards, unfinished) {
			edits = append(edits, RemoveRequest{name, q})
		} else if moved := q.NotInFuture(now); moved != nil && !slices.ContainsFunc(shards, begun) {
			edits = append(edits, ReplaceRequest{name, moved})
		}
	}
	return edits
}
