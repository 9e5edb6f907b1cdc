package scheduler

import (
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/timeutil"
	"github.com/rota/rota/job"
)

// Receipt tells the leader that a run has closed. It is stored with the shard's
// record, and only for jobs that follow or are followed.
type Receipt struct {
	Fire  time.Time `json:"-"`
	Shard int       `json:"-"`
	// Request is the ID of a rerun or a backfill. Its receipt is added to the run's earlier ones.
	Request int64 `json:"-"`

	Since  time.Time `json:"since"`
	Shards int       `json:"shards"`
	Failed bool      `json:"failed,omitempty"`
	// First means that the job had no window before this one.
	First bool `json:"first,omitempty"`
	// CoversBackfill means that some of the window may have been backfilled before this run.
	CoversBackfill bool            `json:"coversBackfill,omitempty"`
	Repeat         failover.Repeat `json:"repeat,omitempty"`
	// Result is nil unless the run set one.
	Result *failover.Bytes `json:"result,omitempty"`
	// Queues hold the run's sub-tasks.
	Queues []string `json:"queues,omitempty"`

	// Unwanted means that no follow-up reads it. The write then only removes the keys that a fan-out left.
	Unwanted bool `json:"-"`
}

// close ends the pending run for good, and chooses the next.
func (s *Shard) close(parsed *jobstate.Parsed, now time.Time, attempt Attempt, result *failover.Bytes) {
	r := &s.record
	entry := HistoryEntry{
		Attempt: attempt, Shard: s.index, Shards: parsed.Spec.Shards, Generation: parsed.Generation,
		Since: r.Since, ScheduledAt: r.Next, Attempts: r.Failed + 1, Node: s.node, Written: now.Truncate(jobstate.Resolution), Qualified: r.Qualified,
	}
	if e := r.Requested; e != nil {
		entry.Cause, entry.Request, entry.Since, entry.Shard, entry.Shards = e.Cause, e.Cursor.ID, e.Since, e.Shard, e.Shards
		entry.Of, entry.FixesFailure = e.Of, e.FixesFailure && attempt.Outcome == job.Succeeded
		if e.Param != parsed.Spec.Param {
			entry.Param = &e.Param
		}
	}
	s.makeReceipt(parsed, &entry, result)
	s.changeWindows(parsed, &entry)
	r.Suspicion = failover.Suspicion{}

	r.Last, r.State = attempt, Held
	switch {
	case attempt.Outcome != job.Succeeded:
		r.Failures++
		entry.Seq = r.Failures
		s.history = append(s.history, entry)
	case entry.FixesFailure:
		r.Fixes++
		entry.Seq = r.Fixes
		s.history = append(s.history, entry)
	case r.Requested != nil, r.Qualified:
		r.RequestedSuccesses++
		entry.Seq = r.RequestedSuccesses
		s.history = append(s.history, entry)
	default:
		s.addRecent(parsed, &entry)
	}

	if r.Requested != nil {
		s.endRequested()
	} else {
		if attempt.Outcome != job.Succeeded || r.Qualified {
			r.pinRecentEnd()
		}
		r.Since, r.After, r.Fresh, s.lastWasRequested = r.Next, time.Time{}, false, false
		s.dropRun()
		if parsed.Delayed() {
			r.After = timeutil.Latest(now, r.Since)
		}
	}
	s.chooseNext(parsed)
}

// makeReceipt makes the run's receipt, if there is a use for one.
func (s *Shard) makeReceipt(parsed *jobstate.Parsed, run *HistoryEntry, result *failover.Bytes) {
	r := &s.record
	wanted := parsed.Flows() && !r.partial()
	if !wanted && r.Queues == "" {
		return
	}
	s.receipt = &Receipt{
		Fire: run.ScheduledAt, Shard: run.Shard, Since: run.Since, Shards: run.Shards,
		Failed: run.Outcome != job.Succeeded, Queues: r.queues(), Unwanted: !wanted, CoversBackfill: coversBackfill(parsed, r),
	}
	s.receipt.First = !run.Since.After(parsed.Created) || r.Fresh && r.Requested == nil
	s.receipt.Repeat = failover.RepeatOf(r.MayHaveStarted || failover.Repeats(run.Cause), run.Attempts)
	if failover.Repeats(run.Cause) {
		s.receipt.Request = run.Request
	}
	if !s.receipt.Failed && parsed.Flows() {
		s.receipt.Result = result
	}
}

func (p *Pending) partial() bool { return p.Requested != nil && p.Requested.Partial }

// Reports tells whether a follow-up may read the results of the run in progress. A run with no receipt
// must store none, as nothing would ever remove them.
func (s *Shard) Reports(parsed *jobstate.Parsed) bool { return parsed.Followed && !s.record.partial() }

func (p *Pending) queues() []string {
	return strings.FieldsFunc(p.Queues, func(c rune) bool { return c == '\n' })
}

// FansOut notes that the running handler is about to put sub-tasks on a queue. That
// is durable when a checkpoint taken now would be. It reports false if the run has
// used too many queues.
func (s *Shard) FansOut(queue string) bool {
	queues := s.record.queues()
	if slices.Contains(queues, queue) {
		return true
	}
	if len(queues) == job.MaxAfter {
		return false
	}
	s.record.Queues = strings.Join(append(queues, queue), "\n")
	s.saveRunning()
	return true
}
