package store

import (
	"context"
	"maps"
	"math/bits"
	"slices"
	"time"

	"github.com/rota/rota/job"
)

// dated is what the sweep reads of a value.
type dated struct {
	Outcome     job.Outcome `json:"outcome"`
	Mends       bool        `json:"mends"`
	Noted       time.Time   `json:"noted,omitzero"`
	Started     time.Time   `json:"started,omitzero"`
	ScheduledAt time.Time   `json:"scheduledAt,omitzero"`
}

// ranks is how many ranks of age there are, two to each doubling of seconds.
const ranks = 128

// rank orders values by how soon they may go: successes before the rest, and the
// older the sooner. It is -1 for one that is past its age.
func rank(e Entry, now time.Time) int {
	d, _ := decode[dated]("", e) // A corrupt value is as old as can be.
	age := max(0, min(now.Sub(d.Noted), now.Sub(d.Started), now.Sub(d.ScheduledAt)))
	seconds := uint64(age / time.Second)
	old := bits.Len64(seconds * seconds)
	switch success := d.Outcome == job.Succeeded && !d.Mends; {
	case age > FailureAge, success && age > SuccessAge:
		return -1
	case success:
		return ranks/2 - 1 - old
	default:
		return ranks - 1 - old
	}
}

// Sweep removes history that is too old, and then the least valuable until the rest
// fits the budget in bytes. It also removes what failed fan-outs have left, void sheets
// and old idempotency keys.
func (t *Term) Sweep(ctx context.Context, now time.Time, budget int64) error {
	var weights [ranks]int64
	err := t.removeIf(ctx, historyDir, func(key string, e Entry) bool {
		r := rank(e, now)
		if r >= 0 {
			weights[r] += int64(len(key) + len(e.Value))
		}
		return r < 0
	})
	keep := ranks
	for ; keep > 0 && weights[keep-1] <= budget; keep-- {
		budget -= weights[keep-1]
	}
	if err == nil && keep > 0 {
		err = t.removeIf(ctx, historyDir, func(_ string, e Entry) bool { return rank(e, now) < keep })
	}
	if err == nil {
		err = t.RemoveVoidSheets(ctx)
	}
	if err == nil {
		err = t.SweepTriggerKeys(ctx, now, TriggerKeysKept)
	}
	if err == nil {
		err = t.sweepSubTasks(ctx, now)
	}
	return err
}

func (t *Term) removeIf(ctx context.Context, dir string, doomed func(key string, e Entry) bool) error {
	var edits []Edit
	flush := func() error {
		_, err := t.Apply(ctx, edits)
		edits = edits[:0]
		return err
	}
	err := t.session.store.scan(ctx, dir, func(key string, e Entry) {
		if doomed(key, e) {
			edits = append(edits, removal(key, e))
		}
		if len(edits) == maxOps {
			_ = flush() // It fails only with the context, which ends the scan too.
		}
	})
	if err != nil {
		return err
	}
	return flush()
}

// RemoveVoidSheets removes the sheets in which no entry counts any more. An entry
// never comes to count again, so it is enough that the sheet has not changed.
func (t *Term) RemoveVoidSheets(ctx context.Context) error {
	void, holder, corrupt := map[string]Edit{}, map[guard]string{}, map[string]bool{}
	err := t.session.store.scan(ctx, shardsDir, func(key string, e Entry) {
		var o overlay
		if o.sheet(key, e) {
			if void[key] = removal(key, e); len(o.bad) > 0 {
				corrupt[key] = true
			}
			for own := range o.entries {
				holder[own] = key
			}
			return
		}
		delete(void, holder[guard{key, e.Revision}])
		// A corrupt sheet stays while a record points at it, so that nobody takes that for the latest.
		if len(corrupt) > 0 {
			if sheet := sheetOf(key, new(storedShard(key, e))); corrupt[sheet] {
				delete(void, sheet)
			}
		}
	})
	if err == nil {
		_, err = t.Apply(ctx, slices.Collect(maps.Values(void)))
	}
	return err
}

func removal(key string, e Entry) Edit {
	return Edit{change{guards: []guard{{key, e.Revision}}, ops: []op{{kind: remove, key: key}}}}
}
