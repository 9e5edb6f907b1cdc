package failover

import (
	"context"
	"io"
	"time"

	"github.com/rota/rota/bench/internal/measure"
	"github.com/rota/rota/bench/internal/replica"
)

// startLead is about how long a replica takes to join, which it should do in mid-run.
const startLead = 20 * time.Millisecond

func replace(ctx context.Context, out io.Writer, o Options) error {
	table := measure.NewTable(out, "Replacing every replica in turn",
		o.method()+"\nA new replica starts around a fire, then the oldest drains in mid-run, three times over.",
		"Trial", "Due", "Lost", "Repeated", "Cancelled", "Lateness p50 / p99 / max, ms")
	for n := range o.Trials {
		h, err := o.trial(ctx, func(fleet *replica.Fleet) error {
			for range replica.Size {
				if err := o.replaceOldest(ctx, fleet); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		c := h.count()
		table.Row(n+1, c.due, c.lost, c.repeated, c.cancelled, c.lateness)
	}
	return nil
}

func (o Options) replaceOldest(ctx context.Context, fleet *replica.Fleet) error {
	if err := measure.SleepUntil(ctx, measure.SecondAfter(startLead).Add(-startLead)); err != nil {
		return err
	}
	if err := fleet.Add(ctx, 1); err != nil {
		return err
	}
	if err := fleet.Settle(ctx, o.Load.Total()); err != nil {
		return err
	}
	if err := o.midRun(ctx); err != nil {
		return err
	}
	if err := fleet.Drain(ctx, fleet.Replicas[0]); err != nil {
		return err
	}
	return fleet.Settle(ctx, o.Load.Total())
}
