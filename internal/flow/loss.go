package flow

import (
	"fmt"
	"slices"
	"time"
)

// Loss is a window that a follow-up has given up.
type Loss struct {
	Span
	Why string `json:"why"`
}

// The reasons for a Loss.
const (
	lostToRetention = "follow-up dropped: its upstream results passed the retention limit"
	lostToDismissal = "follow-up dropped: the failed run of %q was dismissed or superseded"
	lostToGap       = "follow-up dropped: not every upstream shard ran for this window, and none is going to"
	lostToEdit      = "follow-up dropped: After was changed while it waited"
	lostToDeletion  = "follow-up dropped: %q was deleted while it waited"
)

// maxIncomplete bounds State.Incomplete. Past it, neighbouring spans are joined.
const maxIncomplete = 256

// giveUp settles what is left of a span without a run.
func (s State) giveUp(span Span, why string) State {
	for _, left := range s.unsettled(span) {
		s.GivenUp = append(slices.Clip(s.GivenUp), Loss{left, why})
		s = s.Settle(left).markIncomplete(left)
	}
	return s
}

func (s State) markIncomplete(span Span) State {
	var triggers []Span
	var scheduled Spans
	for _, other := range s.Incomplete {
		if other.IsTrigger() {
			triggers = append(triggers, other)
		} else {
			scheduled = append(scheduled, other)
		}
	}
	if span.IsTrigger() {
		triggers = append(triggers[max(0, len(triggers)+1-MaxFires):], span)
	} else {
		scheduled = scheduled.with(span)
	}
	if len(scheduled) > maxIncomplete {
		scheduled = scheduled.with(Span{scheduled[0].At, scheduled[1].Since})
	}
	s.Incomplete = append(triggers, scheduled...)
	return s
}

// evict lets go of an upstream's fire that is past its ledger's bounds. rounds are
// those that waited at the start of the step.
func (s State) evict(f *Fire, rounds []Round) State {
	span := f.Span()
	for _, round := range s.Open {
		if round.Overlaps(span) {
			s = s.markIncomplete(round)
		}
	}
	s.Open = slices.DeleteFunc(slices.Clone(s.Open), span.Overlaps)
	if s.Last.Overlaps(span) {
		s.Last = Span{}
	}
	inRound := slices.ContainsFunc(rounds, func(r Round) bool { return r.Overlaps(span) })
	switch {
	case span.IsTrigger() && !f.Closed() && f.onlyReruns() && !s.Settled(f.At):
		return s.Settle(span) // The rerun of a trigger of some shards, which is not followed.
	case inRound, span.IsTrigger():
	case s.Start.IsZero():
		s.Start = span.Since
	case !span.At.After(s.Start):
		return s.Settle(span) // Some shards ran before the follow-up began.
	}
	return s.giveUp(span, lostToRetention)
}

func (f *Fire) onlyReruns() bool {
	for _, receipts := range f.receipts {
		if receipts[0].request == 0 {
			return false
		}
	}
	return true
}

// Abandon gives up what waits for an upstream that is about to be deleted.
func (s State) Abandon(name string, upstreams []Upstream) State {
	u := upstreams[slices.IndexFunc(upstreams, func(u Upstream) bool { return u.Name == name })]
	return s.started(upstreams).giveUpWaiting(upstreams, u.lastFire(), fmt.Sprintf(lostToDeletion, name))
}

func (l *Ledger) lastFire() (last time.Time) {
	for _, f := range l.fires {
		if !f.Span().IsTrigger() {
			last = later(last, f.At)
		}
	}
	return last
}

// giveUpWaiting gives up the triggers' rounds, and all that waits up to a time.
func (s State) giveUpWaiting(upstreams []Upstream, until time.Time, why string) State {
	for _, round := range s.Rounds(upstreams, &noPauses) {
		if round.IsTrigger() || !round.At.After(until) {
			s = s.giveUp(round.Span, why)
		}
	}
	if !s.Start.IsZero() {
		s = s.giveUp(Span{s.Start, until}, why)
	}
	return s
}

// started sets Start, if the follow-up has had no round, to where its fires began to wait.
func (s State) started(upstreams []Upstream) State {
	if !s.Start.IsZero() {
		return s
	}
	for _, at := range s.waitingFires(upstreams) {
		for _, part := range partsAt(upstreams, at) {
			if span := part.Span(); !span.IsTrigger() && (s.Start.IsZero() || span.Since.Before(s.Start)) {
				s.Start = span.Since
			}
		}
	}
	return s
}
