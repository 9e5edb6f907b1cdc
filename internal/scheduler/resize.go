package scheduler

import (
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/timeutil"
)

// Vacant reports whether none of the records has a live owner.
//
// The answer lasts only if the records were read after the job was marked, and
// alive describes a moment between the mark and that read: the mark stops new
// owners, and an owner that was gone before the read has written its last.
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
// The first step fixes Cut, the latest fire that any shard has seen. Every old
// shard then ends on a run for exactly that fire. The second step starts the
// next generation there, so windows tile and no fire sees two layouts.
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

// This file holds what keeps a resize from stopping shards for the sake of one that cannot
// finish, and from changing what a pause applies to.

// longBackoff is the longest back-off for which a resize keeps the other shards waiting.
const longBackoff = 5 * time.Second

// HoldsResize reports whether the named run cannot be expected to end soon.
func (r *Record) HoldsResize(now time.Time) bool {
	return r.State == Parked || r.State == Stuck || r.NotBefore.After(now.Add(longBackoff))
}
