package flow

import (
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/timeutil"
)

// GivenUpWindow is a window that a follow-up has given up.
type GivenUpWindow struct {
	Span
	Why string `json:"why"`
}

// The reasons why a window is given up.
const (
	whyRetention = "follow-up dropped: its upstream results passed the retention limit"
	whyDismissal = "follow-up dropped: the failed run of %q was dismissed or superseded"
	whyGap       = "follow-up dropped: not every upstream shard ran for this window, and none is going to"
	whyEdit      = "follow-up dropped: After was changed while it waited"
	whyDeletion  = "follow-up dropped: %q was deleted while it waited"
)

// maxIncomplete bounds State.Incomplete. Past it, neighbouring spans are joined.
const maxIncomplete = 256

// giveUp gives up the parts of a span that are not decided yet.
func (s State) giveUp(span Span, why string) State {
	for _, left := range s.undecided(span) {
		s.GivenUp = append(slices.Clip(s.GivenUp), GivenUpWindow{left, why})
		s = s.MarkDecided(left).markIncomplete(left)
	}
	return s
}

func (s State) markIncomplete(span Span) State {
	triggers := slices.DeleteFunc(slices.Clone(s.Incomplete), func(other Span) bool { return !other.IsTrigger() })
	scheduled := Spans(slices.DeleteFunc(slices.Clone(s.Incomplete), Span.IsTrigger))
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

// evict stops keeping an upstream's fire that is past the retention limits. windows are those that
// waited at the start of the step.
func (s State) evict(f *Fire, windows []Window) State {
	span := f.Span()
	for _, window := range s.AwaitingSuccess {
		if window.Overlaps(span) {
			s = s.markIncomplete(window)
		}
	}
	s.AwaitingSuccess = slices.DeleteFunc(slices.Clone(s.AwaitingSuccess), span.Overlaps)
	if s.Last.Overlaps(span) {
		s.Last = Span{}
	}
	inWindow := slices.ContainsFunc(windows, func(w Window) bool { return w.Overlaps(span) })
	switch {
	case span.IsTrigger() && !f.AllRan() && f.onlyRequested == len(f.receipts) && !s.IsDecided(f.At):
		return s.MarkDecided(span) // The rerun of a trigger of some shards, which is not followed.
	case inWindow, span.IsTrigger():
	case s.Start.IsZero():
		s.Start = span.Since
	case !span.At.After(s.Start):
		return s.MarkDecided(span) // Some shards ran before the follow-up began.
	}
	return s.giveUp(span, whyRetention)
}

// Abandon gives up what waits for an upstream that is about to be deleted.
func (s State) Abandon(name string, upstreams []Upstream) State {
	u := upstreams[slices.IndexFunc(upstreams, func(u Upstream) bool { return u.Name == name })]
	var last time.Time
	for _, f := range u.fires {
		if !f.Span().IsTrigger() {
			last = timeutil.Latest(last, f.At)
		}
	}
	return s.withStart(upstreams).giveUpWaiting(upstreams, last, fmt.Sprintf(whyDeletion, name))
}

// giveUpWaiting gives up the waiting triggers, and all other windows that wait up to a time.
func (s State) giveUpWaiting(upstreams []Upstream, until time.Time, why string) State {
	for _, window := range s.Windows(upstreams, &noPauses) {
		if window.IsTrigger() || !window.At.After(until) {
			s = s.giveUp(window.Span, why)
		}
	}
	if !s.Start.IsZero() {
		s = s.giveUp(Span{s.Start, until}, why)
	}
	return s
}

// withStart sets Start, if it is not set, to the beginning of the oldest waiting fire.
func (s State) withStart(upstreams []Upstream) State {
	if !s.Start.IsZero() {
		return s
	}
	for _, at := range s.waitingFires(upstreams) {
		for _, f := range upstreamFires(upstreams, at) {
			if span := f.Span(); !span.IsTrigger() {
				s.Start = timeutil.Earliest(s.Start, span.Since)
			}
		}
	}
	return s
}
