package rota

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
)

// KillRun fails a shard's run for good: one that is going, whose context is
// cancelled with job.ErrKilled, or one that is parked or waiting for a retry.
// The schedule moves on. It returns ErrNotFound if no run is due.
// It ends whichever run that is; KillRunAt names one.
//
// Like ResetShard, it returns once the order is stored. The
// shard's owner carries it out, and a later order replaces one still waiting.
func (c *Client) KillRun(ctx context.Context, name string, shard int) error {
	return c.order(ctx, name, shard, scheduler.Command{Kind: scheduler.Kill})
}

// KillRunAt is KillRun for the run with this ScheduledAt, which ShardStatus shows as Next.
// If the shard has moved on, it returns ErrNotFound and kills nothing, so it is safe to
// call again.
func (c *Client) KillRunAt(ctx context.Context, name string, shard int, scheduledAt time.Time) error {
	if scheduledAt.IsZero() {
		return errors.New("rota: KillRunAt needs the run's ScheduledAt")
	}
	return c.order(ctx, name, shard, scheduler.Command{Kind: scheduler.Kill, Run: scheduledAt})
}

// ResetShard makes a shard start over from the present. It is for a record that
// is corrupt, or that a wrong clock has moved into the future. The run in hand is
// dropped, and fires that ran ahead of their time run again.
func (c *Client) ResetShard(ctx context.Context, name string, shard int) error {
	return c.order(ctx, name, shard, scheduler.Command{Kind: scheduler.Reset})
}

// unparkBroadcast forgets the crashes of a broadcast. Any other job has none stored that way.
func (c *Client) unparkBroadcast(ctx context.Context, name string) error {
	return c.withJob(ctx, name, func(ctx context.Context, entry store.Entry) error {
		if starts, err := c.store.BroadcastStarts(ctx, name); err != nil || len(starts) == 0 {
			return err
		}
		// The touch makes the nodes read them again.
		return c.apply(ctx, store.TouchJob(name, entry).And(store.ClearBroadcastStarts(name)))
	})
}

// order stores an order for the run that it names, or else for the shard's present one.
func (c *Client) order(ctx context.Context, name string, shard int, order scheduler.Command) error {
	kind, detail := order.Kind, names.Shards([]int{shard})
	return c.withJob(ctx, name, func(ctx context.Context, entry store.Entry) error {
		rules, err := jobstate.Parse(c.namespace, entry.Value, entry.Revision)
		if err != nil {
			return err
		}
		if _, err := pick([]int{shard}, rules.Spec.Shards); err != nil {
			return err
		}
		if rules.Spec.Broadcast && kind != scheduler.Unpark {
			return errors.New("a broadcast's runs belong to their nodes, and take no orders; give it a Timeout, or pause it")
		}
		id := store.ShardID{Job: name, Index: shard}
		stored, err := c.store.Shard(ctx, id, rules.Generation)
		if err != nil || kind == scheduler.Unpark && stored.Crashes <= failover.MaxRecoveries {
			return err
		}
		now, err := c.clock.Ask(ctx)
		if err != nil {
			return err
		}
		edit := store.PutOrder(id, entry, scheduler.Command{Kind: kind, Run: stored.Next})
		switch {
		case stored.Err != nil && kind == scheduler.Reset:
			fresh := scheduler.Record{State: scheduler.Held, Fresh: true, After: now.Time}
			// The touch makes an owner that is still alive write its own record again.
			replace := store.ReplaceShard(id, rules.Generation, stored.Revision, fresh).And(store.TouchJob(name, entry))
			if !now.FromNodes {
				replace = replace.And(edit) // The next owner then resets it by its own clock.
			}
			return c.act(ctx, replace, string(kind), name, detail)
		case stored.Err != nil:
			return stored.Err
		case kind != scheduler.Kill:
			return c.act(ctx, edit, string(kind), name, detail)
		case !stored.InProgress(now.Time):
			return fmt.Errorf("shard %d has no run in progress: %w", shard, ErrNotFound)
		case !order.Run.IsZero() && !order.Run.Equal(stored.Next):
			return fmt.Errorf("the run in progress on shard %d is for %s, not for %s: %w",
				shard, stamp(stored.Next.In(order.Run.Location())), stamp(order.Run), ErrNotFound)
		}
		return c.act(ctx, edit, string(kind), name, detail+"; "+stamp(stored.Next))
	})
}
