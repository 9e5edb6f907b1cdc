package failover

import (
	"slices"
	"strings"
	"time"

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
	CoversBackfill bool   `json:"coversBackfill,omitempty"`
	Repeat         Repeat `json:"repeat,omitempty"`
	// Result is nil unless the run set one.
	Result *Bytes `json:"result,omitempty"`
	// Queues hold the run's sub-tasks.
	Queues []string `json:"queues,omitempty"`

	// Unwanted means that nobody reads it. The write then only clears up after a fan-out.
	Unwanted bool `json:"-"`
}

// close ends the named run for good, and names the next.
func (s *Shard) close(rules *Rules, now time.Time, attempt Attempt, result *Bytes) {
	r := &s.record
	note := Note{
		Attempt: attempt, Shard: s.index, Shards: rules.Spec.Shards, Generation: rules.Generation,
		Since: r.Since, ScheduledAt: r.Next, Attempts: r.Failed + 1, Node: s.node, Noted: now.Truncate(tick), Qualified: r.Qualified,
	}
	if e := r.Errand; e != nil {
		note.Cause, note.Request, note.Since, note.Shard, note.Shards = e.Cause, e.Place.ID, e.Since, e.Shard, e.Shards
		note.Of, note.Mends = e.Of, e.Mends && attempt.Outcome == Succeeded
		if e.Param != rules.Spec.Param {
			note.Param = &e.Param
		}
	}
	s.sign(rules, &note, result)
	s.changeWindows(rules, &note)
	r.Suspicion = Suspicion{}

	switch r.Last, r.State = attempt, Held; {
	case attempt.Outcome != Succeeded:
		r.Failures++
		note.Seq = r.Failures
		s.notes = append(s.notes, note)
	case note.Mends:
		r.Mends++
		note.Seq = r.Mends
		s.notes = append(s.notes, note)
	case r.Errand != nil, r.Qualified:
		r.Errands++
		note.Seq = r.Errands
		s.notes = append(s.notes, note)
	default:
		s.tally(rules, &note)
	}

	if r.Errand != nil {
		s.endErrand()
	} else {
		if attempt.Outcome != Succeeded || r.Qualified {
			r.breakTally()
		}
		r.Since, r.After, r.Fresh, s.ranErrand = r.Next, time.Time{}, false, false
		s.dropRun()
		if rules.Delayed() {
			r.After = latest(now, r.Since)
		}
	}
	s.name(rules)
}

// sign makes the run's receipt, if there is a use for one.
func (s *Shard) sign(rules *Rules, run *Note, result *Bytes) {
	r := &s.record
	wanted := rules.Flows() && !r.partial()
	if !wanted && r.Queues == "" {
		return
	}
	s.receipt = &Receipt{
		Fire: run.ScheduledAt, Shard: run.Shard, Since: run.Since, Shards: run.Shards,
		Failed: run.Outcome != Succeeded, Queues: r.queues(), Unwanted: !wanted, CoversBackfill: rules.coversBackfill(r),
	}
	s.receipt.First = !run.Since.After(rules.Created) || r.Fresh && r.Errand == nil
	s.receipt.Repeat = RepeatOf(r.Doubt || Repeats(run.Cause), run.Attempts)
	if Repeats(run.Cause) {
		s.receipt.Request = run.Request
	}
	if !s.receipt.Failed && rules.Flows() {
		s.receipt.Result = result
	}
}

func (p *Pending) partial() bool { return p.Errand != nil && p.Errand.Partial }

// Reports tells whether a follow-up may read the results of the run in hand. Those of a
// run with no receipt would never be cleared away.
func (s *Shard) Reports(rules *Rules) bool { return rules.Followed && !s.record.partial() }

// Flows reports whether the job follows another or is followed.
func (r *Rules) Flows() bool { return r.Followed || len(r.Spec.After) > 0 }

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
