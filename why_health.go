package rota

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
)

// advise turns a reason into a finding, unless the story of a shard's run tells of it.
func (q *inquiry) advise(r Reason) (f Finding, ok bool) {
	f = Finding{Shards: r.Shards, Verdict: VerdictBlocked, Text: strings.ToUpper(r.Text[:1]) + r.Text[1:] + "."}
	switch r.Kind {
	case ReasonProgressAhead:
		f.Text = fmt.Sprintf("Of %s, %s.", names.Shards(r.Shards), r.Text)
		f.Advice = "Check this machine's clock. If that is right, a wrong clock has stored that time. A reset starts over from the present:"
		f.Command = q.command("reset", q.name, "--shard", names.Ranges(r.Shards))
	case ReasonPaused:
		f.Text, f.Advice = "Paused: "+names.Shards(r.Shards)+".", "To resume:"
		f.Command = q.command("resume", q.name, "--shard", names.Ranges(r.Shards))
		return f, !q.rules.Paused()
	case ReasonResizeBlocked:
		f.Advice, f.Command = "See which shards it waits for, and resume them or end their runs:", q.command("shards", q.name)
		if paused := q.rules.PausedShards(q.rules.Spec.Shards); len(paused) > 0 {
			f.Advice, f.Command = "Resume them, or go back to the present layout:", q.command("resume", q.name, "--shard", names.Ranges(paused))
		}
	case ReasonWriteRefused:
		f.Advice = "Make the spec or its override smaller, or make room in etcd. If you raise etcd's limit on a request, restart the nodes."
		f.Command = q.command("doctor", "")
	case ReasonFollowUpStopped:
		f.Advice = "Ask `rota why` about that time, or about the job or queue that it waits for."
	case ReasonFailedTasks:
		f.Verdict, f.Advice, f.Command = VerdictFailed, "Retry or delete each of them:", q.command("tasks", q.name, "--state", "failed")
	case ReasonRetryingTasks:
		f.Verdict, f.Advice, f.Command = VerdictPending, "Wait, or look at its error:", q.command("tasks", q.name, "get", q.tasks[q.name].FirstRetrying)
	case ReasonStoppedTasks:
		f.Advice = "A task is stopped if it keeps killing its node, or if the nodes cannot read its schedule. Fix the cause, and then retry it:"
		f.Command = q.command("tasks", q.name, "retry", q.tasks[q.name].Stopped[0])
	case ReasonStuckTasks:
		f.Advice, f.Command = "Each keeps a worker busy until it returns. Restart the node that runs it.", q.command("tasks", q.name, "--state", "running")
	case ReasonOverdueTask:
		f.Advice = "The queue needs a node with a free worker. If handlers hang, give the queue a Timeout; if they are only busy, raise MaxPerNode or add nodes."
		f.Command = q.command("nodes", "")
	case ReasonCorruptTasks:
		f.Advice, f.Command = "Replace or delete each of them:", q.command("tasks", q.name, "--state", "invalid")
	default:
		return f, false
	}
	return f, true
}

// explainQueue gives a finding for each reason of a queue's health.
func (q *inquiry) explainQueue(ctx context.Context, status *JobStatus) error {
	e := &q.Explanation
	for _, r := range status.Reasons {
		f, _ := q.advise(r)
		switch {
		case r.Kind == ReasonNoNode:
			s := q.noNode()
			f.Text, f.Advice, f.Command = strings.Replace(s.text, "It has not run", "Its tasks cannot run", 1), s.advice, q.command("nodes", "")
		case r.Kind == ReasonPaused && status.Paused:
			f.Shards, f.Text, f.Advice, f.Command = nil, "The queue is paused.", "Its tasks wait until it is resumed:", q.command("resume", q.name)
		case r.Kind == ReasonCorruptShard:
			f.Advice, f.Command = "Reset the partition; it keeps its tasks.", q.command("reset", q.name, "--shard", names.Ranges(r.Shards))
		case r.Kind == ReasonFailedTasks:
			example, err := q.firstFailedTask(ctx)
			if err != nil {
				return err
			}
			f.Text += example
		case r.Kind == ReasonOpenWindows:
			f = q.openWindowsFinding(openRanges(q.Windows, WindowFilter{}))
		}
		e.Findings = append(e.Findings, f)
	}
	slices.SortStableFunc(e.Findings, func(a, b Finding) int { return slices.Index(verdicts, a.Verdict) - slices.Index(verdicts, b.Verdict) })
	if len(e.Findings) == 0 {
		e.Findings = []Finding{{Verdict: VerdictSucceeded, Text: "No task has failed, is stuck or is overdue."}}
	}
	return nil
}

// firstFailedTask returns a sentence with the error of one failed task, or "" if none is left.
func (q *inquiry) firstFailedTask(ctx context.Context) (string, error) {
	queue, _ := store.DecodeQueue(q.Entry)
	marked, _, err := q.store.FailedTasks(ctx, &queue, store.TaskRange{}, 1+len(q.Windows))
	for _, stored := range marked {
		if stored.Task != nil && stored.Task.State == task.Failed {
			return fmt.Sprintf(" The first is %q: %s", stored.ID, stored.Task.Error), nil
		}
	}
	return "", err
}
