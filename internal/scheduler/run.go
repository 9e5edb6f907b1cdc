package scheduler

import (
	"strconv"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/job"
	"github.com/rota/rota/job/schedule"
)

// newRecord returns the record of a shard that has never had an owner.
func newRecord(r *jobstate.Parsed) Record {
	switch {
	case !r.Since.IsZero():
		return Record{Since: r.Since}
	case r.FirstTimes().Kind() == schedule.At:
		// An @at job runs even if its time passed before it was deployed.
		return Record{Fresh: true, After: jobstate.Epoch}
	default:
		return Record{Fresh: true, Since: r.FirstSince, After: r.Created}
	}
}

// coversBackfill reports whether the pending run is a scheduled one whose window may have been backfilled,
// whole or in part.
func coversBackfill(r *jobstate.Parsed, rec *Record) bool {
	return rec.Requested == nil && rec.Since.Before(r.Backfilled)
}

// describeRun returns the pending run as its handler gets it.
func describeRun(r *jobstate.Parsed, shard int, node string, rec *Record) job.Run {
	run := job.Run{
		Job:         r.Spec.Name,
		Shard:       shard,
		Shards:      r.Spec.Shards,
		Param:       r.Spec.Param,
		Since:       rec.Since.In(r.Times().Location()),
		ScheduledAt: rec.Next.In(r.Times().Location()),
		Folded:      rec.Folded,
		Token:       rec.Token,
	}
	rec.Describe(&run)
	run.Recovered = run.Recovered || coversBackfill(r, rec)
	if shard < len(r.Spec.ShardParams) {
		run.ShardParam = r.Spec.ShardParams[shard]
	}
	if e := rec.Requested; e != nil {
		run.Cause, run.Shard, run.Shards, run.ShardParam, run.Param = e.Cause, e.Shard, e.Shards, e.ShardParam, e.Param
		run.Since = e.Since.In(r.Times().Location())
		run.Recovered = run.Recovered || e.Cause == job.Rerun || e.Cause == job.Backfill
	}

	id := append(make([]byte, 0, 96), r.IDPrefix...)
	if r.Spec.Broadcast {
		id = append(append(id, "node/"...), names.Escape(node)...)
	} else {
		id = strconv.AppendInt(id, int64(run.Shard), 10)
	}
	layout := jobstate.IDTime
	if jobstate.OffSchedule(rec.Next) {
		layout = jobstate.FineTime
	}
	id = rec.Next.AppendFormat(append(id, '/'), layout)
	if rec.Qualified {
		id = run.Since.UTC().AppendFormat(append(id, "/since/"...), jobstate.IDTime)
	}
	run.ID = string(id)
	return run
}
