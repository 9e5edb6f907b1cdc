package window

import "time"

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
