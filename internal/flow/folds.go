package flow

import (
	"slices"
	"time"

	"github.com/rota/rota/internal/jobstate"
)

// patienceFor returns how many runs each of so many upstream shards makes before a round
// stops waiting for a fire that they all ran for. Few shards are likely to meet again.
func patienceFor(shards int) int { return min(max(48/max(shards, 1), 4), 12) }

// folds ends rounds where shards fold their fires differently. With many shards there
// may never be a fire that all of them ran for.
//
// Such a common fire is worth some waiting, because the results of a round that ends
// there span exactly its window. So the first round waits for several laps, a lap being
// the time in which every shard ends a run. It then ends at the next fire that every
// shard has passed. A round that begins inside some run's window waits for one lap only.
//
// The ends follow from the receipts alone, so a new leader finds the same ones.
type folds struct {
	upstreams []Upstream
	// spans holds the windows of all scheduled fires, by their start. The ones before
	// next start before the last time that was asked for, and the latest ends at reach.
	spans []Span
	next  int
	reach time.Time

	// floor is the end of the round before, and lapEnd that of the present lap.
	floor, lapEnd      time.Time
	lapsLeft, patience int
}

// endRound reports whether a round that begins after floor can end at a fire for which
// some shard did not run. Call it with times in order. If the next round has been
// released already, this one has nothing to wait for.
func (f *folds) endRound(floor, at time.Time, overtaken bool) (crossing []Part, ends bool) {
	if f.spans == nil {
		f.survey()
		f.lapsLeft = f.patience
	}
	if !floor.Equal(f.floor) {
		f.floor, f.lapEnd, f.lapsLeft = floor, time.Time{}, f.patience
		if f.reachOf(floor).After(floor) {
			f.lapsLeft = 1
		}
	}
	if reach := f.reachOf(at); at.After(f.lapEnd) {
		f.lapEnd = reach
	}
	lapEnds := at.Equal(f.lapEnd)
	if lapEnds {
		f.lapsLeft--
	}
	due := overtaken || f.lapsLeft <= 0 && allFireAt(f.upstreams, at)
	if !due && !lapEnds {
		return nil, false
	}
	crossing, passed := f.crossing(at)
	if !passed {
		f.lapsLeft = f.patience
	}
	return crossing, due && passed
}

// spanBackfill reports whether some shard has run for a fire only on request, and the
// window of a later run holds that time. Call it with times in order.
func (f *folds) spanBackfill(at time.Time) bool {
	if !slices.ContainsFunc(f.upstreams, func(u Upstream) bool { return u.Fire(at).backfilled() }) {
		return false
	}
	if f.spans == nil {
		f.survey()
	}
	return f.reachOf(at).After(at)
}

// backfilled reports whether some shard has run for this fire only on request.
func (f *Fire) backfilled() bool {
	if f.reruns == 0 {
		return false
	}
	for _, receipts := range f.receipts {
		if receipts[0].request != 0 {
			return true
		}
	}
	return false
}

// survey fills spans and patience.
func (f *folds) survey() {
	all := 0
	for _, u := range f.upstreams {
		shards := 0
		for _, fire := range u.fires {
			if !jobstate.OffSchedule(fire.At) {
				f.spans, shards = append(f.spans, fire.Span()), max(shards, fire.Shards)
			}
		}
		all += shards
	}
	f.patience = patienceFor(all)
	slices.SortFunc(f.spans, func(a, b Span) int { return a.Since.Compare(b.Since) })
}

// reachOf returns the latest end of a run that began before t.
func (f *folds) reachOf(t time.Time) time.Time {
	for ; f.next < len(f.spans) && f.spans[f.next].Since.Before(t); f.next++ {
		f.reach = later(f.reach, f.spans[f.next].At)
	}
	return f.reach
}

// crossing returns the later fires whose runs began before a time, and reports whether
// every shard has a run that holds that time.
func (f *folds) crossing(at time.Time) (crossing []Part, passed bool) {
	for _, u := range f.upstreams {
		var fires []*Fire
		if fire := u.Fire(at); fire != nil {
			fires = append(fires, fire)
		}
		if f.reach.After(at) {
			for _, fire := range u.fires {
				if fire.At.After(at) && !fire.At.After(f.reach) && fire.Span().Holds(at) {
					fires, crossing = append(fires, fire), append(crossing, Part{u.Name, fire})
				}
			}
		}
		if !everyShardHolds(fires, at) {
			return nil, false
		}
	}
	slices.SortStableFunc(crossing, func(a, b Part) int { return a.At.Compare(b.At) })
	return crossing, true
}

func everyShardHolds(fires []*Fire, at time.Time) bool {
	receipts, shards := 0, 1
	for _, fire := range fires {
		receipts, shards = receipts+len(fire.receipts), max(shards, fire.Shards)
	}
	if receipts < shards {
		return false
	}
	holding := map[int]bool{}
	for _, fire := range fires {
		for _, shard := range fire.covering(at) {
			holding[shard] = true
		}
	}
	return len(holding) >= shards
}

// covering returns the shards whose run for this fire began before t.
func (f *Fire) covering(t time.Time) (shards []int) {
	for shard := range f.receipts {
		if f.newest(shard).since < t.UnixMicro() {
			shards = append(shards, shard)
		}
	}
	return shards
}

// allFireAt reports whether the upstreams' schedules meet at a time.
func allFireAt(upstreams []Upstream, at time.Time) bool {
	return !slices.ContainsFunc(upstreams, func(u Upstream) bool {
		return u.Fire(at) == nil && (u.FiresAt == nil || !u.FiresAt(at))
	})
}
