package flow

import (
	"slices"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/timeutil"
)

// cyclesToWait returns how many runs each of so many upstream shards makes before a window stops
// waiting for a time for which they all ran. A few shards are likely to meet again, so they get
// longer.
func cyclesToWait(shards int) int { return min(max(48/max(shards, 1), 4), 12) }

// boundaries finds where windows end when shards catch up differently, each covering other
// scheduled times in one run. With many shards there may never be a time for which all of them
// ran.
//
// Such a common time is worth some waiting, because the results of a window that ends there cover
// exactly that window. So the first window waits for several cycles. A cycle is the time in which
// every shard ends a run. The window then ends at the next scheduled time that every shard has
// passed. A window that begins inside some run waits for only one cycle.
//
// The ends follow from the receipts alone, so a new leader finds the same ones.
type boundaries struct {
	upstreams []Upstream
	// spans holds the spans of all scheduled fires, by their start. Those before next start before the
	// last time that was asked about, and latestEnd is the latest end among them.
	spans     []Span
	next      int
	latestEnd time.Time

	// previousEnd is the end of the window before, and cycleEnd that of the present cycle.
	previousEnd, cycleEnd time.Time
	cyclesLeft, cycles    int
}

// endsWindow reports whether a window that begins at previousEnd can end at a time for which some
// shard did not run. Call it with times in order. If the next window has already been decided,
// this one has nothing to wait for.
func (b *boundaries) endsWindow(previousEnd, at time.Time, nextDecided bool) (crossing []UpstreamFire, ends bool) {
	if b.spans == nil {
		b.load()
		b.cyclesLeft = b.cycles
	}
	if !previousEnd.Equal(b.previousEnd) {
		b.previousEnd, b.cycleEnd, b.cyclesLeft = previousEnd, time.Time{}, b.cycles
		if b.latestEndBefore(previousEnd).After(previousEnd) {
			b.cyclesLeft = 1
		}
	}
	if latestEnd := b.latestEndBefore(at); at.After(b.cycleEnd) {
		b.cycleEnd = latestEnd
	}
	cycleEnds := at.Equal(b.cycleEnd)
	if cycleEnds {
		b.cyclesLeft--
	}
	due := nextDecided || b.cyclesLeft <= 0 && allFireAt(b.upstreams, at)
	if !due && !cycleEnds {
		return nil, false
	}
	crossing, passed := b.crossing(at)
	if !passed {
		b.cyclesLeft = b.cycles
	}
	return crossing, due && passed
}

// insideWiderRun reports whether some shard has run for a fire only on request, and the
// window of a later run holds that time. Call it with times in order.
func (b *boundaries) insideWiderRun(at time.Time) bool {
	if !slices.ContainsFunc(b.upstreams, func(u Upstream) bool { return u.Fire(at).reruns > 0 && u.Fire(at).onlyRequested > 0 }) {
		return false
	}
	if b.spans == nil {
		b.load()
	}
	return b.latestEndBefore(at).After(at)
}

// load fills spans and cycles.
func (b *boundaries) load() {
	all := 0
	for _, u := range b.upstreams {
		shards := 0
		for _, fire := range u.fires {
			if !jobstate.OffSchedule(fire.At) {
				b.spans, shards = append(b.spans, fire.Span()), max(shards, fire.Shards)
			}
		}
		all += shards
	}
	b.cycles = cyclesToWait(all)
	slices.SortFunc(b.spans, func(a, b Span) int { return a.Since.Compare(b.Since) })
}

// latestEndBefore returns the latest end of a run that began before t.
func (b *boundaries) latestEndBefore(t time.Time) time.Time {
	for ; b.next < len(b.spans) && b.spans[b.next].Since.Before(t); b.next++ {
		b.latestEnd = timeutil.Latest(b.latestEnd, b.spans[b.next].At)
	}
	return b.latestEnd
}

// crossing returns the later fires whose runs began before a time, and reports whether
// every shard has a run that holds that time.
func (b *boundaries) crossing(at time.Time) (crossing []UpstreamFire, passed bool) {
	for _, u := range b.upstreams {
		var fires []*Fire
		if fire := u.Fire(at); fire != nil {
			fires = append(fires, fire)
		}
		if b.latestEnd.After(at) {
			for _, fire := range u.fires {
				if fire.At.After(at) && !fire.At.After(b.latestEnd) && fire.Span().Holds(at) {
					fires, crossing = append(fires, fire), append(crossing, UpstreamFire{u.Name, fire})
				}
			}
		}
		if !everyShardHolds(fires, at) {
			return nil, false
		}
	}
	slices.SortStableFunc(crossing, func(a, b UpstreamFire) int { return a.At.Compare(b.At) })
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
