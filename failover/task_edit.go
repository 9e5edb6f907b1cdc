package failover

import (
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota/job"
)

// ErrTooLate means that a task's handler has started, or may have.
var ErrTooLate = errors.New("too late: the task has started")

// SubmitTask returns the task that a submission makes of the stored one, which
// may be nil.
func SubmitTask(stored *Task, submitted job.Task, now time.Time) (*Task, error) {
	switch {
	case stored == nil:
		return newTask(submitted, now)
	case stored.oneOff() && stored.begun() && stored.State != TaskFailed:
		return nil, ErrTooLate
	case stored.Since.IsZero():
		return newTask(submitted, now)
	default:
		return stored.edited(submitted, now)
	}
}

func newTask(submitted job.Task, now time.Time) (*Task, error) {
	t := Task{
		State: TaskPending, At: submitted.At.UTC(),
		Schedule: submitted.Schedule, TimeZone: submitted.TimeZone, Param: Bytes(submitted.Param),
	}
	times, err := t.times()
	switch {
	case err != nil:
		return nil, err
	case times == nil:
		t.At = orElse(t.At, now)
		return &t, nil
	}
	t.At = orElse(t.At, times.Next(now).UTC())
	if t.At.IsZero() {
		return nil, errNoFire(t.Schedule)
	}
	t.Since = orElse(times.Latest(t.At.Add(-tick)).UTC(), earliest(now, t.At.Add(-tick)))
	return &t, nil
}

func errNoFire(schedule string) error {
	return fmt.Errorf("Schedule: %q has no fire to come", schedule)
}

// edited applies a submission to a task that recurs, or did. A run that has begun keeps
// its ID and window, and windows tile through the edit. A stopped task stays stopped,
// since the service that it crashed may submit it at each start.
func (t Task) edited(submitted job.Task, now time.Time) (*Task, error) {
	sameTimes := t.Schedule == submitted.Schedule && t.TimeZone == submitted.TimeZone
	t.Schedule, t.TimeZone, t.Param = submitted.Schedule, submitted.TimeZone, Bytes(submitted.Param)
	times, err := t.times()
	if err != nil {
		return nil, err
	}
	at := submitted.At.UTC()

	if t.begun() {
		if !sameTimes {
			t.NextAt = time.Time{}
		}
		if times == nil {
			t.NextAt = dueAfter(t.At, at, now)
		} else if follows(at, latest(t.At, orElse(t.NextAt, times.Next(t.At)))) {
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
			fresh.Since = earliest(t.Since, fresh.Since) // The first run was due already.
		}
		return fresh, err
	}

	t.Last = times == nil
	switch {
	case t.Last:
		t.At = dueAfter(t.Since, at, now)
	case at.After(t.At) && follows(at, t.Since):
		t.At = at
	case !sameTimes:
		t.At = times.Next(latest(now, t.Since)).UTC()
	}
	if t.At.IsZero() {
		return nil, errNoFire(t.Schedule)
	}
	return &t, nil
}

// follows reports whether a run at this time would come after the last, and have another ID.
func follows(at, last time.Time) bool { return at.Truncate(tick).After(last.Truncate(tick)) }

// dueAfter returns at if it follows the last run, and otherwise the first time from now that does.
func dueAfter(last, at, now time.Time) time.Time {
	if follows(at, last) {
		return at
	}
	return latest(now, last.Add(tick))
}

func orElse(t, fallback time.Time) time.Time {
	if t.IsZero() {
		return fallback
	}
	return t
}

// Cancel removes a task whose run has not begun. A recurring task finishes a run that
// has begun, and makes no more. For any other task it is then too late.
func (t Task) Cancel() (*Task, error) {
	switch {
	case !t.begun():
		return nil, nil
	case t.oneOff():
		return nil, ErrTooLate
	}
	t.Schedule, t.TimeZone, t.NextAt = "", "", time.Time{}
	return &t, nil
}

// Move changes when the first run that has not begun is due.
func (t Task) Move(at time.Time) (*Task, error) {
	begun, last := t.begun(), t.Since
	if begun {
		last = t.At
	}
	switch {
	case begun && t.Schedule == "" && t.NextAt.IsZero():
		return nil, ErrTooLate
	case (begun || t.Recurred) && !follows(at, last):
		return nil, fmt.Errorf("At: it has already run for %s", last.Format(time.RFC3339))
	case begun:
		t.NextAt = at
		return &t, nil
	case t.Schedule != "" && !t.Recurred:
		t.Since = earliest(t.Since, at.Add(-tick))
	}
	t.At = at
	return &t, nil
}

// Retry gives a failed task a fresh set of attempts, with the same Run.ID.
func (t Task) Retry() *Task {
	// It has run before, so it can no longer be cancelled as one that never did.
	t.State, t.NotBefore, t.Failed, t.Suspicion, t.Doubt = TaskPending, time.Time{}, 0, Suspicion{}, true
	return &t
}
