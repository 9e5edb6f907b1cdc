package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/rota/rota/internal/connection"
	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/inspect"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/rerun"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/job"
)

// rerunTasks is Rerun for a queue. No request is stored: each task holds its own part of it.
func (w Writer) rerunTasks(ctx context.Context, entry store.Entry, q *store.Queue, r rerun.Rerun) (request status.Request, _ error) {
	switch {
	case q.Deleting:
		return request, connection.ErrQueueDeleting
	case r.All || len(r.Shards) > 0:
		return request, errkind.Invalidf("it is a queue, which can rerun only the open windows of its recurring tasks; pick them by task or time, not by All or Shards")
	}
	j, err := w.LoadJob(ctx, q.Spec.Name, entry)
	if err != nil {
		return request, err
	}
	filter := r.TaskFilter(&j.Job)
	open := j.OpenRanges(filter)
	if len(open) == 0 {
		return request, errkind.NotFoundf("no recurring task has an open window to rerun")
	}
	now, err := w.Clock.Ask(ctx)
	if err != nil {
		return request, err
	}
	sum := status.Summarize(open)
	request = status.Request{Job: j.Name, ID: jobstate.TriggerTime(now.Time).UnixMicro(), Cause: job.Rerun, First: sum.First, Last: sum.Last}
	if err := w.applyAudited(ctx, store.Edit{}, string(job.Rerun), j.Name, describeWindows(open, filter, "")); err != nil {
		return request, err
	}
	waiting := false
	request.Runs, err = w.changeTasks(ctx, q, j.PickWindows(filter), func(write *store.TaskWrite, _ *status.Windows) (added int) {
		if write.Task == nil {
			return 0
		}
		waiting = waiting || write.Task.HasRerun(filter.From, filter.To)
		write.Task, added = write.Task.RerunOpen(&write.Windows.Windows, filter.From, filter.To)
		write.Task.RerunRequests = write.Task.With(request.ID)
		return added
	})
	switch {
	case err != nil || request.Runs > 0:
		return request, err
	case waiting:
		return request, errkind.Busyf("those windows have a rerun waiting already")
	}
	return request, errkind.Invalidf("those windows cannot be rerun, and can only be dismissed")
}

// checkTaskDismissal refuses to dismiss a window that has a rerun waiting. Whoever asked for that
// rerun would take the window's removal for a success.
func (w Writer) checkTaskDismissal(ctx context.Context, q *store.Queue, records []status.Windows, filter status.WindowFilter) (refusal error) {
	err := w.LoadEachTask(ctx, q, records, func(t *task.Record, record *status.Windows) {
		if refusal == nil && t.HasRerun(filter.From, filter.To) {
			refusal = errkind.Busyf("task %q has a rerun waiting or in progress for that time; let it end, or cancel its request first", record.Task)
		}
	})
	if err != nil {
		return err
	}
	return refusal
}

func (w Writer) dismissOfTasks(ctx context.Context, q *store.Queue, records []status.Windows, filter status.WindowFilter) (int, error) {
	return w.changeTasks(ctx, q, records, func(write *store.TaskWrite, seen *status.Windows) int {
		closed := dismissSeen(filter, &seen.Windows, &write.Windows.Windows)
		if write.Task != nil {
			write.Task = write.Task.Dismissed(&write.Windows.Windows)
		}
		return closed
	})
}

// cancelTaskReruns withdraws all reruns of each task whose latest request has this ID.
func (w Writer) cancelTaskReruns(ctx context.Context, j *inspect.Job, q *store.Queue, id int64) error {
	requested := func(t *task.Record) bool { return t != nil && t.Request == id && t.RerunsLeft() > 0 }
	var records []status.Windows
	err := w.LoadEachTask(ctx, q, j.Windows, func(t *task.Record, record *status.Windows) {
		if requested(t) {
			records = append(records, *record)
		}
	})
	if err != nil {
		return err
	}
	if len(records) == 0 {
		return notWaiting(id)
	}
	if err := w.applyAudited(ctx, store.Edit{}, "cancel "+string(job.Rerun), j.Name, fmt.Sprintf("request %d; tasks: %d", id, len(records))); err != nil {
		return err
	}
	_, err = w.changeTasks(ctx, q, records, func(write *store.TaskWrite, _ *status.Windows) int {
		if !requested(write.Task) {
			return 0
		}
		write.Task = write.Task.WithoutReruns()
		return 1
	})
	return err
}

// changeTasks changes each record together with its task. change returns how many windows
// it has changed, and changeTasks their sum. If change returns 0, that task is not written.
func (w Writer) changeTasks(ctx context.Context, q *store.Queue, records []status.Windows,
	change func(write *store.TaskWrite, seen *status.Windows) int,
) (sum int, _ error) {
	for left := slices.Clone(records); len(left) > 0; {
		batch := left[:min(len(left), inspect.TaskBatch)]
		writes, err := w.LoadTasks(ctx, q, batch)
		if err != nil {
			return sum, err
		}
		edits, counts := make([]store.Edit, len(batch)), make([]int, len(batch))
		for i := range writes {
			write := &writes[i]
			write.IfQueue = 0 // If the queue has been deleted, the condition on the record fails.
			counts[i] = change(write, &batch[i])
			switch {
			case counts[i] == 0:
			case write.Was.Err != nil:
				edits[i] = write.Windows.Edit() // A corrupt task stays for an operator to see.
			default:
				edits[i] = write.Edit()
			}
		}
		revisions, err := w.Session.ApplyEach(ctx, edits)
		if err != nil {
			return sum, err
		}
		left = left[len(batch):]
		for i, revision := range revisions {
			if revision == 0 && counts[i] > 0 {
				left = append(left, batch[i])
			} else {
				sum += counts[i]
			}
		}
	}
	return sum, nil
}
