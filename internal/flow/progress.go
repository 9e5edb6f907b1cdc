package flow

import (
	"slices"
	"time"
)

// ProgressReader tells what receipts do not. An answer may cost a read of etcd, so while all goes
// well Step asks only about sub-tasks. After any answer other than Finished or Deleted, the reader
// must arrange for another step.
type ProgressReader interface {
	// SubTasks says how far a window's sub-tasks have come, and on which queue.
	SubTasks(window Window) (_ Progress, queue string)
	// Runs says whether a job still has runs to make in a span. It must not answer Finished if the
	// job's receipts are out of date there.
	Runs(job string, span Span) Progress
}

// Progress is how far some runs or sub-tasks have come.
type Progress int

const (
	// Unknown means that it is too early to read again.
	Unknown Progress = iota
	// Pending work is in progress or requested. Paused work waits for a resume.
	Pending
	Paused
	// Failed work waits for an operator.
	Failed
	// Finished means that nothing is left to do. Deleted means that the sub-tasks' queue was deleted.
	Finished
	Deleted
)

// Unfinished holds the windows of a job that are open, or for which runs are requested.
type Unfinished struct {
	// Requested spans reach from the start of a request's first window to the end of its last.
	Requested []Span
	// Unlisted means that there may be open windows whose times are not known.
	Unlisted bool

	open     Spans
	triggers []time.Time
}

// AddOpen adds one or more consecutive open windows.
func (u *Unfinished) AddOpen(span Span) {
	if span.IsTrigger() {
		u.triggers = append(u.triggers, span.At)
	} else if len(u.open.gaps(span)) > 0 {
		u.open = u.open.with(span)
	}
}

// Progress answers ProgressReader.Runs.
func (u *Unfinished) Progress(span Span) Progress {
	i := u.open.search(span.Since.Add(1))
	// A rerun of several windows may begin or end with a trigger, and have others between.
	requested := func(r Span) bool { return !r.Since.After(span.At) && r.At.After(span.Since) || r.At.Equal(span.At) }
	switch {
	case i < len(u.open) && u.open[i].Overlaps(span), slices.ContainsFunc(u.triggers, span.Holds):
		return Failed
	case u.Unlisted, slices.ContainsFunc(u.Requested, requested):
		return Pending
	default:
		return Finished
	}
}
