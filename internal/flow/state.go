package flow

import (
	"slices"
	"time"

	"github.com/rota/rota/failover"
)

// Span is the window (Since, At]. A trigger's is empty, and stands for At alone.
type Span struct {
	Since time.Time `json:"since"`
	At    time.Time `json:"at"`
}

// Holds reports whether a fire belongs to the span. A trigger belongs only to its own.
func (s Span) Holds(fire time.Time) bool {
	if failover.OffSchedule(fire) || failover.OffSchedule(s.At) {
		return fire.Equal(s.At)
	}
	return fire.After(s.Since) && !fire.After(s.At)
}

// State is how far a follow-up has come. Its transitions return a changed copy.
type State struct {
	// After is the list of upstreams that the state was begun for.
	After []string `json:"after"`
	// Released holds the time that is dealt with, in order and merged. The holes
	// between its spans are the rounds that wait.
	Released []Span `json:"released,omitempty"`
	// Triggers are dealt with too. It lists the latest, and any for which an upstream has receipts.
	Triggers []time.Time `json:"triggers,omitempty"`
	// Open rounds are released and have yet to succeed. Their results are kept, as are
	// those of the Last one that did, for a rerun.
	Open []Span `json:"open,omitempty"`
	Last Span   `json:"last,omitzero"`
	// Blocked counts the windows that are held up, and Stall describes the oldest. A
	// follow-up with Blocked above 0 is not healthy. Format 1 stored no Stall.
	Blocked int   `json:"blocked,omitempty"`
	Stall   Stall `json:"stall,omitzero"`
	// Lost counts the notes of fires that were given up.
	Lost int `json:"lost,omitempty"`
}

// Settled reports whether a fire has been released or given up.
func (s *State) Settled(fire time.Time) bool {
	if failover.OffSchedule(fire) {
		return slices.ContainsFunc(s.Triggers, fire.Equal)
	}
	i := s.search(fire)
	return i < len(s.Released) && s.Released[i].Holds(fire)
}

// search returns the first released span that ends at t or later.
func (s *State) search(t time.Time) int {
	i, _ := slices.BinarySearchFunc(s.Released, t, func(span Span, t time.Time) int { return span.At.Compare(t) })
	return i
}

// Keeps reports whether a fire's results may still be read.
func (s *State) Keeps(fire time.Time) bool { return s.Last.Holds(fire) || s.Awaits(fire) }

// Awaits reports whether a fire is in a round that has yet to succeed.
func (s *State) Awaits(fire time.Time) bool {
	return slices.ContainsFunc(s.Open, func(round Span) bool { return round.Holds(fire) })
}

// Release marks a round as handed to the follow-up's shards.
func (s State) Release(round Span) State {
	s.Open = append(slices.Clip(s.Open), round)
	return s.Settle(round)
}

// Settle marks a span as dealt with.
func (s State) Settle(span Span) State {
	if failover.OffSchedule(span.At) {
		s.Triggers = append(slices.Clip(s.Triggers), span.At)
		return s
	}
	from := s.search(span.Since)
	to := from
	for ; to < len(s.Released) && !s.Released[to].Since.After(span.At); to++ {
		if other := s.Released[to]; other.Since.Before(span.Since) {
			span.Since = other.Since
		}
		if other := s.Released[to]; other.At.After(span.At) {
			span.At = other.At
		}
	}
	s.Released = slices.Replace(slices.Clone(s.Released), from, to, span)
	// Only a hole with no receipts left can be this far back.
	if len(s.Released) > 2*MaxFires {
		s.Released[1].Since = s.Released[0].Since
		s.Released = s.Released[1:]
	}
	return s
}

// triggersKept is more than a shard's history holds, so that the rerun of a trigger
// that is found there does not release it again.
const triggersKept = 50

// Tidy closes the rounds for which the follow-up has succeeded, by its own
// receipts, and forgets the old triggers that no upstream remembers.
func (s State) Tidy(own *Ledger, upstreams []Upstream) (_ State, changed bool) {
	before := len(s.Open) + len(s.Triggers)
	s.Open = slices.DeleteFunc(slices.Clone(s.Open), func(round Span) bool {
		done := own.Fire(round.At).Succeeded()
		if done {
			s.Last = round
		}
		return done
	})
	old := max(0, len(s.Triggers)-triggersKept)
	s.Triggers = append(slices.DeleteFunc(slices.Clone(s.Triggers[:old]), func(at time.Time) bool {
		return !slices.ContainsFunc(upstreams, func(u Upstream) bool { return u.Fire(at) != nil })
	}), s.Triggers[old:]...)
	return s, len(s.Open)+len(s.Triggers) != before
}

// GiveUp lets go of an upstream's fire. It reports whether the follow-up thereby
// loses a run.
func (s State) GiveUp(f *Fire) (_ State, lost bool) {
	s.Open = slices.DeleteFunc(slices.Clone(s.Open), func(round Span) bool { return round.Holds(f.At) })
	if s.Last.Holds(f.At) {
		s.Last = Span{}
	}
	if s.Settled(f.At) {
		return s, false
	}
	return s.Settle(f.Span()), true
}
