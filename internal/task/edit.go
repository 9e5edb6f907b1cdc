package task

import (
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/timeutil"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

// ErrTooLate means that a task's handler has started, or may have.
var ErrTooLate = errors.New("too late: the task has started")

// Submit returns the task that a submission makes of the stored one, which
// may be nil.
func Submit(stored *Record, submitted job.Task, now time.Time) (*Record, error) {
	switch {
	case stored == nil:
		return newTask(submitted, now)
	case stored.oneOff() && stored.scheduledRunBegun() && stored.State != Failed:
		return nil, ErrTooLate
	case stored.Since.IsZero():
		return newTask(submitted, now)
	default:
		return stored.edited(submitted, now)
	}
}

func newTask(submitted job.Task, now time.Time) (*Record, error) {
	t := Record{
		State: Pending, At: submitted.At.UTC(),
		Schedule: submitted.Schedule, TimeZone: submitted.TimeZone, Param: failover.Bytes(submitted.Param),
	}
	times, err := t.times()
	switch {
	case err != nil:
		return nil, err
	case times == nil:
		t.At = timeutil.OrElse(t.At, now)
		return &t, nil
	}
	t.At = timeutil.OrElse(t.At, times.Next(now).UTC())
	if t.At.IsZero() {
		return nil, errNoFutureTime(t.Schedule)
	}
	t.Since = timeutil.OrElse(times.Latest(t.At.Add(-jobstate.Resolution)).UTC(), timeutil.Earliest(now, t.At.Add(-jobstate.Resolution)))
	// Its first run will cover past scheduled times, and a cancelled task with this ID may have run the
	// last of them.
	t.Qualified = times.Latest(now).After(t.At)
	return &t, nil
}

func errNoFutureTime(schedule string) error {
	return fmt.Errorf("Schedule: %q has no scheduled time in the future", schedule)
}

// edited applies a submission to a task that recurs, or did. A run that has begun keeps its ID and window,
// and the edit leaves no gap or overlap between windows. A stopped task stays stopped, since the service
// that it crashed may submit it at each start.
func (t Record) edited(submitted job.Task, now time.Time) (*Record, error) {
	sameTimes := t.Schedule == submitted.Schedule && t.TimeZone == submitted.TimeZone
	if !sameTimes {
		t.setSchedule(submitted.Schedule, submitted.TimeZone)
	}
	t.Param = failover.Bytes(submitted.Param)
	times, err := t.times()
	if err != nil {
		return nil, err
	}
	at := submitted.At.UTC()

	if t.scheduledRunBegun() {
		if times == nil {
			t.NextAt = dueAfter(t.At, at, now)
		} else if follows(at, timeutil.Latest(t.At, timeutil.OrElse(t.NextAt, times.Next(t.At)))) {
			t.NextAt = at
		}
		return &t, nil
	}

	if !t.Recurred {
		if sameTimes && at.IsZero() {
			return &t, nil
		}
		fresh, err := newTask(submitted, now)
		if err == nil && times != nil && !t.At.After(now) {
			fresh.Since = timeutil.Earliest(t.Since, fresh.Since) // The first run was due already.
		}
		return fresh, err
	}

	t.ReplacesSchedule = times == nil
	switch {
	case t.ReplacesSchedule:
		t.At = dueAfter(t.Since, at, now)
	case at.After(t.At) && follows(at, t.Since):
		t.At = at
	case !sameTimes || t.At.IsZero():
		t.At = times.Next(timeutil.Latest(now, t.Since)).UTC()
	}
	if t.At.IsZero() {
		return nil, errNoFutureTime(t.Schedule)
	}
	return t.withState(), nil
}

func (t *Record) setSchedule(schedule, zone string) {
	former := t.timing()
	t.Schedule, t.TimeZone, t.Former = schedule, zone, window.Timing{}
	t.NextAt, t.RegularSince = time.Time{}, t.Since
	if schedule == "" || t.scheduledRunBegun() {
		t.Former = former
	}
}

// follows reports whether a run at this time would come after the last, and have another ID.
func follows(at, last time.Time) bool {
	return at.Truncate(jobstate.Resolution).After(last.Truncate(jobstate.Resolution))
}

// dueAfter returns at if it follows the last run, and otherwise the first time from now that does.
func dueAfter(last, at, now time.Time) time.Time {
	if follows(at, last) {
		return at
	}
	return timeutil.Latest(now, last.Add(jobstate.Resolution))
}

// Cancel removes a task whose run has not begun. A recurring task finishes a run that
// has begun, and makes no more; it stays while it has open windows. For any other task it is
// then too late.
func (t Record) Cancel() (*Record, error) {
	if t.scheduledRunBegun() && t.oneOff() {
		return nil, ErrTooLate
	}
	t.setSchedule("", "")
	if !t.scheduledRunBegun() {
		if t.Stopped {
			t.Error = ""
		}
		t.At, t.Stopped = time.Time{}, false
	}
	return t.withState(), nil
}

// Move changes when the first run that has not begun is due.
func (t Record) Move(at time.Time) (*Record, error) {
	begun, last := t.scheduledRunBegun(), t.Since
	if begun {
		last = t.At
	}
	switch {
	case t.At.IsZero(), begun && t.Schedule == "" && t.NextAt.IsZero():
		return nil, ErrTooLate
	case (begun || t.Recurred) && !follows(at, last):
		return nil, fmt.Errorf("At: it has already run for %s", last.Format(time.RFC3339))
	case begun:
		t.NextAt = at
		return &t, nil
	case t.Schedule != "" && !t.Recurred:
		t.Since, t.Qualified = timeutil.Earliest(t.Since, at.Add(-jobstate.Resolution)), t.Qualified || at.Before(t.Since)
	}
	t.At = at
	return &t, nil
}

// Retry gives a failed task a fresh set of attempts, with the same Run.ID. A recurring task
// reruns its open windows, and is resumed if it was stopped.
func (t Record) Retry(w *window.Windows) (*Record, error) {
	switch {
	case t.State == Failed && t.scheduledRunBegun():
		// It has run before, so it can no longer be cancelled as one that never did.
		t.State, t.NotBefore, t.Failed, t.Suspicion, t.MayHaveStarted = Pending, time.Time{}, 0, failover.Suspicion{}, true
		return &t, nil
	case t.Stopped || len(w.Open) > 0:
		next, _ := t.RerunOpen(w, time.Time{}, time.Time{})
		next.resume()
		return next.ApplyTo(w), nil
	case w.Missing != "":
		return nil, fmt.Errorf("it has a failure that can only be dismissed: %s", w.Missing)
	default:
		return nil, fmt.Errorf("it is %s, and only a failed task can be retried", t.State)
	}
}
