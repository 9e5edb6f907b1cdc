package rotatest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

// Run is one call of a handler, for a job or a task.
type Run struct {
	job.Run
	Node *Node
	// Ended means that the handler has returned Err, and that its node had not crashed.
	Ended bool
	Err   error
	// CancelCause is why its context had been cancelled by then, or nil.
	CancelCause error
}

// Filter picks runs. A run must pass all the filters of a call.
type Filter func(Run) bool

// Job picks the runs of a job or queue.
func Job(name string) Filter { return func(r Run) bool { return r.Job == name } }

// Shard picks the runs of a shard.
func Shard(index int) Filter { return func(r Run) bool { return r.Shard == index } }

// Task picks the runs of a task.
func Task(id string) Filter { return func(r Run) bool { return r.TaskID == id } }

// On picks the runs on a node.
func On(node *Node) Filter { return func(r Run) bool { return r.Node == node } }

// Recovered picks the runs that may have started before.
func Recovered(r Run) bool { return r.Recovered }

// Succeeded picks the runs that have ended with no error.
func Succeeded(r Run) bool { return r.Ended && r.Err == nil }

var errPanicked = errors.New("the handler panicked")

// record is the outermost middleware. It lists each run, and cancels it if the node crashes.
func (n *Node) record(next job.Handler) job.Handler {
	c := n.cluster
	return func(parent context.Context, run job.Run) (err error) {
		n.handlers.Add(1)
		defer n.handlers.Add(-1)
		if n.process.Err() != nil {
			return job.ErrLeaseLost
		}
		ctx, cancel := context.WithCancelCause(parent)
		defer cancel(nil)
		defer context.AfterFunc(n.process, func() { cancel(job.ErrLeaseLost) })()

		n.logf("starts %s", describe(run))
		c.mu.Lock()
		i := len(c.runs)
		c.runs = append(c.runs, Run{Run: run, Node: n})
		c.mu.Unlock()
		defer func() {
			if n.process.Err() == nil {
				n.logf("ends %s: %s", describe(run), outcome(err))
				c.mu.Lock()
				defer c.mu.Unlock()
				c.runs[i].Ended, c.runs[i].Err, c.runs[i].CancelCause = true, err, context.Cause(ctx)
			}
		}()
		err = errPanicked // unless it returns
		return next(ctx, run)
	}
}

// Runs returns the runs so far that pass the filters, in the order of their start.
func (c *Cluster) Runs(filters ...Filter) []Run {
	c.mu.Lock()
	runs := slices.Clone(c.runs)
	c.mu.Unlock()
	for _, filter := range filters {
		runs = slices.DeleteFunc(runs, func(r Run) bool { return !filter(r) })
	}
	return runs
}

// WaitStarted returns the first n runs that pass the filters, once they have started.
// Runs from before the call count.
func (c *Cluster) WaitStarted(n int, filters ...Filter) []Run {
	c.t.Helper()
	return c.waitRuns("started", n, filters)
}

// WaitEnded is WaitStarted for runs that have ended, with or without an error. It also waits
// until the end is stored, so Client shows the result and a crash does not repeat them.
func (c *Cluster) WaitEnded(n int, filters ...Filter) []Run {
	c.t.Helper()
	runs := c.waitRuns("ended", n, append([]Filter{func(r Run) bool { return r.Ended }}, filters...))
	for _, r := range runs {
		c.wait("the end of "+describe(r.Run)+" is stored", func(ctx context.Context) error { return c.checkEndStored(ctx, r) })
	}
	return runs
}

func (c *Cluster) waitRuns(verb string, n int, filters []Filter) (runs []Run) {
	c.t.Helper()
	if n < 1 {
		c.t.Fatalf("rotatest: cannot wait for %d runs; to see that there are none, use Runs", n)
	}
	c.wait(fmt.Sprintf("%d such runs have %s", n, verb), func(context.Context) error {
		runs = c.Runs(filters...)
		if len(runs) < n {
			return fmt.Errorf("%d have, of %d runs in all", len(runs), len(c.Runs()))
		}
		return nil
	})
	return runs[:n]
}

// checkEndStored returns an error until the end of the run is stored in etcd.
func (c *Cluster) checkEndStored(ctx context.Context, r Run) error {
	interrupted := r.Err != nil && (errors.Is(r.Err, job.ErrYield) || errors.Is(r.CancelCause, job.ErrShutdown))
	again := c.Runs(func(other Run) bool { return other.ID == r.ID && !other.Ended && other.Node.process.Err() == nil })
	if interrupted || errors.Is(r.CancelCause, job.ErrLeaseLost) || len(again) > 0 || !slices.Contains(c.connected(), r.Node) {
		return nil // There is no end to store, the run has started again, or the node cannot store it.
	}
	var inProgress bool
	var err error
	if r.TaskID != "" {
		var task rota.TaskStatus
		task, err = c.Client.GetTask(ctx, r.Job, r.TaskID)
		inProgress = task.State == rota.TaskRunning && task.At.Equal(r.ScheduledAt) && task.Failures < r.Attempt
	} else {
		var status rota.JobStatus
		status, err = c.Client.Job(ctx, r.Job)
		if !status.Spec.Broadcast && r.Shard < len(status.Shards) {
			shard := status.Shards[r.Shard]
			inProgress = shard.Lease == r.Node.Health().Lease && shard.Next.Equal(r.ScheduledAt) && shard.Attempt == r.Attempt
		}
	}
	if inProgress {
		return errors.New("etcd still shows it in progress")
	} else if errors.Is(err, rota.ErrNotFound) {
		return nil
	}
	return err
}
