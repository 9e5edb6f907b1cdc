package flow

import (
	"slices"
	"time"

	"github.com/rota/rota/internal/jobstate"
)

// State is how far a follow-up has come. Its transitions return a changed copy.
type State struct {
	// After is the list of upstreams that the state was begun for.
	After []string `json:"after"`
	// Start is where the follow-up's windows begin. All time after it is released, given
	// up or waiting. Earlier fires get a run only if they are backfilled.
	Start time.Time `json:"start,omitzero"`
	// Scheduled is the time up to which the job has run on a schedule of its own.
	Scheduled time.Time `json:"scheduled,omitzero"`
	// Unfollowed reaches from End to the time at which the job last got a new upstream. A
	// gap that begins in it is time for which that upstream stored no receipts.
	Unfollowed Span `json:"unfollowed,omitzero"`

	// Released holds the time that is dealt with. The gaps between its spans wait.
	Released Spans `json:"released,omitempty"`
	// Triggers are dealt with too. It lists the latest, and any for which an upstream has receipts.
	Triggers []time.Time `json:"triggers,omitempty"`
	// Open rounds are released and have yet to succeed. Their results are kept, as are
	// those of the Last one that did, for a rerun.
	Open []Span `json:"open,omitempty"`
	Last Span   `json:"last,omitzero"`

	// GivenUp holds the windows that will get no run, until they have been stored as
	// open windows of the job's shards.
	GivenUp []Loss `json:"givenUp,omitempty"`
	// Incomplete holds open windows whose results are not all there. What a rerun of
	// the upstreams leaves for them is kept until they are closed.
	Incomplete []Span `json:"incomplete,omitempty"`
	// Lost counts the history entries of windows that were given up.
	Lost int `json:"lost,omitempty"`

	// Reporting lists the upstreams that left results or sub-tasks for the last round.
	Reporting []string `json:"reporting,omitempty"`

	// Blocked counts the windows that are held up, and Stall describes the oldest.
	// Format 1 stored no Stall.
	Blocked int   `json:"blocked,omitempty"`
	Stall   Stall `json:"stall,omitzero"`
}

// Equal reports whether two states mean the same.
func (s *State) Equal(o *State) bool {
	return slices.Equal(s.After, o.After) && slices.Equal(s.Reporting, o.Reporting) &&
		s.Start.Equal(o.Start) && s.Scheduled.Equal(o.Scheduled) && s.Unfollowed.equal(o.Unfollowed) &&
		slices.EqualFunc(s.Released, o.Released, Span.equal) && slices.EqualFunc(s.Triggers, o.Triggers, time.Time.Equal) &&
		slices.EqualFunc(s.Open, o.Open, Span.equal) && s.Last.equal(o.Last) &&
		slices.EqualFunc(s.GivenUp, o.GivenUp, func(a, b Loss) bool { return a.equal(b.Span) }) &&
		slices.EqualFunc(s.Incomplete, o.Incomplete, Span.equal) && s.Lost == o.Lost &&
		s.Blocked == o.Blocked && s.Stall.equal(o.Stall.Span) && s.Stall.Reason == o.Stall.Reason && s.Stall.Job == o.Stall.Job
}

// Empty reports whether there is nothing to store: the job has no upstreams and no windows left to open.
func (s *State) Empty() bool { return len(s.After) == 0 && len(s.GivenUp) == 0 }

// Settled reports whether a fire has been released or given up.
func (s *State) Settled(fire time.Time) bool {
	if jobstate.OffSchedule(fire) {
		return slices.ContainsFunc(s.Triggers, fire.Equal)
	}
	i := s.Released.search(fire)
	return i < len(s.Released) && s.Released[i].Holds(fire)
}

// End returns the latest time that has been released or given up, or else Start.
func (s *State) End() time.Time { return later(s.Released.end(), s.Start) }

// unsettled returns the parts of a span that are neither released nor given up.
func (s *State) unsettled(span Span) []Span {
	switch {
	case !span.IsTrigger():
		return s.Released.gaps(span)
	case s.Settled(span.At):
		return nil
	default:
		return []Span{span}
	}
}

// Needs reports whether the follow-up has a use for an upstream's fire, which may be
// past its ledger's bounds.
func (s *State) Needs(f *Fire, excess bool) bool {
	span := f.Span()
	return len(s.unsettled(span)) > 0 || s.Last.Overlaps(span) ||
		slices.ContainsFunc(s.Open, span.Overlaps) || !excess && slices.ContainsFunc(s.Incomplete, span.Overlaps)
}

// Awaits reports whether a fire is in a round that has yet to succeed.
func (s *State) Awaits(fire time.Time) bool {
	return slices.ContainsFunc(s.Open, func(round Span) bool { return round.Holds(fire) })
}

// AboutToRead reports whether an upstream's fire is in a released round for which, by the
// follow-up's own receipts, some shard has yet to run.
func (s *State) AboutToRead(f *Fire, own *Ledger) bool {
	span := f.Span()
	return slices.ContainsFunc(s.Open, func(round Span) bool { return round.Overlaps(span) && !own.Fire(round.At).Closed() })
}

// Release marks a round as handed to the follow-up's shards.
func (s State) Release(round Round) State {
	s.Open = append(slices.Clip(s.Open), round.Span)
	if len(round.Parts) > 0 {
		s.Reporting = round.reporting()
	}
	return s.Settle(round.Span)
}

// Settle marks a span as dealt with.
func (s State) Settle(span Span) State {
	if span.IsTrigger() {
		s.Triggers = append(slices.Clip(s.Triggers), span.At)
	} else {
		s.Released = s.Released.with(span)
	}
	return s
}

// triggersKept is more than a shard's history holds, so that the rerun of a trigger
// that is found there does not release it again.
const triggersKept = 50

// Tidy closes the rounds for which the follow-up has succeeded, by its own
// receipts, and forgets the old triggers that no upstream remembers.
func (s State) Tidy(own *Ledger, upstreams []Upstream) State {
	s.Open = slices.DeleteFunc(slices.Clone(s.Open), func(round Span) bool {
		done := own.Fire(round.At).Succeeded()
		if done {
			s.Last = round
		}
		return done
	})
	old := max(0, len(s.Triggers)-triggersKept)
	s.Triggers = append(slices.DeleteFunc(slices.Clone(s.Triggers[:old]), func(at time.Time) bool {
		return slices.IndexFunc(s.Incomplete, Span{at, at}.equal) < 0 &&
			!slices.ContainsFunc(upstreams, func(u Upstream) bool { return u.Fire(at) != nil })
	}), s.Triggers[old:]...)
	return s
}
