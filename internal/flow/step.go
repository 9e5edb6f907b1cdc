package flow

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/jobstate"
)

// Input is what the leader knows of a follow-up.
type Input struct {
	// Upstreams is empty if the job is no longer a follow-up. Former are those of the state.
	Upstreams, Former []Upstream
	// Name, Own, Timeline and Revision are the job's.
	Name     string
	Own      *Ledger
	Timeline *jobstate.Timeline
	Revision int64
	// Room is how many rounds may be released now. Hold, if set, is why none can be
	// for a long time.
	Room int
	Hold Reason
	// Excess holds the upstreams' fires that are past their ledgers' bounds.
	Excess []*Fire
	Now    time.Time
	Facts  Facts
}

// Facts answers what receipts do not tell. An answer may cost a read, so Step asks
// only about sub-tasks while all goes well. Whoever answers that something is unfinished
// or Unknown must see to another step.
type Facts interface {
	// SubTasks says how far a round's sub-tasks have come, and on which queue.
	SubTasks(round Round) (_ Progress, queue string)
	// Runs says whether a job still has runs to make in a span. It must not answer Over
	// if the job's ledger is out of date there.
	Runs(job string, span Span) Progress
}

// Progress is how far some runs or sub-tasks have come.
type Progress int

const (
	// Unknown means that it is too early to look again.
	Unknown Progress = iota
	// Pending work is going, or has been asked for. Paused work waits for a resume.
	Pending
	Paused
	// Failed work waits for an operator.
	Failed
	// Over means that nothing is left to do. Deleted sub-tasks went with their queue.
	Over
	Deleted
)

// Decision is what a step has decided.
type Decision struct {
	State State
	// Release holds the windows for which to request runs, in the write that stores State.
	Release []Span
	// Wake, if set, is when a wait will have become a Stall.
	Wake time.Time
}

type step struct {
	Decision
	in *Input
	// was is why the follow-up was held up before this step.
	was Reason
}

// Step decides what a follow-up does next.
func (s State) Step(in Input) Decision {
	st := step{Decision{State: s.Tidy(in.Own, in.Upstreams).follow(&in)}, &in, s.Stall.Reason}
	if len(in.Upstreams) == 0 {
		return st.Decision
	}
	st.State.Blocked, st.State.Stall = 0, Stall{}
	st.forgetClosed()
	st.keepForOpenWindows()

	rounds, end := st.State.rounds(in.Upstreams, in.Timeline)
	st.start(rounds)
	waiting := slices.Concat(rounds, st.gaps(rounds, end))
	slices.SortStableFunc(waiting, func(a, b Round) int { return a.At.Compare(b.At) })
	for i, round := range waiting {
		if len(round.Parts) == 0 {
			st.gap(round.Span)
		} else {
			st.round(round, len(waiting)-1-i)
		}
	}
	st.newest(waiting)
	for _, fire := range in.Excess {
		// The bounds are wider for what has just been released, so the next step decides on that.
		if !slices.ContainsFunc(st.Release, fire.Span().Overlaps) {
			st.State = st.State.evict(fire, rounds)
		}
	}
	// Only a gap with no receipts left can be this far back.
	if released := st.State.Released; len(released) > 2*MaxFires {
		st.State = st.State.giveUp(Span{released[0].At, released[1].Since}, lostToRetention)
	}
	return st.Decision
}

// forgetClosed lets go of the results of failed rounds and of given-up windows that are
// no longer open, as after a dismissal.
func (st *step) forgetClosed() {
	s, in := &st.State, st.in
	closed := func(span Span) bool { return in.Facts.Runs(in.Name, span) == Over }
	s.Open = slices.DeleteFunc(slices.Clone(s.Open), func(round Span) bool {
		// A round that was cancelled has no receipts, but is soon overtaken.
		return (in.Own.Fire(round.At).Closed() || s.Last.At.After(round.At)) && closed(round)
	})
	if len(s.GivenUp) == 0 {
		s.Incomplete = slices.DeleteFunc(slices.Clone(s.Incomplete), closed)
	}
}

// keepForOpenWindows keeps what a rerun of an upstream leaves for any open window of the
// follow-up, also one that no round or loss here has opened.
func (st *step) keepForOpenWindows() {
	for _, u := range st.in.Upstreams {
		for _, f := range u.fires {
			if f.reruns > 0 && !st.State.Needs(f, false) && st.in.Facts.Runs(st.in.Name, f.Span()) != Over {
				st.State = st.State.markIncomplete(f.Span())
			}
		}
	}
}

// start sets Start at the first round that is not a backfill of earlier times.
func (st *step) start(rounds []Round) {
	s := &st.State
	if !s.Start.IsZero() {
		return
	}
	recent := func(span Span) bool { return !span.IsTrigger() && span.At.After(st.in.Timeline.Created) }
	if i := slices.IndexFunc(s.Released, recent); i >= 0 {
		s.Start = s.Released[i].Since
	} else if i := slices.IndexFunc(rounds, func(r Round) bool { return recent(r.Span) }); i >= 0 {
		s.Start = rounds[i].Since
	}
	// All windows of an upstream that is no older count, also if its first are held up.
	for _, u := range st.in.Upstreams {
		if u.State != nil && !u.Created.Before(st.in.Timeline.Created) && !u.State.Start.IsZero() {
			s.Start = earlier(cmp.Or(s.Start, u.State.Start), u.State.Start)
		}
	}
}

// gaps returns the windows that are in no round although the upstreams have moved past them.
func (st *step) gaps(rounds []Round, end time.Time) (gaps []Round) {
	s := &st.State
	if s.Start.IsZero() {
		return nil
	}
	end = later(end, s.End())
	for _, u := range st.in.Upstreams {
		// An upstream that gave up its last window leaves no receipt to tell of that.
		if u.State != nil && !u.State.Awaits(u.State.End()) && !u.Fire(u.State.End()).Closed() {
			end = later(end, u.State.End())
		}
	}
	from := s.Start
	until := func(t time.Time) {
		for _, gap := range s.Released.gaps(Span{from, t}) {
			gaps = append(gaps, Round{Span: gap})
		}
	}
	for _, round := range rounds {
		if !round.IsTrigger() {
			until(round.Since)
			from = later(from, round.At)
		}
	}
	until(end)
	return gaps
}

// gap waits for as long as any upstream may still fill it.
func (st *step) gap(span Span) {
	var waitsFor string
	for _, u := range st.in.Upstreams {
		progress := Pending
		switch {
		case u.State != nil && u.State.Blocked > 0 && len(u.State.unsettled(span)) > 0:
			st.stall(span, MissingRuns, u.Name)
			return
		case u.State == nil || len(u.State.unsettled(span.from(u.State.Start))) == 0 && len(u.State.GivenUp) == 0:
			progress = st.in.Facts.Runs(u.Name, span)
		}
		if progress == Failed {
			st.stall(span, FailedUpstream, u.Name)
			return
		}
		if progress != Over {
			waitsFor = u.Name
		}
	}
	switch {
	case waitsFor != "":
		if st.overtaken(span) > maxLag {
			st.stall(span, MissingRuns, waitsFor)
		}
	case !span.Since.Before(st.State.Unfollowed.Since) && !span.Since.After(st.State.Unfollowed.At):
		st.release(Round{Span: span})
	default:
		st.State = st.State.giveUp(span, lostToGap)
	}
}

// round releases a round, gives it up, or lets it wait. So many later ones wait behind it.
func (st *step) round(round Round, behind int) {
	facts := st.in.Facts
	if failed := round.Failed(); len(failed) > 0 {
		if i := slices.IndexFunc(failed, func(p Part) bool { return facts.Runs(p.Job, p.Span()) != Over }); i >= 0 {
			st.stall(round.Span, FailedUpstream, failed[i].Job)
		} else {
			st.State = st.State.giveUp(round.Span, fmt.Sprintf(lostToDismissal, failed[0].Job))
		}
		return
	}
	if st.in.Room <= len(st.Release) {
		st.release(round)
		return
	}
	switch progress, queue := facts.SubTasks(round); {
	case progress == Over:
		if st.rerunsAreWhole(round) {
			st.release(round)
		}
	case progress == Deleted:
		st.State = st.State.giveUp(round.Span, fmt.Sprintf(lostToDeletion, queue))
	case progress == Failed:
		st.stall(round.Span, FailedSubTask, queue)
	case (progress == Paused || behind > maxLag || st.overtaken(round.Span) > maxLag) && st.hasLasted(LateSubTasks, round.Parts[0].Fire):
		st.stall(round.Span, LateSubTasks, queue)
	}
}

// rerunsAreWhole reports whether the upstreams that were rerun in a round have no window
// open there. A backfill may have covered only a part of the one that failed.
func (st *step) rerunsAreWhole(round Round) bool {
	for _, u := range st.in.Upstreams {
		if !slices.ContainsFunc(round.Parts, func(p Part) bool { return p.Job == u.Name && p.reruns > 0 }) {
			continue
		}
		switch st.in.Facts.Runs(u.Name, round.Span) {
		case Failed:
			st.stall(round.Span, FailedUpstream, u.Name)
			return false
		case Unknown:
			return false
		}
	}
	return true
}

// overtaken estimates how many later rounds have been released.
func (st *step) overtaken(round Span) int {
	if round.IsTrigger() {
		return 0
	}
	return int(st.State.End().Sub(round.At) / max(round.At.Sub(round.Since), time.Millisecond))
}

func (st *step) release(round Round) {
	switch {
	case len(st.Release) < st.in.Room:
		st.State, st.Release = st.State.Release(round), append(st.Release, round.Span)
	case st.in.Hold != "" && (len(round.Parts) == 0 || st.hasLasted(st.in.Hold, round.Parts[0].Fire)):
		st.stall(round.Span, st.in.Hold, "")
	}
}
