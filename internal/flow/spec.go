package flow

import (
	"slices"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/timeutil"
)

var noPauses jobstate.Timeline

// applySpec brings the state up to date with the job: it may be new, have other upstreams,
// or have changed between After and a schedule of its own.
func (s State) applySpec(in *Input) State {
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
		s = s.leaveUpstreams(in, after)
	}
	if len(after) == 0 {
		return State{GivenUp: s.GivenUp, HistoryEntries: s.HistoryEntries}
	}

	added := slices.ContainsFunc(after, func(name string) bool { return !slices.Contains(s.After, name) })
	if scheduled.After(s.Scheduled) {
		added = true
		s = s.MarkDecided(Span{At: scheduled})
		s.Start = timeutil.Latest(s.Start, scheduled)
	}
	if added && !s.End().IsZero() {
		s.Unfollowed = Span{s.End(), timeutil.Latest(s.End(), in.Now)}
	}
	s.After, s.Scheduled = after, scheduled
	// The job does not run for windows that were complete before it followed these upstreams, unless
	// they come after its Start.
	for _, window := range s.Windows(in.Upstreams, &noPauses) {
		waited := slices.ContainsFunc(window.Fires, func(f UpstreamFire) bool {
			return f.Revision > in.Revision || slices.ContainsFunc(in.Former, func(u Upstream) bool { return u.Name == f.Job })
		})
		if window.Succeeded() && !waited && (window.IsTrigger() || s.Start.IsZero() || !window.At.After(s.Start)) {
			s = s.MarkDecided(window.Span)
		}
	}
	return s
}

// leaveUpstreams gives up the windows that wait for the former upstreams, and that nothing will run.
func (s State) leaveUpstreams(in *Input, after []string) State {
	end := s.End()
	s = s.withStart(in.Former)
	var until time.Time
	for _, window := range s.Windows(in.Former, &noPauses) {
		if !window.IsTrigger() {
			until = window.At
		}
	}
	switch scheduled := in.Timeline.Since; {
	case scheduled.After(s.Scheduled) || len(after) == 0 && !scheduled.IsZero():
		// The schedule's first run covers whatever waits after this.
		until = earlier(end, scheduled)
	case slices.ContainsFunc(s.After, func(name string) bool { return slices.Contains(after, name) }):
		return s // An upstream that stays has the receipts of all that waits.
	}
	return s.giveUpWaiting(in.Former, until, whyEdit)
}
