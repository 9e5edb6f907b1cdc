//go:build unix

package integration

import (
	"context"
	"errors"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/integration/ledger"
	"github.com/rota/rota/internal/clustertest"
	"github.com/rota/rota/job"
)

// behavior is a task's parameter, which says how its handler behaves.
type behavior string

const (
	quick behavior = "quick"
	// brief is still running when a task that started with it kills the process.
	brief behavior = "brief"
	// slow outlasts the storm's drain timeout.
	slow behavior = "slow"
	// hanging does not end while gateClosed is on.
	hanging behavior = "hanging"
	// flaky fails, then panics, then succeeds.
	flaky behavior = "flaky"
	// crashing kills its process while crashesOn is on.
	crashing behavior = "poisonous"
)

func (c *child) handleTask(ctx context.Context, run job.Run) error {
	switch how := behavior(run.Param); {
	case how == brief:
		return sleep(ctx, 150*time.Millisecond)
	case how == hanging:
		return c.waitAtGate(ctx)
	case how == slow:
		return sleep(ctx, 1500*time.Millisecond)
	case how == flaky && run.Attempt == 1:
		return errors.New("flaky")
	case how == flaky && run.Attempt == 2:
		panic("flaky")
	case how == crashing && c.isOn(crashesOn):
		c.die(run)
	}
	return ledger.SetResult(ctx, run)
}

// call makes a call about a task of the fleet's queue, and notes it for the checker.
func (f *fleet) call(client *rota.Client, timeout time.Duration, kind ledger.CallKind, task job.Task) ledger.Answer {
	return f.callOn(f.queue.Name, client, timeout, kind, task)
}

func (f *fleet) callOn(queue string, client *rota.Client, timeout time.Duration, kind ledger.CallKind, task job.Task) ledger.Answer {
	ctx, cancel := context.WithTimeout(f.Ctx, timeout)
	defer cancel()
	call := ledger.Call{Kind: kind, Queue: queue, Task: task, From: time.Now()}
	var err error
	switch kind {
	case ledger.Put:
		err = client.PutTask(ctx, call.Queue, task)
	case ledger.Cancel:
		err = client.CancelTask(ctx, call.Queue, task.ID)
	case ledger.Retry:
		err = client.RetryTask(ctx, call.Queue, task.ID)
	}
	call.To, call.Answer = time.Now(), answerOf(err)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls = append(f.calls, call)
	return call.Answer
}

func answerOf(err error) ledger.Answer {
	switch {
	case err == nil:
		return ledger.Done
	case errors.Is(err, rota.ErrTooLate):
		return ledger.TooLate
	case errors.Is(err, rota.ErrNotFound):
		return ledger.NotFound
	default:
		// Any other error leaves the caller as unsure as a timeout does.
		return ledger.TimedOut
	}
}

// retryFailed does as an operator would: four kills of its node in a row also stop a task that did not cause them.
func (f *fleet) retryFailed(prefix string) { f.retryFailedOn(f.queue.Name, prefix) }

func (f *fleet) retryFailedOn(queue, prefix string) {
	page, _ := f.ListTasks(f.Ctx, queue, rota.TaskFilter{Prefix: prefix, State: rota.TaskFailed})
	for _, task := range page.Tasks {
		f.callOn(queue, f.Client, clustertest.WaitLimit, ledger.Retry, job.Task{ID: task.ID})
	}
}

// emptyQueue reports whether the queue, if there is one, came to exist and hold nothing.
func (f *fleet) emptyQueue() bool {
	return f.queue == nil || clustertest.Poll(func() bool {
		f.retryFailed("")
		counts, err := f.CountTasks(f.Ctx, f.queue.Name)
		return err == nil && counts == rota.TaskCounts{}
	})
}
