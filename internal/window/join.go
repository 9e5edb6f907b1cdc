package window

import (
	"cmp"
	"slices"
)

// joinKind ranks the ways to join two ranges, from the least harmful.
type joinKind int

const (
	// keepsIDs: the successes in between run again with their own IDs and windows.
	keepsIDs joinKind = iota
	// changesIDs: the boundaries are lost, so the runs get qualified IDs.
	changesIDs
	// undoesDismissal: a dismissed window is open again.
	undoesDismissal
)

// joinCheapest joins the two neighbours for which that does the least harm.
func joinCheapest(open, dismissed Ranges, past Past) Ranges {
	best, bestKind, bestCost := -1, keepsIDs, int64(0)
	for i := range len(open) - 1 {
		kind, cost := joinCost(open[i], open[i+1], dismissed, past)
		if best < 0 || kind < bestKind || kind == bestKind && cost < bestCost {
			best, bestKind, bestCost = i, kind, cost
		}
	}
	a, b := open[best], open[best+1]
	joined := a
	if b.Until.After(a.Until) {
		joined.Until = b.Until
	}
	joined.Joined = true
	if bestKind != keepsIDs {
		joined.Qualified, joined.Timing, joined.Step = true, cmp.Or(a.Timing, b.Timing), max(a.step(), b.step())
		if joined.Timing == (Timing{}) && past.Timing.HasPeriods() {
			joined.Timing = past.Timing
		}
		if joined.Timing != (Timing{}) {
			joined.Step = 0
		}
	}
	return slices.Replace(slices.Clone(open), best, best+2, joined)
}

// joinCost returns how a and b would be joined, and how many milliseconds that would harm.
func joinCost(a, b Range, dismissed Ranges, past Past) (joinKind, int64) {
	gap := b.Since.UnixMilli() - a.Until.UnixMilli()
	if gap > 0 && dismissed.overlaps(a.Until, b.Since) {
		return undoesDismissal, gap
	}
	regular := a.Timing == past.Timing && b.Timing == past.Timing && a.Timing != (Timing{}) && !a.Qualified && !b.Qualified
	if regular && gap >= 0 && !a.Until.Before(past.RegularSince) && !past.Irregular.overlaps(a.Until, b.Since) {
		return keepsIDs, gap
	}
	cost := max(gap, 0)
	for _, r := range [2]Range{a, b} {
		if !r.Qualified {
			cost += r.Until.UnixMilli() - r.Since.UnixMilli()
		}
	}
	return changesIDs, cost
}
