package flow

import (
	"slices"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/timeutil"
)

// State is a follow-up's progress. Its transitions return a changed copy.
type State struct {
	// After lists the upstreams that the state is for.
	After []string `json:"after"`
	// Start is where the follow-up's windows begin. All time after it is released, given
	// up or waiting. Earlier fires get a run only if they are backfilled.
	Start time.Time `json:"start,omitzero"`
	// Scheduled is the time up to which the job has run on a schedule of its own.
	Scheduled time.Time `json:"scheduled,omitzero"`
	// Unfollowed reaches from End to the time when the job last got a new upstream. That upstream
	// stored no receipts before then, which explains a gap that begins in this span.
	Unfollowed Span `json:"unfollowed,omitzero"`

	// Decided holds the time that has been released or given up. The gaps between its spans wait.
	Decided Spans `json:"released,omitempty"`
	// Triggers lists decided triggers: the latest ones, and any for which an upstream has receipts.
	Triggers []time.Time `json:"triggers,omitempty"`
	// AwaitingSuccess holds the released windows that have not succeeded yet, and Last is the latest
	// one that has. The results of both are kept for a rerun.
	AwaitingSuccess []Span `json:"open,omitempty"`
	Last            Span   `json:"last,omitzero"`

	// GivenUp holds the windows that will get no run, until they have been stored as
	// open windows of the job's shards.
	GivenUp []GivenUpWindow `json:"givenUp,omitempty"`
	// Incomplete holds the open windows that lack some results. If an upstream is rerun for one, its
	// new results are kept until that window is closed.
	Incomplete []Span `json:"incomplete,omitempty"`
	// HistoryEntries counts the entries written for windows that were given up.
	HistoryEntries int `json:"lost,omitempty"`

	// LeavesResults lists the upstreams that left results or sub-tasks for the last window.
	LeavesResults []string `json:"reporting,omitempty"`

	// Blocked counts the blocked windows, and OldestBlocked describes the oldest. Format 1 stored only
	// the count.
	Blocked       int           `json:"blocked,omitempty"`
	OldestBlocked BlockedWindow `json:"stall,omitzero"`
}

// Equal reports whether two states mean the same.
func (s *State) Equal(o *State) bool {
	return slices.Equal(s.After, o.After) && slices.Equal(s.LeavesResults, o.LeavesResults) &&
		s.Start.Equal(o.Start) && s.Scheduled.Equal(o.Scheduled) && s.Unfollowed.equal(o.Unfollowed) &&
		slices.EqualFunc(s.Decided, o.Decided, Span.equal) && slices.EqualFunc(s.Triggers, o.Triggers, time.Time.Equal) &&
		slices.EqualFunc(s.AwaitingSuccess, o.AwaitingSuccess, Span.equal) && s.Last.equal(o.Last) &&
		slices.EqualFunc(s.GivenUp, o.GivenUp, func(a, b GivenUpWindow) bool { return a.equal(b.Span) }) &&
		slices.EqualFunc(s.Incomplete, o.Incomplete, Span.equal) && s.HistoryEntries == o.HistoryEntries &&
		s.Blocked == o.Blocked && s.OldestBlocked.equal(o.OldestBlocked.Span) &&
		s.OldestBlocked.Reason == o.OldestBlocked.Reason && s.OldestBlocked.Job == o.OldestBlocked.Job
}

// Empty reports whether there is nothing to store: the job has no upstreams and no windows left to open.
func (s *State) Empty() bool { return len(s.After) == 0 && len(s.GivenUp) == 0 }

// IsDecided reports whether a fire has been released or given up.
func (s *State) IsDecided(fire time.Time) bool {
	if jobstate.OffSchedule(fire) {
		return slices.ContainsFunc(s.Triggers, fire.Equal)
	}
	i := s.Decided.search(fire)
	return i < len(s.Decided) && s.Decided[i].Holds(fire)
}

// End returns the latest time that has been released or given up, or else Start.
func (s *State) End() time.Time {
	if len(s.Decided) == 0 {
		return s.Start
	}
	return timeutil.Latest(s.Decided[len(s.Decided)-1].At, s.Start)
}

// undecided returns the parts of a span that are neither released nor given up.
func (s *State) undecided(span Span) []Span {
	switch {
	case !span.IsTrigger():
		return s.Decided.gaps(span)
	case s.IsDecided(span.At):
		return nil
	default:
		return []Span{span}
	}
}

// Needs reports whether the follow-up needs an upstream's fire. overLimit says whether the fire is
// past the retention limits.
func (s *State) Needs(f *Fire, overLimit bool) bool {
	span := f.Span()
	return len(s.undecided(span)) > 0 || s.Last.Overlaps(span) ||
		slices.ContainsFunc(s.AwaitingSuccess, span.Overlaps) || !overLimit && slices.ContainsFunc(s.Incomplete, span.Overlaps)
}

// Awaits reports whether a time is in a released window that has not succeeded yet.
func (s *State) Awaits(fire time.Time) bool {
	return slices.ContainsFunc(s.AwaitingSuccess, func(window Span) bool { return window.Holds(fire) })
}

// AboutToRead reports whether an upstream's fire is in a released window that some shard of the
// follow-up has not run yet. own is the follow-up's receipts.
func (s *State) AboutToRead(f *Fire, own *Receipts) bool {
	span := f.Span()
	return slices.ContainsFunc(s.AwaitingSuccess, func(window Span) bool { return window.Overlaps(span) && !own.Fire(window.At).AllRan() })
}

// Release marks a window as handed to the follow-up's shards.
func (s State) Release(window Window) State {
	s.AwaitingSuccess = append(slices.Clip(s.AwaitingSuccess), window.Span)
	if len(window.Fires) > 0 {
		s.LeavesResults = nil
	}
	for _, f := range window.Fires {
		if (f.results > 0 || len(f.queues) > 0) && !slices.Contains(s.LeavesResults, f.Job) {
			s.LeavesResults = append(s.LeavesResults, f.Job)
		}
	}
	return s.MarkDecided(window.Span)
}

// MarkDecided marks a span as released or given up.
func (s State) MarkDecided(span Span) State {
	if span.IsTrigger() {
		s.Triggers = append(slices.Clip(s.Triggers), span.At)
	} else {
		s.Decided = s.Decided.with(span)
	}
	return s
}

// triggersKept is more than a shard's history holds. So a rerun of a trigger from that history
// does not release it again.
const triggersKept = 50

// Prune forgets the windows for which the follow-up's own receipts show success, and the old
// triggers for which no upstream has receipts.
func (s State) Prune(own *Receipts, upstreams []Upstream) State {
	s.AwaitingSuccess = slices.DeleteFunc(slices.Clone(s.AwaitingSuccess), func(window Span) bool {
		done := own.Fire(window.At).Succeeded()
		if done {
			s.Last = window
		}
		return done
	})
	old := max(0, len(s.Triggers)-triggersKept)
	s.Triggers = append(slices.DeleteFunc(slices.Clone(s.Triggers[:old]), func(at time.Time) bool {
		return !slices.ContainsFunc(s.Incomplete, Span{at, at}.equal) &&
			!slices.ContainsFunc(upstreams, func(u Upstream) bool { return u.Fire(at) != nil })
	}), s.Triggers[old:]...)
	return s
}
