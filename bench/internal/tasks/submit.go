package tasks

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/rota/rota/bench/internal/measure"
	"github.com/rota/rota/bench/internal/queue"
	"github.com/rota/rota/bench/internal/replica"
	"github.com/rota/rota/bench/internal/store"
)

func submit(ctx context.Context, out io.Writer, o Options) error {
	table := measure.NewTable(out, "Submitting",
		fmt.Sprintf("Tasks made durable a second, over %v or %s tasks, with the workers running and a fresh store for each cell.",
			o.Window, measure.Count(o.Backlog)),
		"System", "1 caller", fmt.Sprint(manyCallers, " callers"),
		fmt.Sprintf("%d callers, batches of %s", batchCallers, measure.Count(batchSize)))
	for _, name := range o.Systems {
		cells := []any{name}
		for _, s := range []style{{1, 1}, {manyCallers, 1}, {batchCallers, batchSize}} {
			cell, err := withRig(ctx, o, name, 0, func(r *rig) (string, error) { return r.submitRate(ctx, s) })
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			cells = append(cells, cell)
		}
		table.Row(cells...)
	}
	if !slices.Contains(o.Systems, replica.Rota) {
		return nil
	}
	// The limit: a compare and a put for each task, in as few transactions as the callers allow.
	cells := []any{"raw etcd, no workers"}
	for _, raw := range []store.Raw{{Callers: 1, Batch: 1}, {Callers: 1, Batch: manyCallers}, {Callers: 16, Batch: 128}} {
		raw.Bytes, raw.Create = o.Payload+taskOverhead, true
		rate, err := raw.Rate(ctx, min(o.Window, 5*time.Second))
		if err != nil {
			return fmt.Errorf("raw puts: %w", err)
		}
		cells = append(cells, rate)
	}
	table.Row(cells...)
	return nil
}

// taskOverhead is about what a stored task takes besides its payload.
const taskOverhead = 70

func (r *rig) submitRate(ctx context.Context, s style) (string, error) {
	if _, ok := r.submitter.(queue.Batcher); !ok && s.batch > 1 {
		return "no such call", nil
	}
	// One call from each caller opens the connections, which is not what is measured.
	if _, err := r.put(ctx, distant(r.Backlog, s.callers), style{s.callers, 1}, time.Minute); err != nil {
		return "", err
	}
	began := time.Now()
	n, err := r.put(ctx, distant(0, r.Backlog), s, r.Window)
	return measure.Count(measure.Rate(n, time.Since(began))), err
}
