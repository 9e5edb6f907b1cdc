package tasks

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/rota/rota/bench/internal/measure"
)

// absorb is how long the replicas get to take in a backlog.
const absorb = 3 * time.Second

func pending(ctx context.Context, out io.Writer, o Options) error {
	table := measure.NewTable(out, measure.Count(o.Backlog)+" tasks pending",
		fmt.Sprintf(`They are due in a day. Bytes a task is the growth of the replicas' live heaps; the peers keep nothing there.
Idle requests, over %v, are etcd's KV calls, PostgreSQL's transactions and Redis's commands. Then %s more tasks fall due
a second.`, o.Window, measure.Count(o.Rate)),
		append([]any{"System", "Bytes a task", "Peak RSS", "Idle requests a second"}, deliveryColumns...)...)
	return o.compare(ctx, table, o.streamSize(), func(r *rig) ([]any, error) {
		growth, err := r.loadBacklog(ctx, o.streamSize())
		if err != nil {
			return nil, err
		}
		idle, err := r.idleRequests(ctx)
		if err != nil {
			return nil, err
		}
		cells, err := r.playStream(ctx)
		if err != nil {
			return nil, err
		}
		usage, err := r.fleet.Usage()
		return append([]any{growth / o.Backlog, measure.MiB(usage.PeakRSS), fmt.Sprintf("%.1f", idle)}, cells...), err
	})
}

// loadBacklog numbers it from first, and returns how much the replicas' heaps grew.
func (r *rig) loadBacklog(ctx context.Context, first int) (int, error) {
	before, err := r.fleet.Heap(ctx)
	if err != nil {
		return 0, err
	}
	if err := r.load(ctx, distant(first, r.Backlog)); err != nil {
		return 0, err
	}
	if err := measure.SleepUntil(ctx, time.Now().Add(absorb)); err != nil {
		return 0, err
	}
	after, err := r.fleet.Heap(ctx)
	return after - before, err
}

func (r *rig) idleRequests(ctx context.Context) (perSecond float64, err error) {
	before, err := r.server.Requests(ctx)
	if err != nil {
		return 0, err
	}
	if err := measure.SleepUntil(ctx, time.Now().Add(r.Window)); err != nil {
		return 0, err
	}
	after, err := r.server.Requests(ctx)
	return float64(after-before) / r.Window.Seconds(), err
}
