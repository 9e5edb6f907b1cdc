package admin

import (
	"context"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
)

// Command stores an operator's command for the shard's owner to carry out. A kill with no Run is for
// whichever run is in progress.
func (w Writer) Command(ctx context.Context, name string, shard int, command scheduler.Command) error {
	kind, detail := command.Kind, names.Shards([]int{shard})
	return w.WithJob(ctx, name, func(ctx context.Context, entry store.Entry) error {
		j := w.Decode(name, entry)
		if j.Corrupt != nil {
			return j.Corrupt
		}
		if _, err := names.PickShards([]int{shard}, j.Parsed.Spec.Shards); err != nil {
			return err
		}
		if j.Parsed.Spec.Broadcast && kind != scheduler.Unpark {
			return errkind.Invalidf("a broadcast's runs cannot be killed or reset; give the job a Timeout, or pause it")
		}
		id := store.ShardID{Job: name, Index: shard}
		stored, err := w.Store.Shard(ctx, id, j.Parsed.Generation)
		if err != nil || kind == scheduler.Unpark && stored.Crashes <= failover.MaxRecoveries {
			return err
		}
		now, err := w.Clock.Ask(ctx)
		if err != nil {
			return err
		}
		edit := store.PutCommand(id, entry, scheduler.Command{Kind: kind, Run: stored.Next})
		switch {
		case stored.Err != nil && kind == scheduler.Reset:
			// No node can acquire a corrupt record, so it is replaced here. Touching the job makes
			// an owner that is still alive write its own record again.
			fresh := scheduler.Record{State: scheduler.Held, Fresh: true, After: now.Time}
			replace := store.ReplaceShard(id, j.Parsed.Generation, stored.Revision, fresh).And(store.TouchJob(name, entry))
			if !now.FromNodes {
				replace = replace.And(edit) // The next owner then resets it by its own clock.
			}
			return w.applyAudited(ctx, replace, string(kind), name, detail)
		case stored.Err != nil:
			return stored.Err
		case kind != scheduler.Kill:
			return w.applyAudited(ctx, edit, string(kind), name, detail)
		case !stored.InProgress(now.Time):
			return errkind.NotFoundf("shard %d has no run in progress", shard)
		case !command.Run.IsZero() && !command.Run.Equal(stored.Next):
			return errkind.NotFoundf("the run in progress on shard %d is for %s, not for %s",
				shard, names.Time(stored.Next.In(command.Run.Location())), names.Time(command.Run))
		}
		return w.applyAudited(ctx, edit, string(kind), name, detail+"; "+names.Time(stored.Next))
	})
}
