package task

import (
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

// FromFormat1 opens the window of the failure that a recurring task of format 1 carries.
// It reports false if there is none. The result must go through ApplyTo.
func (t Record) FromFormat1(w *window.Windows) (_ *Record, ok bool) {
	switch {
	case t.Since.IsZero() || t.Error == "" || t.Open > 0 || t.Stopped:
		return nil, false
	case t.State == Failed:
		return t.close(job.Failed, t.At), true // It was the schedule's last run.
	case !t.Recurred || t.Failed > 0 || t.MayHaveStarted && isInterruption(t.Error):
		return nil, false // The error is that of the current run.
	}

	// The run before the current one failed. Where its window began was not stored, so the
	// ID of a rerun must not claim to stand for the same.
	var since time.Time
	if times, _ := t.times(); times != nil {
		since = times.Latest(t.Since.Add(-jobstate.Resolution)).UTC()
	}
	if since.IsZero() {
		w.Missing = "the run for " + t.Since.Format(time.RFC3339) + " failed, and its window was not stored: " + t.Error
	} else {
		t.change = &window.Change{Failure: &window.Failure{
			Window: window.Window{Since: since, At: t.Since}, Outcome: job.Failed, Qualified: true,
			Error: "the window may have begun earlier, if runs were missed: " + t.Error,
		}}
	}
	t.Error, t.RegularSince = "", t.Since
	return &t, true
}

func isInterruption(text string) bool {
	causes := []error{job.ErrShutdown, job.ErrLeaseLost, job.ErrYield}
	return slices.ContainsFunc(causes, func(cause error) bool { return strings.Contains(text, cause.Error()) })
}
