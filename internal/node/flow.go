package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/shard"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/job"
)

// fanOutBatch is how many sub-tasks are on their way at once, so that a large fan-out
// neither fills memory nor keeps the shards' records waiting.
const fanOutBatch = 512

// flows implements shard.Flows on the store.
type flows struct {
	host  *host.Host
	store *store.Store
}

func (f *flows) Results(ctx context.Context, run job.Run, upstreams []string) ([]job.Result, error) {
	results, err := f.store.Results(ctx, run.Job, upstreams, flow.Span{Since: run.Since, At: run.ScheduledAt})
	if _, incomplete := errors.AsType[*job.IncompleteError](err); incomplete {
		return nil, job.Permanent(fmt.Errorf("rota: %w", err))
	} else if err != nil {
		return nil, fmt.Errorf("rota: reading results: %w", err)
	}
	return results, nil
}

func (f *flows) FanOut(ctx context.Context, run job.Run, queue string, tasks []job.Task, begin func() (shard.Parent, error)) (err error) {
	batch := store.FanOut{
		Run:    store.ReceiptID{Job: run.Job, Fire: run.ScheduledAt, Shard: run.Shard},
		Repeat: failover.RepeatOf(run.Recovered, run.Attempt) != "",
	}
	for _, t := range tasks {
		err := t.Validate()
		if err == nil && t.Schedule != "" {
			err = errors.New("a sub-task cannot recur")
		}
		t.ID = batch.Run.SubTaskID(t.ID)
		if err = cmp.Or(err, t.Validate()); err != nil {
			return job.Permanent(err)
		}
	}
	if batch.Queue, err = f.loadQueue(ctx, queue); err != nil {
		return err
	}
	ranBefore := failover.Repeats(run.Cause)
	if ranBefore {
		if batch.Succeeded, err = f.store.LastSuccess(ctx, batch.Run); err != nil {
			return err
		}
	}
	parent, err := begin()
	for len(tasks) > 0 && err == nil {
		n := min(len(tasks), fanOutBatch)
		batch.IDs, batch.Tasks = nil, nil
		for _, t := range tasks[:n] {
			record := task.NewSubTask(t, run.ScheduledAt, parent.Reports)
			// Nothing stored tells whether an earlier run of this time had the same sub-task.
			record.MayHaveStarted = ranBefore
			batch.IDs, batch.Tasks = append(batch.IDs, t.ID), append(batch.Tasks, record)
		}
		err = f.submit(ctx, parent, batch)
		if errors.Is(err, store.ErrQueueChanged) {
			batch.Queue, err = f.loadQueue(ctx, queue)
		} else {
			tasks = tasks[n:]
		}
	}
	return err
}

func (f *flows) submit(ctx context.Context, parent shard.Parent, batch store.FanOut) error {
	batch.Now = f.host.Clock.Read().Wall
	landed, err := f.store.Admit(ctx, batch.Work(f.store))
	if err != nil {
		return err
	}
	// A batch that its caller gave up on must end before the next is sent. Otherwise it could land
	// after a later attempt had succeeded, and had removed the keys that prevent a second submission.
	select {
	case parent.Turn <- struct{}{}:
	case <-ctx.Done():
		landed()
		return context.Cause(ctx)
	}
	done := make(chan error, 1)
	f.host.Go(func() {
		done <- parent.Session.FanOut(batch)
		landed()
		<-parent.Turn
	})
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (f *flows) loadQueue(ctx context.Context, name string) (*store.Queue, error) {
	q, err := f.store.Queue(ctx, name)
	if err == nil && q == nil {
		err = errors.New("there is no such queue; a queue exists once a node that registers it has joined")
	}
	return q, err
}
