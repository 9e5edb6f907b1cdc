package failover

import "time"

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
func (j Job) Resize(records []Record, shards int, now time.Time) (Job, bool) {
	if j.Cut.IsZero() {
		if cut := lastSeen(records, now); cut.After(j.Since) {
			j.Cut = cut
		}
		if !j.Cut.IsZero() && !j.allAtCut(records, shards) {
			return j, true
		}
	} else if !j.allAtCut(records, shards) {
		return j, false
	}
	j = j.handOver(now)
	j.Generation++
	j.Since = latest(j.Since, j.Cut)
	for i := 0; i < len(records) && j.Since.IsZero(); i++ {
		j.FirstSince = earliest(j.FirstSince, records[i].Since)
	}
	j.endResize()
	wanted := j.Wanted()
	if wanted.differs(j.Spec, layoutFields) {
		j.ShardPauses = movePauses(j.ShardPauses, j.Spec.shardParams(), wanted.shardParams())
	}
	return j.enforce(wanted), true
}

func (t *Timeline) endResize() {
	t.Resizing, t.ResizeHeld, t.ResizeBegan, t.Cut = false, false, time.Time{}, time.Time{}
}

func lastSeen(records []Record, now time.Time) (last time.Time) {
	for i := range records {
		r := &records[i]
		if !r.Fresh {
			last = latest(last, r.Since)
		}
		if r.Pinned() || r.mayHaveStarted(now) {
			last = latest(last, r.Next)
		}
	}
	return last
}

func (t *Timeline) allAtCut(records []Record, shards int) bool {
	for i := range records {
		if !t.atCut(&records[i]) {
			return false
		}
	}
	return len(records) >= shards
}

// atCut reports whether the shard has made its last run. A Fresh one has made
// none, wherever its Since lies.
func (t *Timeline) atCut(r *Record) bool {
	return !t.Cut.IsZero() && !r.Fresh && !r.Since.Before(t.Cut)
}
