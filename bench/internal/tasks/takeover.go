package tasks

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/rota/rota/bench/internal/measure"
)

// killLead keeps the victim from starting any task, as its notes die with it.
const killLead = 100 * time.Millisecond

func takeover(ctx context.Context, out io.Writer, o Options) error {
	o, selected := o.rotaOnly()
	if !selected {
		return nil
	}
	table := measure.NewTable(out, "kill -9 of the leader with "+measure.Count(o.Backlog)+" tasks pending",
		fmt.Sprintf(`%s more tasks, spread over all partitions, fall due in the second after the kill. The take-over lasts
from the kill until the last of them starts. The lease is %v.`, measure.Count(o.Rate), o.LeaseTTL),
		"System", "Take-over", "Against the TTL", "Delivered", "Repeated")
	return o.compare(ctx, table, o.Rate, func(r *rig) ([]any, error) {
		if _, err := r.loadBacklog(ctx, o.Rate); err != nil {
			return nil, err
		}
		leader, err := r.fleet.Leader(ctx)
		if err != nil {
			return nil, err
		}
		p := o.stream(o.Rate)
		if err := r.loadAhead(ctx, p, killLead); err != nil {
			return nil, err
		}
		killed := time.Now()
		r.fleet.Kill(leader)
		starts, err := awaitTasks(ctx, r.fleet, p.count, o.LeaseTTL+stall)
		waits := starts.Lateness(func(int) time.Time { return killed })
		return []any{
			measure.Seconds(waits.Max()), measure.Seconds(waits.Max() - o.LeaseTTL), measure.Share(len(waits), p.count), starts.Repeats,
		}, err
	})
}
