package store

import (
	"context"
	"maps"
	"math/bits"
	"slices"
	"time"

	"github.com/rota/rota/job"
	"github.com/rota/rota/registry"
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
		if len(edits) == registry.MaxOps {
			_ = flush() // It fails only with the context, which ends the scan too.
		}
	})
	if err != nil {
		return err
	}
	return flush()
}

// RemoveVoidSheets removes the packs in which every record has been superseded. A superseded
// record never counts again, so it is enough that the pack has not changed.
func (t *Term) RemoveVoidSheets(ctx context.Context) error {
	unused, packWith, corrupt := map[string]Edit{}, map[registry.Condition]string{}, map[string]bool{}
	err := t.session.store.scan(ctx, shardsDir, func(key string, e Entry) {
		var pack unpacker
		if pack.addPack(key, e) {
			unused[key] = removal(key, e)
			if len(pack.corrupt) > 0 {
				corrupt[key] = true
			}
			for own := range pack.records {
				packWith[own] = key
			}
			return
		}
		delete(unused, packWith[registry.At(key, e.Revision)])
		// A corrupt pack stays while a shard's own key points at it, or that key would pass for the latest record.
		if len(corrupt) > 0 {
			if pack := packOf(key, new(storedShard(key, e))); corrupt[pack] {
				delete(unused, pack)
			}
		}
	})
	if err == nil {
		_, err = t.Apply(ctx, slices.Collect(maps.Values(unused)))
	}
	return err
}
