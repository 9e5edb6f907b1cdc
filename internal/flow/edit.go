package flow

import (
	"slices"
	"time"

	"github.com/rota/rota/internal/jobstate"
)

var noPauses jobstate.Timeline

// follow brings the state up to date with the job: it may be new, have other upstreams,
// or have changed between After and a schedule of its own.
func (s State) follow(in *Input) State {
	after := make([]string, len(in.Upstreams))
	for i, u := range in.Upstreams {
		after[i] = u.Name
	}
	isNew, scheduled := len(s.After) == 0, in.Timeline.Since
	sameUpstreams := slices.Equal(slices.Sorted(slices.Values(s.After)), slices.Sorted(slices.Values(after)))
	switch {
	case sameUpstreams && scheduled.Equal(s.Scheduled):
		s.After = after
		return s
	case !isNew:
		s = s.leave(in, after)
	}
	if len(after) == 0 {
		return State{GivenUp: s.GivenUp, Lost: s.Lost}
	}

	added := slices.ContainsFunc(after, func(name string) bool { return !slices.Contains(s.After, name) })
	if scheduled.After(s.Scheduled) {
		added = true
		s = s.Settle(Span{At: scheduled})
		s.Start = later(s.Start, scheduled)
	}
	if added && !s.End().IsZero() {
		s.Unfollowed = Span{s.End(), later(s.End(), in.Now)}
	}
	s.After, s.Scheduled = after, scheduled
	// What was complete before the job followed these upstreams is not for it to run,
	// unless its windows reach back to there.
	for _, round := range s.Rounds(in.Upstreams, &noPauses) {
		waited := slices.ContainsFunc(round.Parts, func(p Part) bool {
			return p.Revision > in.Revision || slices.ContainsFunc(in.Former, func(u Upstream) bool { return u.Name == p.Job })
		})
		if round.Succeeded() && !waited && (round.IsTrigger() || s.Start.IsZero() || !round.At.After(s.Start)) {
			s = s.Settle(round.Span)
		}
	}
	return s
}

// leave gives up the windows that wait for the former upstreams, and that nothing will run.
func (s State) leave(in *Input, after []string) State {
	end := s.End()
	s = s.started(in.Former)
	var until time.Time
	for _, round := range s.Rounds(in.Former, &noPauses) {
		if !round.IsTrigger() {
			until = round.At
		}
	}
	switch scheduled := in.Timeline.Since; {
	case scheduled.After(s.Scheduled) || len(after) == 0 && !scheduled.IsZero():
		// The schedule's first run takes in what waits after this.
		until = earlier(end, scheduled)
	case slices.ContainsFunc(s.After, func(name string) bool { return slices.Contains(after, name) }):
		return s // An upstream that stays has the receipts of all that waits.
	}
	return s.giveUpWaiting(in.Former, until, lostToEdit)
}
