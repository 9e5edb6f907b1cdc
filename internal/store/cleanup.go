package store

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/job"
	"github.com/rota/rota/registry"
)

// rank reads any value of history or of a sub-task. A corrupt one is as old as can be.
func rank(e Entry, now time.Time) quota.Rank {
	v, _ := decode[struct {
		Outcome      job.Outcome `json:"outcome"`
		FixesFailure bool        `json:"mends"`
		Written      time.Time   `json:"noted"`
		Started      time.Time   `json:"started"`
		ScheduledAt  time.Time   `json:"scheduledAt"`
	}]("", e)
	return quota.RankOf(min(now.Sub(v.Written), now.Sub(v.Started), now.Sub(v.ScheduledAt)), v.Outcome == job.Succeeded && !v.FixesFailure)
}

// CleanUp removes history that is too old, and then the entries of the lowest rank until the rest
// fits the budget in bytes. It also removes what failed fan-outs have left, unused packs
// and old idempotency keys.
func (t *Term) CleanUp(ctx context.Context, now time.Time, budget int64) error {
	var sizes quota.RankSizes
	err := t.removeIf(ctx, historyDir, func(key string, e Entry) bool {
		r := rank(e, now)
		if r != quota.Expired {
			sizes[r] += int64(len(key) + len(e.Value))
		}
		return r == quota.Expired
	})
	keep := sizes.LowestKept(budget)
	if err == nil && keep > 0 {
		err = t.removeIf(ctx, historyDir, func(_ string, e Entry) bool { return rank(e, now) < keep })
	}
	if err == nil {
		err = t.RemoveUnusedPacks(ctx)
	}
	if err == nil {
		err = t.RemoveTriggerKeys(ctx, now, TriggerKeysKept)
	}
	if err == nil {
		err = t.removeSubTaskKeys(ctx, now)
	}
	return err
}

func (t *Term) removeIf(ctx context.Context, dir string, unwanted func(key string, e Entry) bool) error {
	var edits []Edit
	flush := func() error {
		_, err := t.Apply(ctx, edits)
		edits = edits[:0]
		return err
	}
	err := t.session.store.scan(ctx, dir, func(key string, e Entry) {
		if unwanted(key, e) {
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

// RemoveUnusedPacks removes the packs in which every record has been superseded. A superseded
// record never counts again, so it is enough that the pack has not changed.
func (t *Term) RemoveUnusedPacks(ctx context.Context) error {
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

// removeSubTaskKeys removes the keys of sub-tasks whose scheduled time has no receipts. Those
// of a run that may be in progress or be rerun are kept for quota.FailureAge. The others are of
// sub-tasks that ended after their scheduled time's keys had been removed.
func (t *Term) removeSubTaskKeys(ctx context.Context, now time.Time) error {
	// timeOf returns the FirePrefix in a key.
	timeOf := func(key string) string {
		parts := strings.SplitN(key, "/", 4)
		return strings.Join(parts[1:min(3, len(parts))], "/")
	}
	received, submitted := map[string]bool{}, map[string]bool{}
	err := t.session.store.scan(ctx, flowDir, func(key string, _ Entry) { received[timeOf(key)] = true })
	for _, dir := range []string{fannedDir, resultsDir} {
		if err != nil {
			return err
		}
		err = t.removeIf(ctx, dir, func(key string, e Entry) bool {
			if _, kind, _ := splitSubTaskKey(key[len(dir):]); dir == fannedDir || kind == submittedKind {
				submitted[timeOf(key)] = true
			}
			return !received[timeOf(key)] && rank(e, now) == quota.Expired
		})
	}
	if err != nil {
		return err
	}
	return t.removeIf(ctx, resultsDir, func(key string, e Entry) bool {
		if received[timeOf(key)] || submitted[timeOf(key)] {
			return false
		}
		// A new key may be of a run that began after the scans above.
		r, _ := decode[SubResult](key, e)
		return now.Sub(r.Written) > 10*time.Minute
	})
}
