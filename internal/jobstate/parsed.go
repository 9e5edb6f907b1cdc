package jobstate

import (
	"fmt"
	"hash/fnv"
	"strconv"
	"time"

	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/timeutil"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
	"github.com/rota/rota/job/schedule"
)

// Epoch is earlier than any scheduled time.
var Epoch = time.Unix(0, 0).UTC()

// These are the times in a run's ID, and must never change.
const (
	IDTime = "2006-01-02T15:04:05.000Z"
	// FineTime is that of a trigger. It also sorts any two scheduled times.
	FineTime = "2006-01-02T15:04:05.000000Z"
)

// Resolution is the resolution of scheduled times.
const Resolution = time.Millisecond

// Parsed is one revision of a Job, ready for its shards to follow. It is immutable.
type Parsed struct {
	Job
	// Offset is a number in [0, 1) that differs between jobs, to spread their writes.
	Offset float64 `json:"-"`

	// Frozen is set by Freeze.
	Frozen bool
	// IDPrefix starts the ID of each of its runs.
	IDPrefix string

	times    *schedule.Schedule
	former   []formerTimes
	pausesOf map[int][]Pause
}

// Parse decodes a stored job and parses its schedule.
func Parse(namespace string, stored []byte, revision int64) (*Parsed, error) {
	j, err := Decode(stored, revision)
	if err != nil {
		return nil, err
	}
	return j.Parse(namespace)
}

// Parse parses the job's schedule. The namespace is needed only for run IDs.
func (j Job) Parse(namespace string) (*Parsed, error) {
	r := &Parsed{Job: j}
	if r.SpecError != nil {
		return nil, r.SpecError
	}
	if r.Generation < 1 || r.Spec.Shards < 1 || r.Spec.Shards > job.MaxShards {
		return nil, fmt.Errorf("generation %d with %d shards is out of range", r.Generation, r.Spec.Shards)
	}
	if r.Spec.TimeZone == "" && len(r.Spec.After) > 0 {
		r.Spec.TimeZone = r.Zone
	}
	var err error
	if r.times, err = r.Spec.FireTimes(); err != nil {
		return nil, err
	}
	if err = r.parseFormer(); err != nil {
		return nil, err
	}
	r.indexPauses()
	r.IDPrefix = names.Escape(namespace) + "/" + names.Escape(r.Spec.Name) + "/"
	r.Offset = r.Scatter(0, 0)
	return r, nil
}

// Times returns the job's scheduled times, whatever its pauses and edits.
func (r *Parsed) Times() *schedule.Schedule { return r.times }

// Freeze returns a copy to use in place of a later revision that is unreadable or gone. Shards start
// nothing under it, but can still record the run in progress and be released.
func (r *Parsed) Freeze(revision int64) *Parsed {
	frozen := *r
	frozen.Frozen, frozen.Revision = true, revision
	return &frozen
}

// Halts reports whether no run may start for this cause. A pause stops scheduled runs and follow-ups, but
// not the runs that an operator asks for.
func (r *Parsed) Halts(cause job.Cause) bool {
	return r.Frozen || r.Paused() && (cause == job.Scheduled || cause == job.FollowUp)
}

// FireAfter returns the first scheduled time after t that must get a run, or zero.
func (r *Parsed) FireAfter(t time.Time) time.Time {
	t = timeutil.Latest(t, r.Edited)
	for {
		fire := r.next(t).UTC()
		p, paused := r.PauseAt(fire)
		if !paused {
			return fire
		}
		if p.To.IsZero() {
			return time.Time{}
		}
		t = p.To
	}
}

// FireBy returns the last scheduled time up to t that must get a run, or zero.
func (r *Parsed) FireBy(t time.Time) time.Time {
	for {
		fire := r.Previous(t).UTC()
		if !fire.After(r.Edited) {
			return time.Time{}
		}
		p, paused := r.PauseAt(fire)
		if !paused {
			return fire
		}
		t = p.From
	}
}

// Beginning returns where a job's first window begins: at the scheduled time before the first, as if the
// schedule had no bounds.
func (r *Parsed) Beginning(first time.Time) time.Time {
	// The spec was parsed once already, so this cannot fail.
	timing := r.TimingAt(first)
	if unbounded, err := (job.Spec{Schedule: timing.Schedule, TimeZone: timing.TimeZone}).FireTimes(); err == nil {
		if before := unbounded.Latest(first.Add(-Resolution)); !before.IsZero() {
			return before.UTC()
		}
	}
	return timeutil.Earliest(r.Created.Truncate(Resolution), first.Add(-Resolution))
}

// Jitter is the shard's fixed delay.
func (r *Parsed) Jitter(shard int) time.Duration {
	if r.Spec.Jitter == 0 {
		return 0
	}
	return time.Duration(r.Scatter(shard, 0) * float64(r.Spec.Jitter)).Truncate(Resolution)
}

// Scatter returns a number in [0, 1) that looks random, but is the same on every
// node. Steps of the golden ratio spread any number of shards evenly.
func (r *Parsed) Scatter(shard int, salt int64) float64 {
	h := fnv.New64a()
	h.Write(strconv.AppendInt(nil, salt, 10))
	h.Write([]byte(r.IDPrefix))
	return float64((h.Sum64()+uint64(shard))*0x9E3779B97F4A7C15>>11) / (1 << 53)
}

// Delayed reports whether scheduled times count from the end of the previous run.
func (r *Parsed) Delayed() bool { return r.times.Kind() == schedule.Delay }

// Flows reports whether the job follows another or is followed.
func (r *Parsed) Flows() bool { return r.Followed || len(r.Spec.After) > 0 }

// OffSchedule reports whether t is the time of a trigger. Scheduled times are whole milliseconds and
// triggers lie between them, so the two never share a time or an ID.
func OffSchedule(t time.Time) bool { return t.Nanosecond()%int(Resolution) != 0 }

// TriggerTime returns the time of a trigger that is made now.
func TriggerTime(now time.Time) time.Time {
	if t := now.Truncate(time.Microsecond); OffSchedule(t) {
		return t
	}
	return now.Truncate(Resolution).Add(-time.Microsecond)
}

// FireTimes parses a schedule. It returns nil if there is none.
func FireTimes(timing window.Timing) (*schedule.Schedule, error) {
	if timing.Schedule == "" {
		return nil, nil
	}
	return job.Spec{Schedule: timing.Schedule, TimeZone: timing.TimeZone}.FireTimes()
}
