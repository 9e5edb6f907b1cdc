package flow

import (
	"slices"
	"time"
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
