package window

import (
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/job"
)

const (
	// MaxRanges is how many ranges of open windows one record holds before it joins some.
	MaxRanges = 256
	// ErrorsKept is how many of a record's newest failures keep their error.
	ErrorsKept = 3
	// maxErrorBytes is how much of each error is kept. History holds more of it.
	maxErrorBytes = 512
	// maxDismissed is how many dismissed ranges are remembered one by one.
	maxDismissed = 16
)

// Windows is the record of the open windows of one shard, failed trigger or recurring task.
type Windows struct {
	Inputs
	Open Ranges `json:"open,omitempty"`
	// Errors holds the newest failures that are still open, oldest first.
	Errors []Failure `json:"errors,omitempty"`
	// Dismissed holds what an operator has closed, so that a join does not open it again.
	Dismissed Ranges `json:"dismissed,omitempty"`
	// Missing, if set, says why there may be open windows whose times are not known. It
	// counts as one open window, which only a dismissal with no bounds closes.
	Missing string `json:"missing,omitempty"`
}

// Inputs is what a rerun needs besides the window. It is stored with the windows, since
// the job may be resized any number of times before they are rerun.
type Inputs struct {
	// Shards is how many shards the job had.
	Shards     int    `json:"shards,omitempty"`
	ShardParam string `json:"shardParam,omitempty"`
	// Param is set if the run had a parameter of its own.
	Param *string `json:"param,omitempty"`
	// Direct marks a trigger that came from an operator, not from an upstream job.
	Direct bool `json:"direct,omitempty"`
}

// Failure is a run that failed, was lost or was given up.
type Failure struct {
	Window
	Outcome job.Outcome `json:"outcome"`
	Error   string      `json:"error,omitempty"`
	// Qualified is as in Range.
	Qualified bool `json:"-"`
}

// Past says what is known of the runs between the failures. With the zero value nothing
// is, so a join loses the boundaries of the runs.
type Past struct {
	// Timing is the present schedule. Since RegularSince, every run has covered exactly
	// one of its periods, except for the runs in Irregular.
	Timing       Timing
	RegularSince time.Time
	Irregular    Ranges
}

// Count returns the number of open windows.
func (w *Windows) Count() int {
	if w.Missing != "" {
		return w.Open.Count() + 1
	}
	return w.Open.Count()
}

// Empty reports whether nothing is open, so that the record can be removed.
func (w *Windows) Empty() bool { return len(w.Open) == 0 && w.Missing == "" }

// Fail opens a window, unless it is open already.
func (w *Windows) Fail(f Failure, past Past) {
	single := Single(f.Window, past.Timing)
	single.Qualified = f.Qualified
	w.Open = w.Open.withWindow(single)
	for len(w.Open) > MaxRanges {
		w.Open = joinCheapest(w.Open, w.Dismissed, past)
	}
	f.Window, f.Error = Window{single.Since, single.Until}, strings.ToValidUTF8(f.Error[:min(len(f.Error), maxErrorBytes)], "")
	others := slices.DeleteFunc(slices.Clone(w.Errors), func(other Failure) bool { return other.At.Equal(f.At) })
	w.Errors = append(others[max(0, len(others)+1-ErrorsKept):], f)
}

// Succeed closes the windows that lie wholly within the one that a run has covered.
func (w *Windows) Succeed(covered Window) {
	w.setOpen(w.Open.uncovered(covered))
}

// Dismiss closes the windows that end between from and to, as in Ranges.Split, and
// returns their number.
func (w *Windows) Dismiss(from, to time.Time) int {
	dismissed, open := w.Open.Split(from, to)
	for _, r := range dismissed {
		w.Dismissed = w.Dismissed.With(Unknown(r.Since, r.Until)).shortened(maxDismissed)
	}
	w.setOpen(open)
	return dismissed.Count()
}

// setOpen can leave one range more than MaxRanges for each range that it splits. Only
// a failure joins ranges, so that a rerun which succeeds never opens a window.
func (w *Windows) setOpen(open Ranges) {
	w.Open = open
	w.Errors = slices.DeleteFunc(slices.Clone(w.Errors), func(f Failure) bool { return !open.Has(f.Window) })
}
