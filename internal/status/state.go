package status

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

// Job is the decoded state of one job or queue. Its parts were read one after another, and
// not at one revision.
type Job struct {
	Name string
	// Now is the time by which the state is judged.
	Now time.Time
	// Parsed is nil, and Shards is empty, if Corrupt says why the job's record cannot be read.
	Parsed  *jobstate.Parsed
	Corrupt error
	IsQueue bool
	// Shards is by number. A broadcast has one for each node.
	Shards   []Record
	Requests scheduler.Requests
	Windows  []Windows
	// Nodes holds the NodeID of each live node, by lease.
	Nodes map[string]string

	// Only Status needs the rest. Refusal, if set, says why a write for the job cannot be made.
	Refusal string
	// Blocked counts a follow-up's windows that are blocked.
	Blocked       int
	OldestBlocked flow.BlockedWindow
	Queue         Queue
	// Unmigrated means that the namespace is in a format that stores no open windows.
	Unmigrated bool
}

// Record is a shard's stored record.
type Record struct {
	scheduler.Record
	Index int
	// Revision is 0 if there is no record.
	Revision int64
	// Err is set if the record is corrupt.
	Err error
}

// Queue is what is known of a queue's tasks.
type Queue struct {
	// Failed tasks have used up their retries. Stuck ones have a handler that ignores
	// cancellation, and Corrupt ones cannot be read.
	Failed, Stuck, Corrupt int
	// Retrying tasks have failed an attempt and get another. FirstRetrying is the ID of one.
	Retrying      int
	FirstRetrying string
	// Stopped holds the IDs of recurring tasks whose schedule waits for an operator.
	Stopped []string
	// Unfinished counts those that are pending or running. Partial means that there may be more.
	Unfinished int
	Partial    bool
	// OldestID is the waiting task that is due first, at OldestDue. Those in a paused partition do not count.
	OldestID  string
	OldestDue time.Time
	// HeldBack means that this task is recurring, and waits for its own earlier run.
	HeldBack bool
	// Running counts the tasks that have a worker.
	Running int
}

// Time writes a time in full, in the job's zone.
func (j *Job) Time(t time.Time) string { return names.Time(t.In(j.Parsed.Times().Location())) }

// JobStatus is a job or a queue as etcd holds it.
type JobStatus struct {
	// Spec is the one in force, with any override. A queue's shards are its partitions.
	Spec job.Spec `json:"spec"`
	// Overridden names the fields, as in JSON, that an operator has set. Declared is
	// what the code says, if that differs from Spec.
	Overridden []string  `json:"overridden,omitempty"`
	Declared   *job.Spec `json:"declared,omitempty"`
	Queue      bool      `json:"queue"`

	// Health is the worst among Reasons, which come worst first.
	Health  Health   `json:"health"`
	Reasons []Reason `json:"reasons,omitempty"`
	// OpenWindows counts the windows that failed, and have been neither rerun nor dismissed.
	OpenWindows int `json:"openWindows,omitempty"`
	// Invalid, if set, says which stored record is corrupt, or why a follow-up can never run.
	Invalid string `json:"invalid,omitempty"`
	// Next is the next scheduled time, if there is one.
	Next   time.Time `json:"next,omitzero"`
	Paused bool      `json:"paused"`
	// Disputed means that the nodes declare different specs, as during a deploy.
	Disputed bool `json:"disputed"`
	Resizing bool `json:"resizing"`
	Deleting bool `json:"deleting"`

	// Followers are the jobs that name this one in After.
	Followers []string `json:"followers,omitempty"`
	// Requests are those that some shard has not finished.
	Requests []Request `json:"requests,omitempty"`
	// Shards is by number. A broadcast has one entry for each node.
	Shards []ShardStatus `json:"shards"`
}

// Status describes the job, except for its Followers. lookup finds its upstream jobs.
func (j *Job) Status(lookup func(string) (jobstate.Spec, bool)) JobStatus {
	s := JobStatus{Spec: job.Spec{Name: j.Name}}
	if r := j.Parsed; r == nil {
		s.Invalid = j.Corrupt.Error()
	} else {
		s = JobStatus{
			Spec: r.Spec, Overridden: slices.Sorted(maps.Keys(r.Override)), Queue: j.IsQueue,
			Invalid: checkUpstreams(&r.Spec, j.Now, lookup), Next: r.FireAfter(j.Now), Paused: r.Paused(),
			Disputed: r.Disputed, Resizing: r.Resizing, Deleting: r.Deleting,
			Requests: j.unfinishedRequests(), Shards: make([]ShardStatus, len(j.Shards)),
		}
		if r.Declared != nil {
			declared, _ := r.Declared.Decode() // A field that this build cannot read is not shown.
			s.Declared = &declared.Spec
		}
	}
	openByShard := map[int]int{}
	for i := range j.Windows {
		w := &j.Windows[i]
		open := w.Count()
		s.OpenWindows += open
		if w.Task == "" {
			openByShard[w.Shard] += open
		}
	}
	for i := range j.Shards {
		s.Shards[i] = j.ShardStatus(&j.Shards[i])
		s.Shards[i].OpenWindows = openByShard[j.Shards[i].Index]
		if next := s.Shards[i].Next; j.Parsed.Delayed() && next.After(j.Now) && next.Before(s.Next) {
			s.Next = next
		}
	}
	j.judge(&s)
	// This follows judge, because a corrupt shard has a reason of its own.
	if i := slices.IndexFunc(s.Shards, func(shard ShardStatus) bool { return shard.State == StateInvalid }); i >= 0 && s.Invalid == "" {
		s.Invalid = s.Shards[i].LastError
	}
	return s
}

// checkUpstreams says why a follow-up can never run, or returns "".
func checkUpstreams(spec *job.Spec, now time.Time, lookup func(string) (jobstate.Spec, bool)) string {
	if len(spec.After) == 0 {
		return ""
	}
	switch unknown, err := flow.Check(spec.Name, now, lookup); {
	case err != nil:
		return "it can never run: " + err.Error()
	case len(unknown) > 0:
		return fmt.Sprintf("it can never run: there is no job %q", unknown[0])
	}
	return ""
}
