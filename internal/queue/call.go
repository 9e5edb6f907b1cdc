package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/handler"
	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/job"
)

// call is one attempt at a task, and its handler's job.Control and job.Flow.
type call struct {
	handler.Call
	task *activeTask
	// claimed is the task as it was claimed, and began the wall clock at the start.
	claimed *task.Record
	began   time.Time
}

// run calls the handler. It checks the lease and the clock once more, and gives the task back if they say no.
func (t *activeTask) run() {
	p, q := t.partition, t.partition.queue
	run := t.stored.Task.Run(t.work.Job, t.id.ID, p.index, p.token)
	now := q.host.Clock.Read()
	c := &call{task: t, claimed: t.stored.Task, began: now.Wall}

	// Under the lock, so that either this sees a change of the permit or CheckPermit sees this call.
	q.mu.Lock()
	due := now.Trusted && !now.Wall.Before(run.ScheduledAt)
	if !due || !p.session.Guard().AllowsStart(time.Now()) || q.host.Permit().Phase != host.Serving {
		t.end = &end{}
		t.finish()
		q.mu.Unlock()
		return
	}
	c.Begin(q.host, p.session, t.work.Handler, run, t.work.Job.Spec.Timeout, now)
	t.call = c
	q.mu.Unlock()
	c.Invoke(c, c.finish)
}

func (c *call) finish(ending failover.Ending) {
	t, q := c.task, c.task.partition.queue
	now := q.host.Clock.Read()
	ending.ErrorText = ending.Text()
	e := &end{ending: &ending, at: now.Wall}
	if ending.Err == nil {
		e.result = c.subResult(ending.Result, now.Wall)
	}
	outcome := c.claimed.Outcome(&t.work.Job.Spec, ending)
	q.mu.Lock()
	defer q.mu.Unlock()
	t.call, t.end = nil, e
	c.End(ending, outcome, now)
	t.finish()
}

// subResult returns what a task that has succeeded leaves for a follow-up, or nil.
func (c *call) subResult(result *failover.Bytes, now time.Time) *store.SubResult {
	repeat := failover.RepeatOf(c.Run.Recovered, c.Run.Attempt)
	if !c.claimed.Reports {
		// Its job had no follow-up when it was submitted, or a client has submitted it again.
		parent, ok := store.ParentOf(c.Run.TaskID)
		if !ok || !c.task.partition.queue.set.config.Followed(parent) {
			return nil
		}
		repeat = cmp.Or(repeat, failover.Retried)
	}
	return &store.SubResult{Result: result, Repeat: repeat, Written: now}
}

// SaveCheckpoint implements job.Control.
func (c *call) SaveCheckpoint(value string) error {
	t, q := c.task, c.task.partition.queue
	q.mu.Lock()
	if t.call != c {
		q.mu.Unlock()
		return handler.ErrEnded
	}
	saved := c.AwaitWrite()
	c.CheckPermit()
	t.progress.checkpoint = &value
	t.storeProgress()
	q.mu.Unlock()
	return <-saved
}

// SetResult implements job.Flow.
func (c *call) SetResult(value string) error {
	if _, isSubTask := store.ParentOf(c.Run.TaskID); isSubTask {
		p := c.task.partition
		landed, err := p.queue.admit(p.session, store.Work{Bytes: growth("", value), Level: quota.Progress})
		if err != nil {
			return fmt.Errorf("rota: setting a result: %w", err)
		}
		landed()
	}
	return c.Call.SetResult(value)
}

// Results implements job.Flow.
func (*call) Results(context.Context) ([]job.Result, error) {
	return nil, errors.New("rota: a task follows no job, so it has no results to read")
}

// FanOut implements job.Flow.
func (*call) FanOut(context.Context, string, []job.Task) error {
	return errors.New("rota: only a job's run can fan out; a task can call Client.PutTask")
}
