package failover

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"strconv"
	"time"

	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/job"
	"github.com/rota/rota/job/schedule"
)

var epoch = time.Unix(0, 0).UTC()

// These are the times in a run's ID, and must never change.
const (
	idTime = "2006-01-02T15:04:05.000Z"
	// FineTime is that of a trigger. It also sorts any two fires.
	FineTime = "2006-01-02T15:04:05.000000Z"
)

// tick is the resolution of fire times.
const tick = time.Millisecond

// Rules is one revision of a Job, ready for its shards to follow. It is immutable.
type Rules struct {
	Spec job.Spec `json:"spec"`
	Timeline
	// Revision is that of the stored Job.
	Revision int64 `json:"-"`

	frozen   bool
	times    *schedule.Schedule
	former   []formerTimes
	idPrefix string
	stagger  int
	pausesOf map[int][]Pause
}

// ParseRules reads a stored Job.
func ParseRules(namespace string, stored []byte, revision int64) (*Rules, error) {
	r := &Rules{Revision: revision}
	if err := json.Unmarshal(stored, r); err != nil {
		return nil, err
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
	r.idPrefix = names.Escape(namespace) + "/" + names.Escape(r.Spec.Name) + "/"
	r.stagger = int(r.scatter(0, 0) * TallySize)
	return r, nil
}

// Times returns the job's fire times, whatever its pauses and edits.
func (r *Rules) Times() *schedule.Schedule { return r.times }

// Frozen stands in for a later revision that is unreadable or gone. Shards start
// nothing under it, but can still record the run in hand and let go.
func (r *Rules) Frozen(revision int64) *Rules {
	frozen := *r
	frozen.frozen, frozen.Revision = true, revision
	return &frozen
}

// halts reports whether no run may start for this cause. A pause stops what starts
// by itself, and leaves the job to its operator.
func (r *Rules) halts(cause job.Cause) bool {
	return r.frozen || r.Paused() && (cause == job.Scheduled || cause == job.FollowUp)
}

// FireAfter returns the first fire after t that is owed a run, or zero.
func (r *Rules) FireAfter(t time.Time) time.Time {
	t = latest(t, r.Edited)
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

// FireBy returns the last fire up to t that is owed a run, or zero.
func (r *Rules) FireBy(t time.Time) time.Time {
	for {
		fire := r.previous(t).UTC()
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

// Beginning returns where the window of a job's first fire begins: at the fire
// time before it, as if the schedule had no bounds.
func (r *Rules) Beginning(first time.Time) time.Time {
	// The spec was parsed once already, so this cannot fail.
	timing := r.TimingAt(first)
	if unbounded, err := (job.Spec{Schedule: timing.Schedule, TimeZone: timing.TimeZone}).FireTimes(); err == nil {
		if before := unbounded.Latest(first.Add(-tick)); !before.IsZero() {
			return before.UTC()
		}
	}
	return earliest(r.Created.Truncate(tick), first.Add(-tick))
}

// newRecord returns the record of a shard that has never had an owner.
func (r *Rules) newRecord() Record {
	switch {
	case !r.Since.IsZero():
		return Record{Since: r.Since}
	case r.firstTimes().Kind() == schedule.At:
		// A one-off whose time passed before it was deployed is still owed.
		return Record{Fresh: true, After: epoch}
	default:
		return Record{Fresh: true, Since: r.FirstSince, After: r.Created}
	}
}

// jitter is the shard's fixed delay.
func (r *Rules) jitter(shard int) time.Duration {
	if r.Spec.Jitter == 0 {
		return 0
	}
	return time.Duration(r.scatter(shard, 0) * float64(r.Spec.Jitter)).Truncate(tick)
}

// scatter returns a number in [0, 1) that looks random, but is the same on every
// node. Steps of the golden ratio spread any number of shards evenly.
func (r *Rules) scatter(shard int, salt int64) float64 {
	h := fnv.New64a()
	h.Write(strconv.AppendInt(nil, salt, 10))
	h.Write([]byte(r.idPrefix))
	return float64((h.Sum64()+uint64(shard))*0x9E3779B97F4A7C15>>11) / (1 << 53)
}

// coversBackfill reports whether rec names a scheduled run whose window may have been backfilled, whole or in part.
func (r *Rules) coversBackfill(rec *Record) bool {
	return rec.Errand == nil && rec.Since.Before(r.Backfilled)
}

// run describes the run that rec names.
func (r *Rules) run(shard int, node string, rec *Record) job.Run {
	run := job.Run{
		Job:         r.Spec.Name,
		Shard:       shard,
		Shards:      r.Spec.Shards,
		Param:       r.Spec.Param,
		Since:       rec.Since.In(r.times.Location()),
		ScheduledAt: rec.Next.In(r.times.Location()),
		Folded:      rec.Folded,
		Attempt:     rec.Failed + 1,
		Recovered:   rec.Doubt || r.coversBackfill(rec),
		Checkpoint:  string(rec.Checkpoint),
		Token:       rec.Token,
	}
	if shard < len(r.Spec.ShardParams) {
		run.ShardParam = r.Spec.ShardParams[shard]
	}
	if e := rec.Errand; e != nil {
		run.Cause, run.Shard, run.Shards, run.ShardParam, run.Param = e.Cause, e.Shard, e.Shards, e.ShardParam, e.Param
		run.Since = e.Since.In(r.times.Location())
		run.Recovered = run.Recovered || e.Cause == job.Rerun || e.Cause == job.Backfill
	}

	id := append(make([]byte, 0, 96), r.idPrefix...)
	if r.Spec.Broadcast {
		id = append(append(id, "node/"...), names.Escape(node)...)
	} else {
		id = strconv.AppendInt(id, int64(run.Shard), 10)
	}
	layout := idTime
	if OffSchedule(rec.Next) {
		layout = FineTime
	}
	id = rec.Next.AppendFormat(append(id, '/'), layout)
	if rec.Qualified {
		id = run.Since.UTC().AppendFormat(append(id, "/since/"...), idTime)
	}
	run.ID = string(id)
	return run
}

// Delayed reports whether fires count from the end of the previous run.
func (r *Rules) Delayed() bool { return r.times.Kind() == schedule.Delay }
