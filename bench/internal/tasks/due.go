package tasks

import (
	"context"
	"fmt"
	"io"

	"github.com/rota/rota/bench/internal/measure"
)

var deliveryColumns = []any{"Delivered", "Repeated", "Early", "Lateness p50 / p99 / max, ms"}

// delivery fills deliveryColumns.
func delivery(p plan, starts measure.Starts) []any {
	late := starts.Lateness(p.due)
	return []any{measure.Share(len(late), p.count), starts.Repeats, late.Negative(), late}
}

func burst(ctx context.Context, out io.Writer, o Options) error {
	table := measure.NewTable(out, measure.Count(o.Burst)+" tasks due in one instant",
		"The rate runs from that instant, a whole second, until the last handler starts.",
		append([]any{"System", "Tasks a second"}, deliveryColumns...)...)
	return o.compare(ctx, table, o.Burst, func(r *rig) ([]any, error) {
		p := plan{count: o.Burst, start: measure.SecondAfter(o.Lead)}
		starts, err := r.play(ctx, p)
		rate := 0
		if late := starts.Lateness(p.due); late.Max() > 0 {
			rate = measure.Rate(len(late), late.Max())
		}
		return append([]any{rate}, delivery(p, starts)...), err
	})
}

func steady(ctx context.Context, out io.Writer, o Options) error {
	table := measure.NewTable(out, measure.Count(o.Rate)+" tasks due a second",
		fmt.Sprintf("Evenly spaced over %v, and all submitted beforehand. asynq keeps whole seconds, so it starts tasks early.", o.Window),
		append([]any{"System"}, deliveryColumns...)...)
	return o.compare(ctx, table, o.streamSize(), func(r *rig) ([]any, error) { return r.playStream(ctx) })
}

func (r *rig) playStream(ctx context.Context) ([]any, error) {
	p := r.stream(r.streamSize())
	starts, err := r.play(ctx, p)
	return delivery(p, starts), err
}
