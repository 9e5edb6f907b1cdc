package task

import (
	"fmt"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/timeutil"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
	"github.com/rota/rota/job/schedule"
)

// State says where a task stands.
type State string

// A task that succeeds is removed, or is pending again if it recurs.
const (
	Pending State = "pending"
	Running State = "running"
	Failed  State = "failed"
)

// Record is the durable state of a delayed task. Every write to it is a
// compare-and-swap, so of a claim and a cancel only one can win. Its transitions
// return a changed copy, or nil for a task that is to be removed.
//
// State, Owner and NotBefore or At come first, where a partition's owner finds
// them without decoding the rest.
type Record struct {
	State State `json:"state"`
	// Owner is the node that claimed a running task. It keeps the task when the
	// partition moves, so a slow task holds up neither the move nor its neighbours.
	Owner string `json:"owner,omitempty"`
	// NotBefore is the end of a back-off, and never before the run's ScheduledAt. It is always
	// set for a rerun.
	NotBefore time.Time `json:"notBefore,omitzero"`
	// At and Since are the scheduled run's ScheduledAt and Since. Since is zero unless the task
	// recurs or did, and At is zero once its schedule has ended.
	At    time.Time `json:"at"`
	Since time.Time `json:"since,omitzero"`

	Schedule string `json:"schedule,omitempty"`
	TimeZone string `json:"timeZone,omitempty"`
	// Former is a schedule that was cancelled, or replaced after the run at At began. Runs keep its zone.
	Former window.Timing `json:"former,omitzero"`
	// Qualified is as in RunWindow, for the run at At.
	Qualified bool `json:"qualified,omitempty"`
	// Stopped means that the schedule waits for an operator.
	Stopped bool `json:"stopped,omitempty"`
	// Recurred means that an earlier scheduled time has run, so Since ends a real window.
	Recurred bool `json:"recurred,omitempty"`
	// NextAt is when the run after this one is due, if an edit said so after this one began.
	NextAt time.Time `json:"nextAt,omitzero"`
	// ReplacesSchedule marks the one run that an edit has put in place of the schedule.
	ReplacesSchedule bool           `json:"last,omitempty"`
	Param            failover.Bytes `json:"param,omitempty"`

	// Reports marks a sub-task whose result a follow-up may read.
	Reports bool `json:"reports,omitempty"`

	failover.Attempts
	// Error is that of the latest attempt.
	Error string `json:"error,omitempty"`

	OpenWindows
}

// Due returns when a pending task may start.
func (t Record) Due() time.Time {
	if t.Rerun != nil {
		return t.NotBefore
	}
	return timeutil.Latest(t.At, t.NotBefore)
}

// Retrying reports whether an attempt at the current run has failed, and the run has not ended.
func (t Record) Retrying() bool { return t.Failed > 0 && t.State != Failed }

// scheduledRunBegun reports whether a handler has seen the run at At, or may have.
func (t Record) scheduledRunBegun() bool {
	return t.Rerun == nil && (t.State == Running || t.Begun() || t.State == Failed && t.Since.IsZero())
}

// oneOff reports whether the task never had a schedule, or an edit replaced its schedule with this one run.
func (t Record) oneOff() bool { return t.Since.IsZero() || t.ReplacesSchedule }

// times returns nil unless the task recurs.
func (t Record) times() (*schedule.Schedule, error) {
	return jobstate.FireTimes(window.Timing{Schedule: t.Schedule, TimeZone: t.TimeZone})
}

// NewSubTask returns the task that a run for the given scheduled time makes by fanning out.
func NewSubTask(submitted job.Task, fire time.Time, reports bool) *Record {
	return &Record{State: Pending, At: timeutil.OrElse(submitted.At, fire).UTC(), Param: failover.Bytes(submitted.Param), Reports: reports}
}

// NextAttempt returns the suspicion under which a claim would start the task. It reports
// false if the claim would only record a crash.
func (t Record) NextAttempt() (_ failover.Suspicion, starts bool) {
	if t.State != Running {
		return t.Suspicion, true
	}
	after := t.AfterCrash()
	return after, !after.Isolated()
}

// Claim takes a task that is due, or whose owner is gone. The result is running for self,
// as the only suspect there, unless an orphan must back off first or is stopped.
func (t Record) Claim(self string, now time.Time, random float64) *Record {
	if t.State == Running {
		t.State, t.Owner = Pending, ""
		notBefore := t.Crashed(now, random)
		switch {
		case t.CrashedTooOften():
			t.Error = fmt.Sprintf("stopped: its node died during %d attempts, and it was the only suspect in the last two", t.Seen())
			return t.close(job.Failed, now)
		case !notBefore.IsZero():
			t.NotBefore = timeutil.Latest(t.current().At, notBefore)
			return &t
		}
	}
	if t.Rerun == nil {
		if times, _ := t.times(); times != nil && !t.scheduledRunBegun() {
			t.At = timeutil.Latest(t.At, times.Latest(now).UTC())
		}
		t.NotBefore = time.Time{}
	}
	t.State, t.Owner, t.Suspicion = Running, self, t.During(failover.Overlap{})
	return &t
}

// Beside records which other suspects run in the process of a claimed task.
func (t Record) Beside(o failover.Overlap) *Record {
	t.Suspicion = t.During(o)
	return &t
}

// Unclaim puts back a task whose handler was never called.
func (t Record) Unclaim() *Record {
	t.State, t.Owner, t.Alone = Pending, "", false
	return &t
}

// End records how the handler of a running task returned.
func (t Record) End(parsed *jobstate.Parsed, ending failover.Ending, now time.Time, random float64) *Record {
	outcome := t.Outcome(&parsed.Spec, ending)
	if outcome == job.Retrying {
		t.NotBefore = timeutil.Latest(t.current().At, t.RetryAt(&parsed.Spec, now, random))
	}
	t.State, t.Owner, t.Error = Pending, "", ending.Text()
	t.Returned(ending, outcome)
	switch outcome {
	case job.Interrupted, job.Retrying:
		return &t
	case job.Failed:
		t.Failed++ // A failed task stays, and shows how many attempts it had.
	}
	return t.close(outcome, now)
}

// Run describes the attempt at a claimed task.
func (t Record) Run(parsed *jobstate.Parsed, id string, partition int, token int64) job.Run {
	current := t.current()
	run := job.Run{
		Job: parsed.Spec.Name, TaskID: id, Shard: partition, Shards: parsed.Spec.Shards, Param: string(t.Param),
		ID:    parsed.IDPrefix + "task/" + names.Escape(id) + "/" + current.At.Format(jobstate.IDTime),
		Since: current.Since, ScheduledAt: current.At,
		Token: token,
	}
	t.Describe(&run)
	if current.Qualified {
		run.ID += "/since/" + current.Since.Format(jobstate.IDTime)
	}
	if t.Rerun != nil {
		run.Cause = job.Rerun
	}
	if times, _ := jobstate.FireTimes(current.Timing); times != nil {
		run.Since, run.ScheduledAt = current.Since.In(times.Location()), current.At.In(times.Location())
		run.Folded = times.Count(current.Since, current.At.Add(-1))
	}
	return run
}
