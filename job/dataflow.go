package job

import (
	"context"
	"fmt"
)

// Dataflow builds a handler from a step that fetches a shard's items and a step
// that processes them, like ElasticJob's dataflow job.
type Dataflow[T any] struct {
	// Fetch returns the next items, or none when there is nothing left.
	Fetch func(ctx context.Context, run Run) ([]T, error)
	// Process handles one batch. It is never given an empty one.
	Process func(ctx context.Context, run Run, items []T) error
	// Streaming repeats both steps until a fetch is empty. When the shard is asked to move, the run
	// yields between batches and continues on the shard's next owner.
	Streaming bool
}

// Handle is the Handler to register.
func (d Dataflow[T]) Handle(ctx context.Context, run Run) error {
	for {
		items, err := d.Fetch(ctx, run)
		if err != nil {
			return fmt.Errorf("fetch: %w", err)
		}
		if len(items) == 0 {
			return nil
		}
		if err := d.Process(ctx, run, items); err != nil {
			return fmt.Errorf("process: %w", err)
		}
		if !d.Streaming {
			return nil
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-Yielding(ctx):
			return ErrYield
		default:
		}
	}
}
