package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/connection"
	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/history"
	"github.com/rota/rota/internal/inspect"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/rerun"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/job"
)

func (w Writer) Rerun(ctx context.Context, name string, r rerun.Rerun) (status.Request, error) {
	if err := r.Validate(); err != nil {
		return status.Request{}, connection.Wrap(err)
	}
	return w.FromJob(ctx, name, func(ctx context.Context, entry store.Entry) (status.Request, error) {
		if queue, ok := store.DecodeQueue(entry); ok {
			return w.rerunTasks(ctx, entry, &queue, r)
		}
		return w.rerunJob(ctx, name, entry, r)
	})
}

func (w Writer) rerunJob(ctx context.Context, name string, entry store.Entry, r rerun.Rerun) (request status.Request, _ error) {
	d, p, err := w.newPlanner(ctx, name, entry)
	if err != nil {
		return request, err
	}
	filter := r.Filter()
	if !r.Failed {
		if p.Runs, err = w.LoadRuns(ctx, d.Job, history.Filter{}); err != nil {
			return request, err
		}
		at, err := p.FindTime(r)
		if err != nil {
			return request, err
		}
		if shards, ok := r.ShardsRegardless(); ok {
			q, err := p.OneTime(at, shards)
			if err != nil {
				return request, err
			}
			return w.storeWithWindows(ctx, d, p, q)
		}
		filter.From, filter.To = at, at
	}
	q, leftOut, err := p.Open(filter)
	if err != nil {
		return request, err
	}
	request, err = w.storePlanned(ctx, d, p, q)
	request.LeftOut = leftOut
	return request, err
}

func (w Writer) Backfill(ctx context.Context, name string, from, to time.Time, shards []int) (status.Request, error) {
	return w.FromJob(ctx, name, func(ctx context.Context, entry store.Entry) (request status.Request, _ error) {
		d, p, err := w.newPlanner(ctx, name, entry)
		if err != nil {
			return request, err
		}
		q, err := p.Backfill(from, to, shards)
		if err != nil {
			return request, err
		}
		if p.Runs, err = w.LoadRuns(ctx, d.Job, history.Filter{From: from, To: q.Fires[len(q.Fires)-1]}); err != nil {
			return request, err
		}
		return w.storeWithWindows(ctx, d, p, q)
	})
}

// newPlanner is newDraft for past runs. It reads all that the planner needs, except history.
func (w Writer) newPlanner(ctx context.Context, name string, entry store.Entry) (*draft, *rerun.Planner, error) {
	d, err := w.newDraft(ctx, name, entry)
	if err != nil {
		return nil, nil, err
	}
	if d.Parsed.Spec.Broadcast {
		return nil, nil, errkind.Invalidf("a broadcast's past runs cannot be repeated, because its nodes may have changed; trigger it instead")
	}
	if d.Job, err = w.LoadJob(ctx, name, entry); err != nil {
		return nil, nil, err
	}
	d.Now = d.now.Time
	p := &rerun.Planner{Job: &d.Job.Job}
	p.Layouts, err = w.Store.Layouts(ctx, name)
	return d, p, err
}

// storeWithWindows stores a request once each of its run IDs has the window that it had before.
func (w Writer) storeWithWindows(ctx context.Context, d *draft, p *rerun.Planner, q *scheduler.Request) (status.Request, error) {
	irregular, err := w.Store.Irregular(ctx, d.Name, rerun.LayoutOf(p.Job, q).Generation)
	if err == nil {
		q, err = p.KeepWindows(q, irregular)
	}
	if err != nil {
		return status.Request{}, err
	}
	return w.storePlanned(ctx, d, p, q)
}

// storePlanned stores a request for past runs. It also writes the job's record, so that of two callers
// who ask for the same runs, the second must plan again.
func (w Writer) storePlanned(ctx context.Context, d *draft, p *rerun.Planner, q *scheduler.Request) (status.Request, error) {
	entry, last := d.Stored.Entry, q.Fires[len(q.Fires)-1]
	edit := store.TouchJob(d.Name, entry)
	if p.AheadOfSchedule && !jobstate.OffSchedule(last) && last.After(d.Parsed.Backfilled) && last.After(d.Parsed.Created) {
		if !d.now.FromNodes {
			return status.Request{}, errkind.Invalidf("its schedule has not reached %s, and no node is running to confirm that this time has passed; start a node first", d.Time(last))
		}
		j, err := store.DecodeJob(d.Name, entry)
		if err != nil {
			return status.Request{}, err
		}
		j.Backfilled = last // A later catch-up for that time is then marked as a repeat.
		edit = store.PutJob(d.Name, entry, j)
	}
	request := d.identify(q)
	return request, w.storeRequest(ctx, d, q, edit)
}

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
