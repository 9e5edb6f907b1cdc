package failover

import "time"

// Progress returns the time up to which the shard with this record makes no more
// scheduled runs. It lies after now only if a clock was wrong when it was stored.
func (r *Rules) Progress(record *Record, now time.Time) time.Time {
	var progress time.Time
	if !record.Fresh {
		progress = record.Since
	}
	if record.cursor().IsZero() {
		record = new(r.newRecord())
	}
	// These only hold fires back, so they do no harm if the schedule has none before them.
	bound := latest(record.cursor(), r.Edited)
	for _, p := range r.Pauses {
		bound = latest(bound, p.To)
	}
	if bound.After(now) {
		if next := r.times.Next(now); !next.IsZero() && !next.After(bound) {
			progress = latest(progress, bound)
		}
	}
	return progress
}
