package leader

import (
	"context"
	"slices"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/window"
)

// supersedeFormer closes the open windows that a job with Spec.Supersede had before a
// resize. A shard closes its own failures, but those of an earlier layout belong to no one
// shard, and close once all present shards have succeeded.
func supersedeFormer(ctx context.Context, term *store.Term, config Config) {
	feed := config.Cluster.Subscribe()
	defer feed.Close()
	waiting := map[string]store.Entry{}
	var look <-chan time.Time
	const soonest, latest = 200 * time.Millisecond, 30 * time.Second
	for pause := soonest; ; {
		select {
		case <-ctx.Done():
			return
		case <-feed.Ready():
			for name, entry := range feed.Take().Jobs {
				delete(waiting, name)
				if store.MaySupersede(entry) {
					waiting[name] = entry
					if look == nil || pause > soonest {
						pause, look = soonest, time.After(soonest)
					}
				}
			}
		case <-look:
			for name, entry := range waiting {
				edits, left, err := superseded(ctx, config.Store, name, entry)
				if err == nil && !left {
					delete(waiting, name)
				}
				_, _ = term.Apply(ctx, edits) // The next look finds what was refused.
			}
			pause, look = min(2*pause, latest), nil
			if len(waiting) > 0 {
				look = time.After(pause)
			}
		}
	}
}

// superseded returns the edits that close a job's windows of earlier layouts, if it is time
// for that, and whether it has any such windows left.
func superseded(ctx context.Context, s *store.Store, name string, entry store.Entry) (edits []store.Edit, left bool, _ error) {
	rules, invalid := jobstate.Parse("", entry.Value, entry.Revision)
	if invalid != nil || !rules.Spec.Supersede || rules.Generation == 1 {
		return nil, false, nil //nolint:nilerr // A corrupt job is reported elsewhere.
	}
	err := s.Windows(ctx, name, func(w store.StoredWindows) {
		if w.ID.Generation < rules.Generation {
			w.Windows = window.Windows{}
			edits = append(edits, w.Edit().And(store.IfJob(name, entry)))
		}
	})
	if err != nil || len(edits) == 0 {
		return nil, false, err
	}
	shards, err := s.Shards(ctx, name)
	unproven := func(r store.StoredShard) bool { return r.Successes == 0 && !r.Supersedes }
	if err != nil || slices.ContainsFunc(store.ByIndex(shards, rules.Spec.Shards), unproven) {
		return nil, true, err
	}
	return edits, true, nil
}
