package tasks

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rota/rota/bench/internal/queue"
)

const (
	manyCallers  = 64
	batchCallers = 4
	batchSize    = 1000
)

// style is a way to submit: so many callers, with so many tasks in a call.
type style struct{ callers, batch int }

// put submits the plan's tasks until they or the time run out, and counts them.
func (r *rig) put(ctx context.Context, p plan, s style, limit time.Duration) (int, error) {
	deadline := time.Now().Add(limit)
	ctx, cancel := context.WithDeadline(ctx, deadline.Add(time.Minute))
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	var taken atomic.Int64
	for range s.callers {
		group.Go(func() (err error) {
			for err == nil && time.Now().Before(deadline) {
				from := int(taken.Add(int64(s.batch))) - s.batch
				if from >= p.count {
					break
				}
				tasks := make([]queue.Task, min(s.batch, p.count-from))
				for i := range tasks {
					n := p.first + from + i
					tasks[i] = queue.Task{N: n, At: p.due(n), Param: r.param}
				}
				if s.batch == 1 {
					err = r.submitter.Put(ctx, tasks[0])
				} else {
					err = r.submitter.(queue.Batcher).PutBatch(ctx, tasks)
				}
			}
			return err
		})
	}
	err := group.Wait()
	return min(int(taken.Load()), p.count), err
}

// load submits all the plan's tasks, in the system's fastest way.
func (r *rig) load(ctx context.Context, p plan) error {
	fastest := style{manyCallers, 1}
	if _, ok := r.submitter.(queue.Batcher); ok {
		fastest = style{batchCallers, batchSize}
	}
	if n, err := r.put(ctx, p, fastest, time.Hour); err != nil {
		return err
	} else if n < p.count {
		return fmt.Errorf("only %d of %d tasks were submitted in an hour", n, p.count)
	}
	if analyzer, ok := r.submitter.(queue.Analyzer); ok {
		return analyzer.Analyze(ctx)
	}
	return nil
}
