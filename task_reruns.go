package rota

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
)

var errIsQueue = errors.New("it is a queue, which runs only tasks")

// taskBatch bounds how many tasks with open windows are held in memory at once.
const taskBatch = 1000

// rerunTasks is Rerun for a queue. Each task keeps its own part of the request.
func (c *Client) rerunTasks(ctx context.Context, queue string, rerun Rerun) (request Request, err error) {
	err = c.withJob(ctx, queue, func(ctx context.Context, entry store.Entry) error {
		q, ok := store.DecodeQueue(entry)
		switch {
		case !ok || q.Deleting:
			return ErrNotFound
		case rerun.All || len(rerun.Shards) > 0:
			return errors.New("it is a queue, which can rerun only the open windows of its recurring tasks; pick them by task or time, not by All or Shards")
		}
		v, err := c.loadValid(ctx, queue, entry)
		if err != nil {
			return err
		}
		filter := taskRerunFilter(v.Windows, rerun)
		listed := openRanges(v.Windows, filter)
		if len(listed) == 0 {
			return fmt.Errorf("an open window of a recurring task: %w", ErrNotFound)
		}
		now, err := c.clock.Ask(ctx)
		if err != nil {
			return err
		}
		last := slices.MaxFunc(listed, func(a, b OpenRange) int { return a.Last.Compare(b.Last) }).Last
		request = Request{Job: queue, ID: jobstate.TriggerTime(now.Time).UnixMicro(), Cause: job.Rerun, First: listed[0].First, Last: last}
		// The audit entry comes first, so that no rerun is made unseen.
		if err := c.act(ctx, store.Edit{}, string(job.Rerun), queue, Dismissal{WindowFilter: filter}.describe(listed)); err != nil {
			return err
		}
		request.Runs, err = c.changeTasks(ctx, &q, pickWindows(v.Windows, filter), func(w *store.TaskWrite, _ *store.StoredWindows) (added int) {
			if w.Task == nil {
				return 0
			}
			w.Task, added = w.Task.RerunOpen(&w.Windows.Windows, filter.From, filter.To)
			w.Task.RerunRequests = w.Task.With(request.ID)
			return added
		})
		if err == nil && request.Runs == 0 {
			return errors.New("those windows have a rerun waiting already, or can only be dismissed")
		}
		return err
	})
	return request, err
}

// taskRerunFilter returns the windows that a rerun means.
func taskRerunFilter(records []store.StoredWindows, rerun Rerun) WindowFilter {
	switch at := rerun.At; {
	case rerun.Failed:
		return rerun.filter()
	case at.IsZero():
		for _, r := range openRanges(records, WindowFilter{}) {
			if r.Last.After(at) {
				at = r.Last
			}
		}
		return WindowFilter{From: at, To: at}
	case at.Nanosecond() == 0 && len(openRanges(records, WindowFilter{From: at, To: at})) == 0:
		return WindowFilter{From: at, To: at.Add(time.Second - 1)}
	default:
		return WindowFilter{From: at, To: at}
	}
}

// refuseTaskReruns returns an error if a window that the filter picks has a rerun waiting.
// Its caller would otherwise take the window's removal for a success.
func (c *Client) refuseTaskReruns(ctx context.Context, q *store.Queue, records []store.StoredWindows, filter WindowFilter) error {
	for batch := range slices.Chunk(records, taskBatch) {
		writes, err := c.loadTasksOf(ctx, q, batch)
		if err != nil {
			return err
		}
		for _, w := range writes {
			if w.Task != nil && w.Task.HasRerun(filter.From, filter.To) {
				return fmt.Errorf("task %q has a rerun waiting or in progress for that time; let it end, or cancel its request first", w.ID.ID)
			}
		}
	}
	return nil
}

// dismissOfTasks is dismiss for a queue, where each task changes with its record.
func (c *Client) dismissOfTasks(ctx context.Context, q *store.Queue, records []store.StoredWindows, filter WindowFilter) (int, error) {
	return c.changeTasks(ctx, q, records, func(w *store.TaskWrite, seen *store.StoredWindows) int {
		closed := filter.dismissSeen(&seen.Windows, &w.Windows.Windows)
		if w.Task != nil {
			w.Task = w.Task.Dismissed(&w.Windows.Windows)
		}
		return closed
	})
}

// changeTasks changes the task of each record by compare-and-swap. change returns how many
// windows it has dealt with, and changeTasks their sum. With none, nothing is written.
func (c *Client) changeTasks(ctx context.Context, q *store.Queue, records []store.StoredWindows,
	change func(w *store.TaskWrite, seen *store.StoredWindows) int,
) (sum int, _ error) {
	for left := slices.Clone(records); len(left) > 0; {
		batch := left[:min(len(left), taskBatch)]
		writes, err := c.loadTasksOf(ctx, q, batch)
		if err != nil {
			return sum, err
		}
		edits, counts := make([]store.Edit, len(batch)), make([]int, len(batch))
		for i := range writes {
			w := &writes[i]
			w.IfQueue = 0 // The record's guard fails if the queue has been deleted.
			switch counts[i] = change(w, &batch[i]); {
			case counts[i] == 0:
			case w.Was.Err != nil:
				edits[i] = w.Windows.Edit() // A corrupt task stays for an operator to see.
			default:
				edits[i] = w.Edit()
			}
		}
		revisions, err := c.guest.ApplyEach(ctx, edits)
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

// loadTasksOf reads the task of each record, and the record again.
func (c *Client) loadTasksOf(ctx context.Context, q *store.Queue, records []store.StoredWindows) ([]store.TaskWrite, error) {
	ids := make([]string, len(records))
	for i := range records {
		ids[i] = records[i].ID.Task
	}
	writes, err := c.guest.BeginTaskWrites(ctx, q, ids...)
	if err != nil {
		return nil, err
	}
	return writes, c.guest.LoadTaskWindows(ctx, writes)
}

// cancelTaskReruns is CancelRequest for a queue. It withdraws all reruns of each task whose
// latest request this is.
func (c *Client) cancelTaskReruns(ctx context.Context, v *jobView, q *store.Queue, id int64) error {
	requested := func(w *store.TaskWrite) bool {
		return w.Task != nil && w.Task.Request == id && w.Task.RerunsLeft() > 0
	}
	var records []store.StoredWindows
	for batch := range slices.Chunk(v.Windows, taskBatch) {
		writes, err := c.loadTasksOf(ctx, q, batch)
		if err != nil {
			return err
		}
		for i := range writes {
			if requested(&writes[i]) {
				records = append(records, batch[i])
			}
		}
	}
	if len(records) == 0 {
		return fmt.Errorf("a waiting request %d: %w", id, ErrNotFound)
	}
	if err := c.act(ctx, store.Edit{}, "cancel "+string(job.Rerun), v.name, fmt.Sprintf("request %d; tasks: %d", id, len(records))); err != nil {
		return err
	}
	_, err := c.changeTasks(ctx, q, records, func(w *store.TaskWrite, _ *store.StoredWindows) int {
		if !requested(w) {
			return 0
		}
		w.Task = w.Task.WithoutReruns()
		return 1
	})
	return err
}

// taskProgress is Progress for a queue. Runs counts only the reruns that are left, and a
// task's part of the request includes what other requests have added to it.
func (c *Client) taskProgress(ctx context.Context, v *jobView, q *store.Queue, id int64) (progress Progress, _ error) {
	// A request's ID is the time at which it was made.
	if made := time.UnixMicro(id); !jobstate.OffSchedule(made) || q.Created.Sub(made) > OverdueAfter {
		return progress, fmt.Errorf("request %d: %w", id, ErrNotFound)
	}
	for batch := range slices.Chunk(v.Windows, taskBatch) {
		writes, err := c.loadTasksOf(ctx, q, batch)
		if err != nil {
			return progress, err
		}
		for _, w := range writes {
			if w.Task != nil && w.Task.Includes(id) {
				progress.Runs += w.Task.RerunsLeft()
			}
		}
	}
	if progress.Runs > 0 {
		if v.rules.Paused() {
			progress.Held = "the queue is paused"
		}
		return progress, nil
	}
	// These are read after the tasks, as one write ends a rerun and records that.
	ends, err := c.store.UnsuccessfulReruns(ctx, v.name, id)
	for _, end := range ends {
		if end.Outcome == job.Missed {
			progress.Cancelled = true
			continue
		}
		progress.Failures = append(progress.Failures, RunRecord{
			Job: v.name, Shard: end.Partition, Shards: q.Spec.Shards, Cause: job.Rerun, Outcome: end.Outcome,
			Since: end.Window.Since, ScheduledAt: end.Window.At, Error: fmt.Sprintf("task %q: %s", end.Task, end.Error),
		})
	}
	progress.Done = err == nil
	return progress, err
}
