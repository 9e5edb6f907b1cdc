package window

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/internal/timeutil"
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
func (w *Windows) Succeed(covered Window) { w.setOpen(w.Open.uncovered(covered)) }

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

// joinKind ranks the ways to join two ranges, from the least harmful.
type joinKind int

const (
	// keepsIDs: the successes in between run again with their own IDs and windows.
	keepsIDs joinKind = iota
	// changesIDs: the boundaries are lost, so the runs get qualified IDs.
	changesIDs
	// undoesDismissal: a dismissed window is open again.
	undoesDismissal
)

// joinCheapest joins the two neighbours for which that does the least harm.
func joinCheapest(open, dismissed Ranges, past Past) Ranges {
	best, bestKind, bestCost := -1, keepsIDs, int64(0)
	for i := range len(open) - 1 {
		kind, cost := joinCost(open[i], open[i+1], dismissed, past)
		if best < 0 || kind < bestKind || kind == bestKind && cost < bestCost {
			best, bestKind, bestCost = i, kind, cost
		}
	}
	a, b := open[best], open[best+1]
	joined := a
	joined.Until, joined.Joined = timeutil.Latest(b.Until, a.Until), true
	if bestKind != keepsIDs {
		joined.Qualified, joined.Timing, joined.Step = true, cmp.Or(a.Timing, b.Timing), max(a.step(), b.step())
		if joined.Timing == (Timing{}) && past.Timing.HasPeriods() {
			joined.Timing = past.Timing
		}
		if joined.Timing != (Timing{}) {
			joined.Step = 0
		}
	}
	return slices.Replace(slices.Clone(open), best, best+2, joined)
}

// joinCost returns how a and b would be joined, and how many milliseconds that would harm.
func joinCost(a, b Range, dismissed Ranges, past Past) (joinKind, int64) {
	gap := b.Since.UnixMilli() - a.Until.UnixMilli()
	if gap > 0 && dismissed.overlaps(a.Until, b.Since) {
		return undoesDismissal, gap
	}
	regular := a.Timing == past.Timing && b.Timing == past.Timing && a.Timing != (Timing{}) && !a.Qualified && !b.Qualified
	if regular && gap >= 0 && !a.Until.Before(past.RegularSince) && !past.Irregular.overlaps(a.Until, b.Since) {
		return keepsIDs, gap
	}
	cost := max(gap, 0)
	for _, r := range [2]Range{a, b} {
		if !r.Qualified {
			cost += r.Until.UnixMilli() - r.Since.UnixMilli()
		}
	}
	return changesIDs, cost
}

// MaxIrregular is how many ranges of irregular windows a shard remembers one by one.
// Older ones become one Unknown range.
const MaxIrregular = 128

// Subject says whose windows a record holds, within one job.
type Subject struct {
	// Generation and Shard are those that the runs had.
	Generation int64
	Shard      int
	// Trigger is the time, in microseconds, of a trigger. Each failed one has a record
	// of its own, as it has its own parameter and cannot be joined with another.
	Trigger int64
}

// SubjectOf returns the subject of a shard's window.
func SubjectOf(generation int64, shard int, w Window) Subject {
	if w.Since.Equal(w.At) {
		return Subject{generation, shard, w.At.UnixMicro()}
	}
	return Subject{Generation: generation, Shard: shard}
}

// Change is what the end of a run means for its shard's windows. It is stored in one
// transaction with that end.
type Change struct {
	Subject
	// Irregular holds scheduled windows that were not one period of the schedule, as
	// after a catch-up. A later rerun or backfill must give their IDs the same windows.
	Irregular Ranges

	// Failure, if set, opens a window. Inputs and Past go with it.
	Failure *Failure
	Inputs  Inputs
	Past    Past

	// Success, if set, is the window of a run that succeeded. If it Supersedes, it closes
	// all earlier windows and the shard's failed triggers too.
	Success    *Window
	Supersedes bool
}

// Apply makes the change to a subject's record and its irregular windows.
func (c *Change) Apply(w *Windows, irregular *Ranges) {
	for _, r := range c.Irregular {
		*irregular = irregular.withWindow(r).shortened(MaxIrregular)
	}
	switch {
	case c.Failure != nil:
		past := c.Past
		past.Irregular, w.Inputs = *irregular, c.Inputs
		w.Fail(*c.Failure, past)
	case c.Supersedes:
		w.Missing = ""
		w.Succeed(Window{time.Time{}, c.Success.At})
	case c.Success != nil:
		w.Succeed(*c.Success)
	}
}
