package scheduler

import (
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/timeutil"
)

// Progress returns the time up to which the shard with this record makes no more
// scheduled runs. It lies after now only if a clock was wrong when it was stored.
func Progress(r *jobstate.Parsed, record *Record, now time.Time) time.Time {
	var progress time.Time
	if !record.Fresh {
		progress = record.Since
	}
	if record.handledUntil().IsZero() {
		record = new(newRecord(r))
	}
	// Edits and pauses only suppress runs, so one in the future matters only if a run is scheduled before
	// it.
	bound := timeutil.Latest(record.handledUntil(), r.Edited)
	for _, p := range r.Pauses {
		bound = timeutil.Latest(bound, p.To)
	}
	if bound.After(now) {
		if next := r.Times().Next(now); !next.IsZero() && !next.After(bound) {
			progress = timeutil.Latest(progress, bound)
		}
	}
	return progress
}
