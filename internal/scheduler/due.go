package scheduler

import (
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/timeutil"
	"github.com/rota/rota/job"
)

// NextScheduled returns the first scheduled time that the shard with this record has yet to close,
// or zero. The record may be out of date, or the zero Record if there is none.
func NextScheduled(r *jobstate.Parsed, record *Record) time.Time {
	if record.Requested == nil && record.Pinned() {
		return record.Next
	}
	if record.handledUntil().IsZero() {
		record = new(newRecord(r))
	}
	return r.FireAfter(record.handledUntil())
}

// Due returns when a shard should next start an attempt, or zero. Health checks use it to find overdue
// shards from the stored records alone, since no node may be left to report them.
func Due(r *jobstate.Parsed, index int, record *Record, requests Requests, owned bool) time.Time {
	running := owned && !record.Started.IsZero()
	switch {
	case r.Deleting, owned && record.State == Parked:
		return time.Time{}
	case record.Pinned() && !running && !r.Halts(record.cause()):
		due := timeutil.Latest(record.Next.Add(r.Jitter(index)), record.NotBefore)
		if record.Requested != nil {
			due = timeutil.Latest(time.UnixMicro(record.Requested.Cursor.ID).UTC(), record.NotBefore)
		}
		return due
	}

	var due time.Time
	if !r.Halts(job.Scheduled) {
		due = NextScheduled(r, record)
	}
	if running && record.Requested == nil && !due.IsZero() {
		due = r.FireAfter(timeutil.Latest(record.Next, record.Started))
	}
	if running && (r.Delayed() || r.Spec.CatchUp == job.CatchUpNone) {
		return time.Time{} // Such a job skips or delays its next runs during a long one, so none is due.
	}
	if !due.IsZero() {
		due = due.Add(r.Jitter(index))
	}
	if q, _ := requests.Next(r.Generation, index, r.Spec.Shards, record.Served); q != nil && !owned && !r.Halts(q.Cause) {
		due = timeutil.Earliest(due, time.UnixMicro(q.ID).UTC())
	}
	if running && !r.Halts(job.FollowUp) {
		due = timeutil.Earliest(due, firstFollowUpAfter(requests, record.Started))
	}
	return due
}

// firstFollowUpAfter returns the first time after t for which a follow-up has been released,
// or zero. For a run that started at t, that is what the next scheduled time is for a scheduled run.
func firstFollowUpAfter(requests Requests, t time.Time) (first time.Time) {
	for _, q := range requests {
		if q.Cause == job.FollowUp && q.Fires[0].After(t) {
			first = timeutil.Earliest(first, q.Fires[0])
		}
	}
	return first
}
