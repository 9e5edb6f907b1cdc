package jobstate

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/timeutil"
)

// PausedShards returns, in order, which of so many shards have a pause of their own.
func (t *Timeline) PausedShards(shards int) (paused []int) {
	for _, p := range t.ShardPauses {
		if p.open() && p.Shard < shards {
			paused = append(paused, p.Shard)
		}
	}
	slices.Sort(paused)
	return paused
}

// ResizeUnderWay reports whether a job of so many shards is ending its layout. Otherwise
// any resize is postponed, and the job works as if there were none.
//
// A shard's own pause postpones it. The shard could not finish its last window in the old
// layout, and in the new one its number may stand for other work.
func (t *Timeline) ResizeUnderWay(shards int) bool {
	return t.Resizing && !t.ResizeHeld && len(t.PausedShards(shards)) == 0
}

// ResizeInProgress is ResizeUnderWay for the job's present shards.
func (r *Parsed) ResizeInProgress() bool { return r.ResizeUnderWay(r.Spec.Shards) }

// ReviewResize postpones a resize or lets it go on, and reports whether that changes the job. Held says
// whether any shard's run cannot be expected to end soon.
//
// A postponed resize gives up its Cut, so that the shards that had reached it run again.
// That is safe at any time: the next generation has not begun.
func (j Record) ReviewResize(held bool, shards int, now time.Time) (_ Record, changed bool) {
	changed = j.ResizeHeld != held || j.ResizeBegan.IsZero()
	j.ResizeHeld, j.ResizeBegan = held, timeutil.OrElse(j.ResizeBegan, now)
	if !j.ResizeUnderWay(shards) && !j.Cut.IsZero() {
		j.Cut, changed = time.Time{}, true
	}
	return j, changed
}

// CheckPauses refuses the edit from before to j if it would move or remove the parameter of a paused
// shard.
func (j Record) CheckPauses(before Record) error {
	if !j.Wanted().differs(before.Wanted(), layoutFields) {
		return nil
	}
	present, wanted := j.Spec.shardParams(), j.Wanted().shardParams()
	for _, shard := range j.PausedShards(len(present)) {
		if param := present[shard]; param != "" && (shard >= len(wanted) || wanted[shard] != param) {
			return fmt.Errorf("shard %d is paused, and this would move or remove its parameter %q; resume it first", shard, param)
		}
	}
	return nil
}

func (s RawSpec) shardParams() (params []string) {
	_ = json.Unmarshal(s["shardParams"], &params) // A corrupt spec has none.
	return params
}

// movePauses returns the shards' pauses as they apply to the next layout: each stays with
// its parameter, and one that has none there is dropped. All of them have ended.
func movePauses(pauses []Pause, from, to []string) (moved []Pause) {
	for _, p := range pauses {
		if p.Shard >= len(from) || from[p.Shard] == "" {
			continue
		}
		if param := from[p.Shard]; p.Shard >= len(to) || to[p.Shard] != param {
			p.Shard = slices.Index(to, param)
		}
		if p.Shard >= 0 {
			moved = append(moved, p)
		}
	}
	return moved
}

// NextGeneration ends a resize whose old shards have all made their last run. If the job
// has never run, firstSince is the earliest start of a window among them.
func (j Record) NextGeneration(firstSince, now time.Time) Record {
	j = j.handOver(now)
	j.Generation++
	j.Since = timeutil.Latest(j.Since, j.Cut)
	if j.Since.IsZero() {
		j.FirstSince = timeutil.Earliest(j.FirstSince, firstSince)
	}
	j.endResize()
	wanted := j.Wanted()
	if wanted.differs(j.Spec, layoutFields) {
		j.ShardPauses = movePauses(j.ShardPauses, j.Spec.shardParams(), wanted.shardParams())
	}
	return j.enforce(wanted)
}

func (t *Timeline) endResize() {
	t.Resizing, t.ResizeHeld, t.ResizeBegan, t.Cut = false, false, time.Time{}, time.Time{}
}
