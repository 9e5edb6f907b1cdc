package failover

import (
	"context"
	"io"
	"time"

	"github.com/rota/rota/bench/internal/measure"
	"github.com/rota/rota/bench/internal/replica"
)

func kill(ctx context.Context, out io.Writer, o Options) error {
	table := measure.NewTable(out, "kill -9 of the leader in mid-run",
		o.method()+"\nThe take-over lasts from the kill until the last of the leader's shards has started a run elsewhere.",
		"Trial", "Shards orphaned", "Take-over", "Against the TTL", "Interrupted", "Repeated", "Repeated, not interrupted",
		"Lost", "Other shards' worst lateness, ms")
	for n := range o.Trials {
		var victim int
		var killed time.Time
		h, err := o.trial(ctx, func(fleet *replica.Fleet) error {
			leader, err := fleet.Leader(ctx)
			if err != nil {
				return err
			}
			// A second more in each trial moves the kill through the cycle of keep-alives.
			for range n + 1 {
				if err := o.midRun(ctx); err != nil {
					return err
				}
			}
			victim, killed = leader.PID(), time.Now()
			fleet.Kill(leader)
			return fleet.Settle(ctx, o.Load.Total())
		})
		if err != nil {
			return err
		}
		orphans, others := h.split(victim)
		takeOver, margin := "never", measure.None
		if last, ok := orphans.resumed(victim); ok {
			takeOver, margin = measure.Seconds(last.Sub(killed)), measure.Seconds(last.Sub(killed)-o.LeaseTTL)
		}
		c := h.count()
		table.Row(n+1, len(orphans), takeOver, margin, c.interrupted, c.repeated, c.needless, c.lost,
			measure.Millis(others.count().lateness.Max()))
	}
	return nil
}
