package failover

import (
	"time"

	"github.com/rota/rota/job"
)

// Scheduled returns the first fire that the shard with this record has yet to close,
// or zero. The record may be out of date, or the zero Record if there is none.
func (r *Rules) Scheduled(record *Record) time.Time {
	if record.Errand == nil && record.Pinned() {
		return record.Next
	}
	if record.cursor().IsZero() {
		record = new(r.newRecord())
	}
	return r.FireAfter(record.cursor())
}

// Due returns when a shard should next start an attempt, or zero. It is for an
// observer, who may be the only one left to notice.
func (r *Rules) Due(index int, record *Record, requests Requests, owned bool) time.Time {
	going := owned && !record.Started.IsZero()
	switch {
	case r.Deleting, owned && record.State == Parked:
		return time.Time{}
	case record.Pinned() && !going && !r.halts(record.cause()):
		due := latest(record.Next.Add(r.jitter(index)), record.NotBefore)
		if record.Errand != nil {
			due = latest(time.UnixMicro(record.Errand.Place.ID).UTC(), record.NotBefore)
		}
		return due
	}

	var due time.Time
	if !r.halts(job.Scheduled) {
		due = r.Scheduled(record)
	}
	if going && record.Errand == nil && !due.IsZero() {
		due = r.FireAfter(latest(record.Next, record.Started))
	}
	if going && (r.Delayed() || r.Spec.CatchUp == job.CatchUpNone) {
		return time.Time{} // Its fires give way to a long run.
	}
	if !due.IsZero() {
		due = due.Add(r.jitter(index))
	}
	if q, _ := requests.Next(r.Generation, index, r.Spec.Shards, record.Served); q != nil && !owned && !r.halts(q.Cause) {
		due = earliest(due, time.UnixMicro(q.ID).UTC())
	}
	if going && !r.halts(job.FollowUp) {
		due = earliest(due, firstFollowUpAfter(requests, record.Started))
	}
	return due
}

// firstFollowUpAfter returns the first time after t for which a follow-up has been released,
// or zero. For a run that started at t, that is what the next fire is for a scheduled run.
func firstFollowUpAfter(requests Requests, t time.Time) (first time.Time) {
	for _, q := range requests {
		if q.Cause == job.FollowUp && q.Fires[0].After(t) {
			first = earliest(first, q.Fires[0])
		}
	}
	return first
}
