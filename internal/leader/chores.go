package leader

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
)

// clearUp removes the requests that every shard has served, and the sheets that nodes
// have left behind. Nothing waits for that, so it only looks now and then.
func clearUp(ctx context.Context, term *store.Term, config Config) {
	feed := config.Cluster.Subscribe()
	defer feed.Close()
	pending := requests{}
	var look, moved <-chan time.Time
	const soonest, latest = 500 * time.Millisecond, 30 * time.Second
	for pause := soonest; ; {
		select {
		case <-ctx.Done():
			return
		case <-feed.Ready():
			update := feed.Take()
			if len(update.Nodes) > 0 && moved == nil {
				moved = time.After(latest)
			}
			if len(update.Requests) > 0 {
				pending.absorb(update)
				if look == nil || pause > soonest {
					pause, look = soonest, time.After(soonest)
				}
			}
		case <-moved:
			moved, _ = nil, term.RemoveVoidSheets(ctx)
		case <-look:
			var edits []store.Edit
			for name, requests := range pending {
				edits = append(edits, served(ctx, config.Store, name, requests, config.Now())...)
			}
			_, _ = term.Apply(ctx, edits) // It fails only when the term ends.
			if pause, look = min(2*pause, latest), nil; len(pending) > 0 {
				look = time.After(pause)
			}
		}
	}
}

// requests holds the stored requests by job.
type requests map[string]scheduler.Requests

func (all requests) absorb(u store.Update) {
	for id, entry := range u.Requests {
		if all[id.Job] = all[id.Job].With(id.ID, store.DecodeRequest(id.ID, entry)); len(all[id.Job]) == 0 {
			delete(all, id.Job)
		}
	}
}

// served removes the requests that a job has served, and corrects triggers that a wrong clock has put in the future.
func served(ctx context.Context, s *store.Store, name string, requests scheduler.Requests, now time.Time) (edits []store.Edit) {
	var view jobView
	entry, err := s.Job(ctx, name)
	if err != nil || entry.Exists() && json.Unmarshal(entry.Value, &view) != nil {
		return nil
	}
	records, err := s.Shards(ctx, name)
	if err != nil {
		return nil
	}
	if view.Spec.Broadcast {
		records = slices.DeleteFunc(records, func(r store.StoredShard) bool { return r.Owner == "" })
	} else {
		records = store.ByIndex(records, view.Spec.Shards)
	}
	for _, q := range requests {
		if q.Generation != view.Generation || !slices.ContainsFunc(records, func(r store.StoredShard) bool {
			made, all := q.Progress(r.Index, view.Spec.Shards, r.Served)
			return made < all
		}) {
			edits = append(edits, store.RemoveRequest(name, q))
		} else if moved := q.NotInFuture(now); moved != nil && !slices.ContainsFunc(records, func(r store.StoredShard) bool {
			made, _ := q.Progress(r.Index, view.Spec.Shards, r.Served)
			return made > 0 || r.Requested != nil && r.Requested.Cursor.ID == q.ID
		}) {
			edits = append(edits, store.ReplaceRequest(name, moved))
		}
	}
	return edits
}

// sweepHistory keeps history within its age, and within an eighth of etcd's quota.
// A sweep reads all of it, so it is made hourly, and sooner only if etcd is filling.
func sweepHistory(ctx context.Context, term *store.Term, config Config) {
	for minute := 0; ; minute++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Minute):
		}
		tryCtx, cancel := context.WithTimeout(ctx, 5*time.Second)
		space, err := config.Store.Space(tryCtx, config.Quota)
		cancel()
		if err != nil {
			space.Space = quota.Measured(0, 0, config.Quota)
		}
		if minute%60 == 4 || space.InUse > space.Quota*5/8 {
			_ = term.Sweep(ctx, config.Now(), space.Quota/8) // It fails only when the term ends.
		}
	}
}
