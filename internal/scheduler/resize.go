package scheduler

import (
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/timeutil"
)

// Vacant reports whether none of the records has a live owner.
//
// The answer stays true only if the job was first marked as resizing or deleting, then alive was observed,
// and then the records were read. The mark stops new owners, and an owner that was gone before the read
// can write no more.
func Vacant(records []Record, alive func(node string) bool) bool {
	for i := range records {
		if owner := records[i].Owner; owner != "" && alive(owner) {
			return false
		}
	}
	return true
}

// Resize takes a resize that is under way one step on, given the generation's records, which must
// be Vacant and await no request. It reports false if the old shards still have runs to make.
//
// The first step sets Cut to the latest scheduled time that any shard may have run. Every old shard then
// ends on a run for exactly that time. The second step starts the next generation there. So windows have
// no gap or overlap, and all runs for one time have the same layout.
func Resize(j jobstate.Record, records []Record, shards int, now time.Time) (jobstate.Record, bool) {
	if j.Cut.IsZero() {
		if cut := lastSeen(records, now); cut.After(j.Since) {
			j.Cut = cut
		}
		if !j.Cut.IsZero() && !allAtCut(records, shards, j.Cut) {
			return j, true
		}
	} else if !allAtCut(records, shards, j.Cut) {
		return j, false
	}
	var firstSince time.Time
	for i := range records {
		firstSince = timeutil.Earliest(firstSince, records[i].Since)
	}
	return j.NextGeneration(firstSince, now), true
}

func lastSeen(records []Record, now time.Time) (last time.Time) {
	for i := range records {
		r := &records[i]
		if !r.Fresh {
			last = timeutil.Latest(last, r.Since)
		}
		if r.Pinned() || r.ownerCouldHaveStarted(now) {
			last = timeutil.Latest(last, r.Next)
		}
	}
	return last
}

func allAtCut(records []Record, shards int, cut time.Time) bool {
	for i := range records {
		if !records[i].atCut(cut) {
			return false
		}
	}
	return len(records) >= shards
}

// atCut reports whether the shard has made its last run. A Fresh one has made
// none, wherever its Since lies.
func (r *Record) atCut(cut time.Time) bool {
	return !cut.IsZero() && !r.Fresh && !r.Since.Before(cut)
}

// longBackoff is the longest back-off for which a resize keeps the other shards waiting.
const longBackoff = 5 * time.Second

// HoldsResize reports whether the pending run cannot be expected to end soon.
func (r *Record) HoldsResize(now time.Time) bool {
	return r.State == Parked || r.State == Stuck || r.NotBefore.After(now.Add(longBackoff))
}
