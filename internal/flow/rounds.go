package flow

import (
	"slices"
	"time"

	"github.com/rota/rota/internal/jobstate"
)

// Upstream is one of the jobs that a follow-up waits for.
type Upstream struct {
	Name string
	*Ledger
	// State is set for one that is a follow-up itself, whose fires may close out of order.
	State *State
	// FiresAt reports whether its schedule has a fire at a time. If it is nil, only
	// its receipts tell.
	FiresAt func(time.Time) bool
	// Paused means that it, or one of its shards, is paused.
	Paused  bool
	Created time.Time
}

// Round is a window that every upstream shard has covered.
type Round struct {
	Span
	// Parts are the upstreams' fires in the window.
	Parts []Part
	// Crossing are later fires with runs that began in the window. The round waits for
	// those runs, but their results belong to the round in which they end.
	Crossing []Part
}

// Part is one upstream's fire.
type Part struct {
	Job string
	*Fire
}

// Failed returns the fires in which a run that the round waits for has failed.
func (r Round) Failed() (failed []Part) {
	for _, p := range r.Parts {
		if p.failed > 0 {
			failed = append(failed, p)
		}
	}
	for _, p := range r.Crossing {
		if p.failed > 0 && slices.ContainsFunc(p.covering(r.At), func(shard int) bool { return p.newest(shard).failed }) {
			failed = append(failed, p)
		}
	}
	return failed
}

// Succeeded reports whether no run that the round waits for has failed.
func (r Round) Succeeded() bool { return len(r.Failed()) == 0 }

// FanOut names the sub-tasks that a fire's runs have put on one queue.
type FanOut struct {
	Job   string
	Fire  time.Time
	Queue string
}

// FanOuts returns the sub-tasks that the round waits for.
func (r Round) FanOuts() (all []FanOut) {
	for _, p := range slices.Concat(r.Parts, r.Crossing) {
		for _, queue := range p.Queues() {
			all = append(all, FanOut{p.Job, p.At, queue})
		}
	}
	return all
}

// reporting returns the upstreams that left results or sub-tasks in the round.
func (r Round) reporting() (jobs []string) {
	for _, p := range r.Parts {
		if (p.results > 0 || len(p.queues) > 0) && !slices.Contains(jobs, p.Job) {
			jobs = append(jobs, p.Job)
		}
	}
	return jobs
}

// Rounds returns the rounds that are yet to be released, oldest first.
//
// A round ends at a fire for which every upstream shard ran, or failing that where
// [folds] says. A fire in a pause ends none, and so falls into the next one's window,
// unless that was released before the fire came.
func (s *State) Rounds(upstreams []Upstream, pauses *jobstate.Timeline) []Round {
	rounds, _ := s.rounds(upstreams, pauses)
	return rounds
}

// rounds also returns where the last one ends, even if it is left out as runs are missing from it.
func (s *State) rounds(upstreams []Upstream, pauses *jobstate.Timeline) (rounds []Round, floor time.Time) {
	// behind holds the scheduled fires since the last round, oldest first.
	var behind []time.Time
	// Each is asked about times in order, and not about the same ones.
	folds, wider := folds{upstreams: upstreams}, folds{upstreams: upstreams}
	for _, at := range s.waitingFires(upstreams) {
		closed := !slices.ContainsFunc(upstreams, func(u Upstream) bool { return !u.Fire(at).Closed() })
		if jobstate.OffSchedule(at) {
			if closed {
				rounds = append(rounds, Round{Span: Span{at, at}, Parts: partsAt(upstreams, at)})
			}
			continue
		}
		i := s.Released.search(at)
		if i > 0 && s.Released[i-1].At.After(floor) {
			behind, floor = behind[:0], s.Released[i-1].At
		}
		behind = append(behind, at)
		overtaken := i < len(s.Released) && s.Released[i].Since.Equal(at)
		if _, paused := pauses.PauseAt(at); paused && !overtaken {
			continue
		}
		// A backfill inside a wider run does not part that run's result, which would count twice.
		closed = closed && !wider.spanBackfill(at)
		var crossing []Part
		if !closed {
			crossing, closed = folds.endRound(floor, at, overtaken)
		}
		if !closed {
			continue
		}
		if round := gather(upstreams, behind, crossing, floor, pauses); round.whole(upstreams) {
			rounds = append(rounds, round)
		}
		behind, floor = behind[:0], at
	}
	return rounds, floor
}

// waitingFires returns the times of the upstreams' fires that are not settled, in order.
func (s *State) waitingFires(upstreams []Upstream) (times []time.Time) {
	for _, u := range upstreams {
		for _, f := range u.fires {
			if !s.Settled(f.At) {
				times = append(times, f.At)
			}
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	return slices.CompactFunc(times, time.Time.Equal)
}

// gather makes the round that ends at the last of the times. It reaches back until
// no run's window crosses its start, but not past floor.
func gather(upstreams []Upstream, times []time.Time, crossing []Part, floor time.Time, pauses *jobstate.Timeline) Round {
	end := times[len(times)-1]
	round := Round{Span: Span{end, end}, Crossing: crossing}
	for _, part := range crossing {
		round.Since = earlier(round.Since, part.Span().Since)
	}
	for _, at := range slices.Backward(times) {
		_, paused := pauses.PauseAt(at)
		if reached := at.After(round.Since) || at.Equal(round.Since) && (paused || at.Equal(end)); !reached {
			break
		}
		for _, part := range partsAt(upstreams, at) {
			round.Since, round.Parts = earlier(round.Since, part.Span().Since), append(round.Parts, part)
		}
	}
	round.Since = later(round.Since, floor)
	return round
}

func partsAt(upstreams []Upstream, at time.Time) (parts []Part) {
	for _, u := range upstreams {
		if f := u.Fire(at); f != nil {
			parts = append(parts, Part{u.Name, f})
		}
	}
	return parts
}

// whole reports whether no run is missing from the middle of the round. A shard
// makes its scheduled runs in order, so only a follow-up's can be.
func (r Round) whole(upstreams []Upstream) bool {
	for _, u := range upstreams {
		if u.State != nil && slices.ContainsFunc(slices.Concat(r.Parts, r.Crossing), func(part Part) bool {
			since := part.Span().Since
			return part.Job == u.Name && since.After(r.Since) && !u.Fire(since).Closed()
		}) {
			return false
		}
	}
	return true
}
