package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/job"
)

// SetResult implements job.Flow.
func (c *call) SetResult(value string) error {
	c.result.Store(new(failover.Bytes(value)))
	return nil
}

// Results implements job.Flow.
func (c *taskCall) Results(context.Context) ([]job.Result, error) {
	return nil, errors.New("rota: a task follows no job, so it has no results to read")
}

// FanOut implements job.Flow.
func (c *taskCall) FanOut(context.Context, string, []job.Task) error {
	return errors.New("rota: only a job's run can fan out; a task can call Client.PutTask")
}

// Results implements job.Flow.
func (a *attempt) Results(ctx context.Context) ([]job.Result, error) {
	after, run := a.after, &a.run
	if len(after) == 0 {
		return nil, fmt.Errorf("rota: job %q has no After, so it has no results to read", run.Job)
	} else if a.direct {
		return nil, nil
	}
	results, err := a.engine.store.Results(ctx, run.Job, after, flow.Span{Since: run.Since, At: run.ScheduledAt})
	if _, incomplete := errors.AsType[*job.IncompleteError](err); incomplete {
		return nil, job.Permanent(fmt.Errorf("rota: %w", err))
	} else if err != nil {
		return nil, fmt.Errorf("rota: reading results: %w", err)
	}
	return results, nil
}

// subResult returns what a task that has succeeded leaves for a follow-up, or nil.
func (c *taskCall) subResult(task *task.Record, result *failover.Bytes, now time.Time) *store.SubResult {
	repeat := failover.RepeatOf(c.run.Recovered, c.run.Attempt)
	if !task.Reports {
		// Its job was not yet followed, or a client has submitted it again.
		parent, ok := store.ParentOf(c.run.TaskID)
		if !ok || !c.engine.isFollowed(parent) {
			return nil
		}
		repeat = cmp.Or(repeat, failover.Retried)
	}
	return &store.SubResult{Result: result, Repeat: repeat, Noted: now}
}

func (e *Engine) isFollowed(name string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	j := e.jobs[name]
	return j != nil && store.IsFollowed(j.entry)
}

// fanBatch is how many sub-tasks are on their way at once, so that a large fan-out
// neither fills memory nor keeps the shards' records waiting.
const fanBatch = 512

// FanOut implements job.Flow.
func (a *attempt) FanOut(ctx context.Context, queue string, tasks []job.Task) error {
	if err := a.fanOut(ctx, queue, tasks); err != nil {
		return fmt.Errorf("rota: fanning out to %q: %w", queue, err)
	}
	return nil
}

func (a *attempt) fanOut(ctx context.Context, queue string, tasks []job.Task) error {
	s := a.shard
	if s.mirror != nil {
		return job.Permanent(errors.New("a broadcast cannot fan out; it can call Client.PutTask"))
	}
	run := store.ReceiptID{Job: a.run.Job, Fire: a.run.ScheduledAt, Shard: a.run.Shard}
	for _, task := range tasks {
		err := task.Validate()
		if task.ID = run.SubTaskID(task.ID); err == nil && task.Schedule != "" {
			err = errors.New("a sub-task cannot recur")
		}
		if err = cmp.Or(err, task.Validate()); err != nil {
			return job.Permanent(err)
		}
	}
	q, err := a.engine.loadQueue(ctx, queue)
	if err != nil {
		return err
	}
	batch := store.FanOut{Run: run, Queue: q, Repeat: failover.RepeatOf(a.run.Recovered, a.run.Attempt) != ""}
	if failover.Repeats(a.run.Cause) {
		if batch.Succeeded, err = a.engine.store.LastSuccess(ctx, run); err != nil {
			return err
		}
	}

	// The record names the queue first, or a follow-up could miss tasks after a crash.
	var session *store.Session
	fits, reports := true, false
	err = a.save(func() {
		reports = s.machine.Reports(s.job.view.Load().rules)
		if session, fits = s.life.session, s.machine.FansOut(queue); s.fanning == nil {
			s.fanning = make(chan struct{}, 1)
		}
	})
	if !fits {
		return job.Permanent(fmt.Errorf("a run can fan out to %d queues", job.MaxAfter))
	}
	for len(tasks) > 0 && err == nil {
		n := min(len(tasks), fanBatch)
		if err = a.submit(ctx, session, batch, tasks[:n], reports); errors.Is(err, store.ErrQueueChanged) {
			batch.Queue, err = a.engine.loadQueue(ctx, queue)
		} else {
			tasks = tasks[n:]
		}
	}
	return err
}

func (a *attempt) submit(ctx context.Context, session *store.Session, batch store.FanOut, tasks []job.Task, reports bool) error {
	e, s := a.engine, a.shard
	for _, t := range tasks {
		fresh := task.NewSubTask(t, batch.Run.Fire, reports)
		// Marks do not last, so nothing tells whether an earlier run had this sub-task.
		fresh.MayHaveStarted = failover.Repeats(a.run.Cause)
		batch.IDs, batch.Tasks = append(batch.IDs, t.ID), append(batch.Tasks, fresh)
	}
	batch.Now = e.clock.Read().Wall
	landed, err := e.admission.Admit(ctx, e.store, batch.Work(e.store))
	if err != nil {
		return err
	}
	// A batch that its caller gave up on must settle before the next. Otherwise it
	// could land after a later attempt had succeeded and cleared the marks.
	select {
	case s.fanning <- struct{}{}:
	case <-ctx.Done():
		landed()
		return context.Cause(ctx)
	}
	done := make(chan error, 1)
	go func() {
		done <- session.FanOut(batch)
		landed()
		<-s.fanning
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (e *Engine) loadQueue(ctx context.Context, name string) (*store.Queue, error) {
	q, err := e.store.Queue(ctx, name)
	if err == nil && q == nil {
		err = errors.New("there is no such queue; one exists once a node that registers it has joined")
	}
	return q, err
}
