package admin

import (
	"context"
	"fmt"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/rerun"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/window"
)

// Dismiss closes open windows without running them, and returns their number.
func (w Writer) Dismiss(ctx context.Context, name string, filter status.WindowFilter, reason string) (dismissed int, err error) {
	err = w.WithJob(ctx, name, func(ctx context.Context, entry store.Entry) error {
		queue, isQueue := store.DecodeQueue(entry)
		if err := filter.Validate(isQueue); err != nil {
			return err
		}
		j, err := w.LoadJob(ctx, name, entry)
		if err != nil {
			return err
		}
		open, records := j.OpenRanges(filter), j.PickWindows(filter)
		if len(open) == 0 {
			return errkind.NotFoundf("there is no open window to dismiss")
		}
		if isQueue {
			err = w.checkTaskDismissal(ctx, &queue, records, filter)
		} else {
			err = rerun.CheckDismissal(&j.Job, filter)
		}
		if err != nil {
			return err
		}
		// A crash after this write leaves the windows open. Touching the job makes a concurrent rerun plan again.
		if err := w.applyAudited(ctx, store.TouchJob(name, entry), "dismiss", name, describeWindows(open, filter, reason)); err != nil {
			return err
		}
		if isQueue {
			dismissed, err = w.dismissOfTasks(ctx, &queue, records, filter)
		} else {
			dismissed, err = w.dismissOfShards(ctx, name, records, filter)
		}
		return err
	})
	return dismissed, err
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
