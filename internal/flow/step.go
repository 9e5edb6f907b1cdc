package flow

import (
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/timeutil"
)

// Input is what the leader knows of a follow-up.
type Input struct {
	// Upstreams are those of the spec, and none if the job is no longer a follow-up. Former are those
	// of the state.
	Upstreams, Former []Upstream
	// Name, Own, Timeline and Revision are the job's.
	Name     string
	Own      *Receipts
	Timeline *jobstate.Timeline
	Revision int64
	// MaxRelease is how many windows may be released now. If it is 0 for a reason that may last,
	// BlockedBy is that reason.
	MaxRelease int
	BlockedBy  Reason
	// OverLimit holds the upstreams' fires that are past the retention limits.
	OverLimit []*Fire
	Now       time.Time
	Reader    ProgressReader
}

// Decision is what a step has decided.
type Decision struct {
	State State
	// Release holds the windows for which to request runs, in the write that stores State.
	Release []Span
	// Wake, if set, is when a waiting window will count as blocked.
	Wake time.Time
}

type step struct {
	Decision
	in *Input
	// wasBlockedBy is why the follow-up was blocked before this step.
	wasBlockedBy Reason
}

// Step decides what a follow-up does next.
func (s State) Step(in Input) Decision {
	st := step{Decision{State: s.Prune(in.Own, in.Upstreams).applySpec(&in)}, &in, s.OldestBlocked.Reason}
	if len(in.Upstreams) == 0 {
		return st.Decision
	}
	st.State.Blocked, st.State.OldestBlocked = 0, BlockedWindow{}
	st.forgetClosed()
	st.keepForOpenWindows()

	windows, end := st.State.waitingWindows(in.Upstreams, in.Timeline)
	st.setStart(windows)
	waiting := slices.Concat(windows, st.gaps(windows, end))
	slices.SortStableFunc(waiting, func(a, b Window) int { return a.At.Compare(b.At) })
	for i, window := range waiting {
		if len(window.Fires) == 0 {
			st.decideGap(window.Span)
		} else {
			st.decideWindow(window, len(waiting)-1-i)
		}
	}
	st.checkStoppedUpstreams(waiting)
	for _, fire := range in.OverLimit {
		// The limits are higher for a window that has just been released, so the next step decides about it.
		if !slices.ContainsFunc(st.Release, fire.Span().Overlaps) {
			st.State = st.State.evict(fire, windows)
		}
	}
	// Only a gap with no receipts left can be this far back.
	if decided := st.State.Decided; len(decided) > 2*MaxFires {
		st.State = st.State.giveUp(Span{decided[0].At, decided[1].Since}, whyRetention)
	}
	return st.Decision
}

// forgetClosed stops keeping results for failed and given-up windows that are no longer open, for
// example after a dismissal.
func (st *step) forgetClosed() {
	s, in := &st.State, st.in
	closed := func(span Span) bool { return in.Reader.Runs(in.Name, span) == Finished }
	s.AwaitingSuccess = slices.DeleteFunc(slices.Clone(s.AwaitingSuccess), func(window Span) bool {
		// A window whose run was cancelled has no receipts, but a later one soon succeeds.
		return (in.Own.Fire(window.At).AllRan() || s.Last.At.After(window.At)) && closed(window)
	})
	if len(s.GivenUp) == 0 {
		s.Incomplete = slices.DeleteFunc(slices.Clone(s.Incomplete), closed)
	}
}

// keepForOpenWindows keeps the results of an upstream's rerun for any open window of the
// follow-up, even one that this state does not list.
func (st *step) keepForOpenWindows() {
	for _, u := range st.in.Upstreams {
		for _, f := range u.fires {
			if f.reruns > 0 && !st.State.Needs(f, false) && st.in.Reader.Runs(st.in.Name, f.Span()) != Finished {
				st.State = st.State.markIncomplete(f.Span())
			}
		}
	}
}

// setStart sets Start at the first window that is not a backfill of earlier times.
func (st *step) setStart(windows []Window) {
	s := &st.State
	if !s.Start.IsZero() {
		return
	}
	recent := func(span Span) bool { return !span.IsTrigger() && span.At.After(st.in.Timeline.Created) }
	if i := slices.IndexFunc(s.Decided, recent); i >= 0 {
		s.Start = s.Decided[i].Since
	} else if i := slices.IndexFunc(windows, func(w Window) bool { return recent(w.Span) }); i >= 0 {
		s.Start = windows[i].Since
	}
	// If an upstream follow-up is no older than this one, all its windows count, even if its first
	// ones are blocked.
	for _, u := range st.in.Upstreams {
		if u.State != nil && !u.Created.Before(st.in.Timeline.Created) && !u.State.Start.IsZero() {
			s.Start = timeutil.Earliest(s.Start, u.State.Start)
		}
	}
}

// gaps returns the spans that are in no window although the upstreams have moved past them.
func (st *step) gaps(windows []Window, end time.Time) (gaps []Window) {
	s := &st.State
	if s.Start.IsZero() {
		return nil
	}
	end = timeutil.Latest(end, s.End())
	for _, u := range st.in.Upstreams {
		// An upstream that gave up its last window leaves no receipt to tell of that.
		if u.State != nil && !u.State.Awaits(u.State.End()) && !u.Fire(u.State.End()).AllRan() {
			end = timeutil.Latest(end, u.State.End())
		}
	}
	from := s.Start
	until := func(t time.Time) {
		for _, gap := range s.Decided.gaps(Span{from, t}) {
			gaps = append(gaps, Window{Span: gap})
		}
	}
	for _, window := range windows {
		if !window.IsTrigger() {
			until(window.Since)
			from = timeutil.Latest(from, window.At)
		}
	}
	until(end)
	return gaps
}

// decideGap lets a gap wait while any upstream may still fill it, and then releases it or gives it up.
func (st *step) decideGap(span Span) {
	var waitsFor string
	for _, u := range st.in.Upstreams {
		progress := Pending
		switch {
		case u.State != nil && u.State.Blocked > 0 && len(u.State.undecided(span)) > 0:
			st.block(span, MissingRuns, u.Name)
			return
		case u.State == nil || len(u.State.undecided(span.from(u.State.Start))) == 0 && len(u.State.GivenUp) == 0:
			progress = st.in.Reader.Runs(u.Name, span)
		}
		if progress == Failed {
			st.block(span, FailedUpstream, u.Name)
			return
		}
		if progress != Finished {
			waitsFor = u.Name
		}
	}
	switch {
	case waitsFor != "":
		if st.laterWindows(span) > maxLag {
			st.block(span, MissingRuns, waitsFor)
		}
	case !span.Since.Before(st.State.Unfollowed.Since) && !span.Since.After(st.State.Unfollowed.At):
		st.release(Window{Span: span})
	default:
		st.State = st.State.giveUp(span, whyGap)
	}
}

// decideWindow releases a window, gives it up, or lets it wait. behind is how many later ones wait.
func (st *step) decideWindow(window Window, behind int) {
	reader := st.in.Reader
	if failed := window.Failed(); len(failed) > 0 {
		if i := slices.IndexFunc(failed, func(f UpstreamFire) bool { return reader.Runs(f.Job, f.Span()) != Finished }); i >= 0 {
			st.block(window.Span, FailedUpstream, failed[i].Job)
		} else {
			st.State = st.State.giveUp(window.Span, fmt.Sprintf(whyDismissal, failed[0].Job))
		}
		return
	}
	if st.in.MaxRelease <= len(st.Release) {
		st.release(window)
		return
	}
	switch progress, queue := reader.SubTasks(window); {
	case progress == Finished:
		if st.rerunsAreComplete(window) {
			st.release(window)
		}
	case progress == Deleted:
		st.State = st.State.giveUp(window.Span, fmt.Sprintf(whyDeletion, queue))
	case progress == Failed:
		st.block(window.Span, FailedSubTask, queue)
	case (progress == Paused || behind > maxLag || st.laterWindows(window.Span) > maxLag) && st.hasLasted(LateSubTasks, window.Fires[0].Fire):
		st.block(window.Span, LateSubTasks, queue)
	}
}

// rerunsAreComplete reports whether the upstreams that were rerun in a window have no open window
// there. A backfill may have covered only a part of the one that failed.
func (st *step) rerunsAreComplete(window Window) bool {
	for _, u := range st.in.Upstreams {
		if !slices.ContainsFunc(window.Fires, func(f UpstreamFire) bool { return f.Job == u.Name && f.reruns > 0 }) {
			continue
		}
		switch st.in.Reader.Runs(u.Name, window.Span) {
		case Failed:
			st.block(window.Span, FailedUpstream, u.Name)
			return false
		case Unknown:
			return false
		}
	}
	return true
}

// laterWindows estimates how many later windows have been released.
func (st *step) laterWindows(window Span) int {
	if window.IsTrigger() {
		return 0
	}
	return int(st.State.End().Sub(window.At) / max(window.At.Sub(window.Since), time.Millisecond))
}

func (st *step) release(window Window) {
	switch {
	case len(st.Release) < st.in.MaxRelease:
		st.State, st.Release = st.State.Release(window), append(st.Release, window.Span)
	case st.in.BlockedBy != "" && (len(window.Fires) == 0 || st.hasLasted(st.in.BlockedBy, window.Fires[0].Fire)):
		st.block(window.Span, st.in.BlockedBy, "")
	}
}
