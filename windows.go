package rota

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

// OpenRange is consecutive open windows of one shard or recurring task. A window is open
// once its run has failed, been lost or been given up, until a run that covers all of it
// succeeds or an operator dismisses it.
type OpenRange struct {
	Job string `json:"job"`
	// Shard and Shards are those that the runs had, whatever the job has now.
	Shard  int `json:"shard"`
	Shards int `json:"shards"`
	// TaskID is set for a recurring task. Job is then its queue.
	TaskID string `json:"taskID,omitempty"`
	// The windows cover (Since, Last], and the first ends at First. A failed trigger has
	// the same time in all three. They are zero if the windows are not known; Error then says why.
	Since time.Time `json:"since,omitzero"`
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
	Count int       `json:"count"`
	// Joined means that there were too many separate ranges, so this one also holds
	// windows that had succeeded.
	Joined bool `json:"joined,omitempty"`
	// Outcome and Error are those of the newest failure in the range. Only a shard's or a
	// task's three newest failures keep them.
	Outcome job.Outcome `json:"outcome,omitempty"`
	Error   string      `json:"error,omitempty"`
}

// WindowFilter picks open windows. The zero value picks all.
type WindowFilter struct {
	// Shards are numbered as they were when the runs failed. A queue refuses them.
	Shards []int `json:"shards,omitempty"`
	// TaskID picks one recurring task of a queue.
	TaskID string `json:"taskID,omitempty"`
	// From and To bound ScheduledAt, inclusively.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
}

func (f WindowFilter) validate() error {
	switch {
	case f.Shards != nil && len(f.Shards) == 0:
		return errors.New("rota: the list of shards is empty; leave it nil to mean all shards")
	case len(f.Shards) > 0 && slices.Min(f.Shards) < 0:
		return fmt.Errorf("rota: shard %d: %w", slices.Min(f.Shards), ErrNotFound)
	case !f.To.IsZero() && f.To.Before(f.From):
		return fmt.Errorf("rota: To, %s, is before From, %s", stamp(f.To), stamp(f.From))
	default:
		return nil
	}
}

// validateFor refuses shards for a queue, whose windows belong to tasks.
func (f WindowFilter) validateFor(entry store.Entry) error {
	if len(f.Shards) > 0 && isQueue(entry) {
		return errors.New("it is a queue, whose windows are picked by task or time and not by shard")
	}
	return nil
}

func (f WindowFilter) bounded() bool { return !f.From.IsZero() || !f.To.IsZero() }

// pickWindows returns the records of the filter's shards or task, the one with the oldest window first.
func pickWindows(records []store.StoredWindows, f WindowFilter) []store.StoredWindows {
	shards := slices.Sorted(slices.Values(f.Shards))
	records = slices.DeleteFunc(slices.Clone(records), func(w store.StoredWindows) bool {
		_, listed := slices.BinarySearch(shards, w.ID.Shard)
		return len(shards) > 0 && !listed || f.TaskID != "" && f.TaskID != w.ID.Task
	})
	oldest := func(w *store.StoredWindows) (since time.Time) {
		if len(w.Open) > 0 {
			return w.Open[0].Since
		}
		return since
	}
	slices.SortStableFunc(records, func(a, b store.StoredWindows) int {
		return cmp.Or(oldest(&a).Compare(oldest(&b)), cmp.Compare(a.ID.Shard, b.ID.Shard))
	})
	return records
}

// OpenWindows lists the open windows of a job or a queue, oldest first.
func (c *Client) OpenWindows(ctx context.Context, name string, filter WindowFilter) (open []OpenRange, err error) {
	if err := filter.validate(); err != nil {
		return nil, err
	}
	err = c.withJob(ctx, name, func(ctx context.Context, entry store.Entry) error {
		if err := filter.validateFor(entry); err != nil {
			return err
		}
		var records []store.StoredWindows
		err := c.store.Windows(ctx, name, func(w store.StoredWindows) { records = append(records, w) })
		open = openRanges(records, filter)
		return err
	})
	return open, err
}

func openRanges(records []store.StoredWindows, filter WindowFilter) (open []OpenRange) {
	for _, w := range pickWindows(records, filter) {
		subject := OpenRange{Job: w.ID.Job, Shard: w.ID.Shard, Shards: w.Shards, TaskID: w.ID.Task}
		if w.Missing != "" && !filter.bounded() {
			missing := subject
			missing.Count, missing.Error = 1, w.Missing
			open = append(open, missing)
		}
		for _, r := range w.Open.Between(filter.From, filter.To) {
			listed := subject
			listed.Since, listed.First, listed.Last, listed.Count, listed.Joined = r.Since, r.Window(0).At, r.Until, r.Count(), r.Joined
			for _, f := range w.Errors {
				if (window.Ranges{r}).Has(f.Window) {
					listed.Outcome, listed.Error = f.Outcome, f.Error
				}
			}
			open = append(open, listed)
		}
	}
	slices.SortStableFunc(open, func(a, b OpenRange) int { return cmp.Or(a.First.Compare(b.First), cmp.Compare(a.Shard, b.Shard)) })
	return open
}

// Dismissal says which open windows need no run. The zero value is all of them.
type Dismissal struct {
	WindowFilter
	// Reason goes into the audit trail.
	Reason string `json:"reason,omitempty"`
}

// Dismiss closes open windows without running them, and returns their number. A window that
// opens during the call stays open. It returns ErrNotFound if none is open, and refuses
// windows that have a rerun waiting.
func (c *Client) Dismiss(ctx context.Context, name string, dismissal Dismissal) (dismissed int, err error) {
	if err := dismissal.validate(); err != nil {
		return 0, err
	}
	err = c.withJob(ctx, name, func(ctx context.Context, entry store.Entry) error {
		if err := dismissal.validateFor(entry); err != nil {
			return err
		}
		v, err := c.loadValid(ctx, name, entry)
		if err != nil {
			return err
		}
		listed := openRanges(v.Windows, dismissal.WindowFilter)
		if len(listed) == 0 {
			return fmt.Errorf("an open window: %w", ErrNotFound)
		}
		records, requested := pickWindows(v.Windows, dismissal.WindowFilter), v.requestedRuns()
		for _, w := range records {
			for _, other := range requested[w.ID.Shard] {
				if taken, _ := other.split(&w, w.Open.Between(dismissal.From, dismissal.To)); len(taken) > 0 {
					return fmt.Errorf("%w; cancel that request first", other.refusal(w.ID.Shard))
				}
			}
		}
		q, isQueue := store.DecodeQueue(entry)
		if isQueue {
			if err := c.refuseTaskReruns(ctx, &q, records, dismissal.WindowFilter); err != nil {
				return err
			}
		}
		// The audit entry comes first, so a crash can leave windows open but never dismiss them unseen.
		// The touch makes a rerun that is being planned look again.
		if err := c.act(ctx, store.TouchJob(name, entry), "dismiss", name, dismissal.describe(listed)); err != nil {
			return err
		}
		if isQueue {
			dismissed, err = c.dismissOfTasks(ctx, &q, records, dismissal.WindowFilter)
		} else {
			dismissed, err = c.dismiss(ctx, records, dismissal.WindowFilter)
		}
		return err
	})
	return dismissed, err
}

func (d Dismissal) describe(listed []OpenRange) string {
	count, first, last := 0, listed[0].First, listed[0].Last
	for _, r := range listed {
		count, first = count+r.Count, cmp.Or(first, r.First)
		if r.Last.After(last) {
			last = r.Last
		}
	}
	parts := []string{fmt.Sprintf("open windows: %d", count)}
	if !last.IsZero() {
		parts[0] += fmt.Sprintf(", from %s to %s", stamp(first), stamp(last))
	}
	if d.Reason != "" {
		parts = append(parts, "reason: "+d.Reason)
	}
	if d.TaskID != "" {
		parts = append(parts, fmt.Sprintf("task %q", d.TaskID))
	}
	if len(d.Shards) > 0 {
		parts = append(parts, names.Shards(slices.Compact(slices.Sorted(slices.Values(d.Shards)))))
	}
	return strings.Join(parts, "; ")
}

// dismissSeen closes the windows of w that the filter picks from an earlier reading of it.
func (f WindowFilter) dismissSeen(seen, w *window.Windows) (closed int) {
	for _, r := range seen.Open.Between(f.From, f.To) {
		closed += w.Dismiss(r.Window(0).At, r.Until)
	}
	if w.Missing != "" && w.Missing == seen.Missing && !f.bounded() {
		w.Missing, closed = "", closed+1
	}
	return closed
}

// dismiss closes what the filter picks from the records as they were read.
func (c *Client) dismiss(ctx context.Context, records []store.StoredWindows, filter WindowFilter) (dismissed int, _ error) {
	// Each record is changed by itself, as its shard may be failing all the while.
	edits, counts := make([]store.Edit, len(records)), make([]int, len(records))
	for i, w := range records {
		if counts[i] = filter.dismissSeen(&records[i].Windows, &w.Windows); counts[i] > 0 {
			edits[i] = w.Edit()
		}
	}
	revisions, err := c.guest.ApplyEach(ctx, edits)
	for i, revision := range revisions {
		for applied := revision != 0; !applied && counts[i] > 0; {
			edit, err := c.store.ChangeWindows(ctx, records[i].ID, func(w *window.Windows) { counts[i] = filter.dismissSeen(&records[i].Windows, w) })
			if err == nil {
				applied, err = c.guest.Apply(ctx, edit)
			}
			if err != nil {
				return dismissed, err
			}
		}
		dismissed += counts[i]
	}
	return dismissed, err
}

// openCancelled opens the window of a follow-up that is about to be cancelled, on each shard
// that has not taken it up. A shard that does so after all closes the window by its success.
func (c *Client) openCancelled(ctx context.Context, v *jobView, q *scheduler.Request) error {
	failure := window.Failure{
		Window: window.Window{Since: q.Since, At: q.Fires[0]}, Outcome: job.Lost, Error: "an operator cancelled the follow-up",
	}
	layout, _ := v.requestedShards(q)
	opener := store.NewWindowOpener(v.name, *layout, v.Windows)
	var edits []store.Edit
	for i := range v.Shards {
		r := &v.Shards[i]
		if made, all := q.Progress(i, len(v.Shards), r.Served); made == all || r.Requested != nil && r.Requested.Cursor.ID == q.ID {
			continue
		}
		edits = append(edits, opener.Open(i, failure)[0].And(store.IfShard(v.name, q.Generation, r)))
	}
	revisions, err := c.guest.ApplyEach(ctx, edits)
	return landed(!slices.Contains(revisions, 0), err)
}
