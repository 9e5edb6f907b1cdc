package admin

import (
	"context"
	"fmt"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/rerun"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/internal/window"
)

func (w Writer) Dismiss(ctx context.Context, name string, filter status.WindowFilter, reason string) (int, error) {
	return w.FromJob(ctx, name, func(ctx context.Context, entry store.Entry) (int, error) {
		queue, isQueue := store.DecodeQueue(entry)
		if err := filter.Validate(isQueue); err != nil {
			return 0, err
		}
		j, err := w.LoadJob(ctx, name, entry)
		if err != nil {
			return 0, err
		}
		open, records := j.OpenRanges(filter), j.PickWindows(filter)
		if len(open) == 0 {
			return 0, errkind.NotFoundf("no open window matches, so there is nothing to dismiss")
		}
		if isQueue {
			err = w.checkTaskDismissal(ctx, &queue, records, filter)
		} else {
			err = rerun.CheckDismissal(&j.Job, filter)
		}
		if err != nil {
			return 0, err
		}
		// A crash after this write leaves the windows open. Touching the job makes a concurrent rerun plan again.
		if err := w.applyAudited(ctx, store.TouchJob(name, entry), "dismiss", name, describeWindows(open, filter, reason)); err != nil {
			return 0, err
		}
		if isQueue {
			return w.dismissOfTasks(ctx, &queue, records, filter)
		}
		return w.dismissOfShards(ctx, name, records, filter)
	})
}

// describeWindows writes, for the audit trail, which windows an action concerns.
func describeWindows(open []status.OpenRange, filter status.WindowFilter, reason string) string {
	sum := status.Summarize(open)
	text := fmt.Sprintf("open windows: %d", sum.Count)
	if !sum.Last.IsZero() {
		text += fmt.Sprintf(", from %s to %s", names.Time(sum.First), names.Time(sum.Last))
	}
	if reason != "" {
		text += "; reason: " + reason
	}
	if filter.TaskID != "" {
		text += fmt.Sprintf("; task %q", filter.TaskID)
	}
	if len(filter.Shards) > 0 {
		text += "; " + names.Shards(names.SortedSet(filter.Shards))
	}
	return text
}

// dismissSeen closes, in current, the windows that the filter picks from an earlier reading of
// that record. So a window that has opened since then stays open.
func dismissSeen(filter status.WindowFilter, seen, current *window.Windows) (closed int) {
	for _, r := range seen.Open.Between(filter.From, filter.To) {
		closed += current.Dismiss(r.Window(0).At, r.Until)
	}
	if current.Missing != "" && current.Missing == seen.Missing && !filter.Bounded() {
		current.Missing = ""
		closed++
	}
	return closed
}

// dismissOfShards changes each record by itself, because its shard may keep failing meanwhile.
func (w Writer) dismissOfShards(ctx context.Context, name string, records []status.Windows, filter status.WindowFilter) (dismissed int, _ error) {
	idOf := func(i int) store.WindowsID { return store.WindowsID{Job: name, Subject: records[i].Subject} }
	edits, counts := make([]store.Edit, len(records)), make([]int, len(records))
	for i := range records {
		stored := store.StoredWindows{Windows: records[i].Windows, ID: idOf(i), Revision: records[i].Revision}
		counts[i] = dismissSeen(filter, &records[i].Windows, &stored.Windows)
		if counts[i] > 0 {
			edits[i] = stored.Edit()
		}
	}
	revisions, err := w.Session.ApplyEach(ctx, edits)
	for i, revision := range revisions {
		for applied := revision != 0; !applied && counts[i] > 0; {
			edit, err := w.Store.ChangeWindows(ctx, idOf(i), func(current *window.Windows) { counts[i] = dismissSeen(filter, &records[i].Windows, current) })
			if err == nil {
				applied, err = w.Session.Apply(ctx, edit)
			}
			if err != nil {
				return dismissed, err
			}
		}
		dismissed += counts[i]
	}
	return dismissed, err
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
