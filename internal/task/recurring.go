package task

import (
	"cmp"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/timeutil"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
	"github.com/rota/rota/job/schedule"
)

// OpenWindows is what a task's record holds about its open windows and their reruns. The windows
// themselves have a key of their own, which is only written together with the task.
type OpenWindows struct {
	// Open counts the open windows, and OpenError is the newest one's error.
	Open      int    `json:"open,omitempty"`
	OpenError string `json:"openError,omitempty"`
	// RegularSince is as in window.Past.
	RegularSince time.Time `json:"regularSince,omitzero"`

	// Rerun, if set, is the run that the task's state and attempts are about. The run at
	// At then waits, and has not begun. Reruns holds the windows to rerun after it.
	Rerun  *RunWindow    `json:"rerun,omitempty"`
	Reruns window.Ranges `json:"reruns,omitempty"`
	RerunRequests

	// change is an edit of the open windows that is yet to be stored. unsuccessful is a rerun to add to history.
	change       *window.Change
	unsuccessful *RerunEnd
}

// RunWindow is what identifies one run of a task.
type RunWindow struct {
	window.Window
	// Timing is the schedule that the window comes from, if that is known.
	Timing window.Timing `json:"timing,omitzero"`
	// Qualified means that the run's ID names the start of its window too.
	Qualified bool `json:"qualified,omitempty"`
}

// current returns the run that the task's state is about.
func (t Record) current() RunWindow {
	if t.Rerun != nil {
		return *t.Rerun
	}
	return RunWindow{window.Window{Since: t.Since, At: t.At}, t.timing(), t.Qualified}
}

// timing returns the schedule that the run at At comes from.
func (t Record) timing() window.Timing {
	return cmp.Or(t.Former, window.Timing{Schedule: t.Schedule, TimeZone: t.TimeZone})
}

// HeldBack returns the first scheduled run that must wait for the current one, if that
// started at the given time. It is zero if there is none, or if it counts from that run's end.
func (t Record) HeldBack(started time.Time) time.Time {
	if t.Rerun != nil {
		return t.At
	}
	if !t.NextAt.IsZero() {
		return t.NextAt
	}
	times, _ := t.times()
	if times == nil || times.Kind() == schedule.Delay {
		return time.Time{}
	}
	return times.Next(timeutil.Latest(t.At, started)).UTC()
}

// close ends the current run for good. If a recurring task's run did not succeed, its window is opened and
// the schedule goes on.
func (t Record) close(outcome job.Outcome, now time.Time) *Record {
	if t.Since.IsZero() {
		if outcome == job.Succeeded {
			return nil
		}
		t.State = Failed
		return &t
	}

	run, wasRerun, crashes, failure := t.current(), t.Rerun != nil, t.CrashedTooOften(), t.Error
	if outcome != job.Succeeded {
		t.change = &window.Change{
			Failure: &window.Failure{Window: run.Window, Outcome: outcome, Error: t.Error, Qualified: run.Qualified},
			Past:    window.Past{Timing: run.Timing, RegularSince: t.RegularSince},
		}
		if wasRerun {
			t.unsuccessful = &RerunEnd{Outcome: job.Failed, Window: run.Window, Error: t.Error}
		}
	} else if wasRerun {
		t.change = &window.Change{Success: &run.Window}
	}
	t.dropAttempts()
	if !wasRerun {
		t.advance(now)
	}
	if crashes {
		if !wasRerun && len(t.Reruns) > 0 {
			t.unsuccessful = &RerunEnd{Outcome: job.Missed}
		}
		t.Reruns = nil
		if !t.At.IsZero() {
			t.Stopped, t.Error = true, failure // The window's error goes if that is dismissed.
		}
	}
	// Reruns and scheduled runs take turns, so that neither starves the other.
	if !wasRerun || t.At.IsZero() || t.At.After(now) {
		t.takeRerun(now)
	}
	return t.withState()
}

// dropAttempts forgets the attempts at the current run.
func (t *Record) dropAttempts() {
	t.State, t.NotBefore, t.Rerun = Pending, time.Time{}, nil
	t.Attempts, t.Error = failover.Attempts{}, ""
}

// advance chooses the scheduled run after the one at At.
func (t *Record) advance(now time.Time) {
	// Only a task with open windows has to know which of its successes a rerun could reproduce.
	if run := t.current(); t.Open == 0 {
		t.RegularSince = time.Time{}
	} else if run.Qualified || t.Former != (window.Timing{}) || window.Single(run.Window, run.Timing).Timing == (window.Timing{}) {
		t.RegularSince = run.At
	}
	t.Since, t.At, t.NextAt = t.At, t.NextAt, time.Time{}
	t.Recurred, t.Qualified, t.ReplacesSchedule = true, false, t.Schedule == "" && !t.At.IsZero()
	if t.Schedule != "" {
		t.Former = window.Timing{}
	}
	t.chooseNext(now)
}

// chooseNext sets At to the schedule's next scheduled time, if At is not set.
func (t *Record) chooseNext(now time.Time) {
	switch times, err := t.times(); {
	case !t.At.IsZero():
	case err != nil:
		// A newer build submitted this schedule. Stop the task where an operator will see it, and do not
		// remove it.
		t.Stopped, t.Error = true, err.Error()
	case times == nil:
	case times.Kind() == schedule.Delay:
		t.At = times.Next(timeutil.Latest(t.Since, now)).UTC()
	default:
		t.At = times.Next(t.Since).UTC()
	}
}

// takeRerun makes the oldest window that waits for a rerun the current run, unless
// another has begun.
func (t *Record) takeRerun(now time.Time) {
	if len(t.Reruns) == 0 || t.Rerun != nil || t.scheduledRunBegun() || t.Stopped {
		return
	}
	oldest := t.Reruns[0]
	t.Rerun = &RunWindow{oldest.Window(0), cmp.Or(oldest.Timing, t.timing()), oldest.Qualified}
	_, t.Reruns = t.Reruns.Split(t.Rerun.At, t.Rerun.At)
	t.State, t.NotBefore, t.MayHaveStarted = Pending, timeutil.Latest(t.Rerun.At, now), true
}

// withState returns the task in the state that follows from what it has left to do, or nil
// if that is nothing. It stays, as failed, for as long as it has open windows.
func (t Record) withState() *Record {
	switch {
	case t.Rerun != nil || t.scheduledRunBegun():
	case t.Stopped, t.At.IsZero() && (t.Open > 0 || t.change != nil):
		t.State = Failed
	case t.At.IsZero():
		return nil
	default:
		t.State = Pending
	}
	return &t
}

// ChangesWindows reports whether the task must go through ApplyTo before it is stored.
func (t Record) ChangesWindows() bool { return t.change != nil }

// ApplyTo brings the task's record of open windows up to date with the run that has
// closed, and returns the task to store with it.
func (t Record) ApplyTo(w *window.Windows) *Record {
	if t.change != nil {
		t.change.Apply(w, new(window.Ranges))
	}
	t.change, t.Open, t.OpenError = nil, w.Count(), w.Missing
	if n := len(w.Errors); n > 0 {
		t.OpenError = w.Errors[n-1].Error
	}
	return t.withState()
}

// RerunOpen asks for reruns of the open windows that end between from and to, as in
// Ranges.Split, and resumes a stopped task. It returns the windows that it added.
func (t Record) RerunOpen(w *window.Windows, from, to time.Time) (_ *Record, added int) {
	wanted := w.Open.Between(from, to)
	if t.Rerun != nil {
		_, wanted = wanted.Split(t.Rerun.At, t.Rerun.At)
	}
	waiting, others := t.Reruns.Split(from, to)
	added = wanted.Count() - waiting.Count()
	if added <= 0 || t.Since.IsZero() {
		return &t, 0
	}
	for _, r := range wanted {
		others = others.With(r)
	}
	if t.RerunsLeft() == 0 {
		t.RerunRequests = RerunRequests{}
	}
	t.Reruns = others
	t.resume()
	return t.ApplyTo(w), added
}

func (t *Record) resume() {
	if t.Stopped {
		t.Stopped, t.Error, t.State = false, "", Pending
		t.chooseNext(time.Time{})
	}
	t.takeRerun(time.Time{})
}

// HasRerun reports whether a rerun is waiting or in progress for a window that ends between
// from and to, as in window.Ranges.Split.
func (t Record) HasRerun(from, to time.Time) bool {
	current := t.Rerun != nil && !t.Rerun.At.Before(from) && (to.IsZero() || !t.Rerun.At.After(to))
	return current || len(t.Reruns.Between(from, to)) > 0
}

// Dismissed returns the task after some of its windows were dismissed. Those are no longer
// rerun, but for one whose handler is running.
func (t Record) Dismissed(w *window.Windows) *Record {
	var waiting window.Ranges
	for _, r := range t.Reruns {
		waiting = append(waiting, w.Open.Between(r.Window(0).At, r.Until)...)
	}
	t.keepReruns(waiting, t.Rerun != nil && w.Open.Has(t.Rerun.Window))
	return t.ApplyTo(w)
}

// WithoutReruns withdraws the task's reruns, but for one whose handler is running. Their
// windows stay open.
func (t Record) WithoutReruns() *Record {
	t.keepReruns(nil, false)
	return t.withState()
}

// keepReruns drops the reruns that are not in waiting, and the current one unless it is wanted or running.
func (t *Record) keepReruns(waiting window.Ranges, wanted bool) {
	before := t.RerunsLeft()
	t.Reruns = waiting
	if t.Rerun != nil && t.State != Running && !wanted {
		t.dropAttempts()
		t.takeRerun(time.Time{})
	}
	if t.RerunsLeft() < before {
		t.unsuccessful = &RerunEnd{Outcome: job.Missed}
	}
}

// RerunsLeft counts the reruns that have been asked for and have not closed.
func (t Record) RerunsLeft() int {
	if t.Rerun != nil {
		return t.Reruns.Count() + 1
	}
	return t.Reruns.Count()
}
