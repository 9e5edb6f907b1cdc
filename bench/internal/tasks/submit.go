package tasks

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/rota/rota/bench/internal/measure"
	"github.com/rota/rota/bench/internal/queue"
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
	return nil
}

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
