package rota

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

// RunRecord is an entry of history: a run that has closed, or fires that were skipped.
type RunRecord struct {
	Job    string `json:"job"`
	Shard  int    `json:"shard"`
	Shards int    `json:"shards"`
	// Outcome is succeeded, failed, lost or skipped, and Error says why.
	Outcome job.Outcome `json:"outcome"`
	Error   string      `json:"error,omitempty"`
	Cause   job.Cause   `json:"cause,omitempty"`
	// Since and ScheduledAt are the run's window. For a skip they enclose the Fires
	// that were skipped.
	Since       time.Time `json:"since,omitzero"`
	ScheduledAt time.Time `json:"scheduledAt"`
	Fires       int       `json:"fires,omitempty"`
	// Node, Started and Took describe the last of the Attempts. Late is zero for a
	// rerun or a backfill.
	Node     string        `json:"node,omitempty"`
	Started  time.Time     `json:"started,omitzero"`
	Late     time.Duration `json:"late,omitempty"`
	Took     time.Duration `json:"took,omitempty"`
	Attempts int           `json:"attempts,omitempty"`
	// Closed means that the window of a failed or lost run is no longer open: it has been
	// rerun, dismissed or superseded. Mended means that history also holds a later run of
	// the same shard and time that succeeded.
	Closed bool `json:"closed,omitempty"`
	Mended bool `json:"mended,omitempty"`

	generation int64
	param      *string
	qualified  bool
	// ended orders runs of one shard and time.
	ended time.Time
}

// Bad reports whether the run failed or was lost, and its window is still open.
func (r RunRecord) Bad() bool { return r.failed() && !r.Closed && !r.Mended }

func (r RunRecord) failed() bool { return r.Outcome == job.Failed || r.Outcome == job.Lost }

func (r RunRecord) window() window.Window {
	return window.Window{Since: r.Since, At: r.ScheduledAt}
}

// RunFilter picks runs. The zero value is the newest hundred of all jobs.
type RunFilter struct {
	// Job, if set, spares reading all of history. So does Shard with it.
	Job   string
	Shard *int
	// Outcomes, if any, keeps only those.
	Outcomes []job.Outcome
	// From and To bound ScheduledAt, inclusively.
	From, To time.Time
	// Limit keeps the newest. Default 100.
	Limit int
}

func (f *RunFilter) keeps(r *RunRecord) bool {
	return (f.Shard == nil || *f.Shard == r.Shard) && (len(f.Outcomes) == 0 || slices.Contains(f.Outcomes, r.Outcome)) &&
		!r.ScheduledAt.Before(f.From) && (f.To.IsZero() || !r.ScheduledAt.After(f.To))
}

// Runs reads history, newest first. It is bounded: see docs/operations.md.
func (c *Client) Runs(ctx context.Context, filter RunFilter) (runs []RunRecord, err error) {
	if filter.Limit = cmp.Or(filter.Limit, 100); filter.Limit < 0 {
		return nil, fmt.Errorf("rota: RunFilter.Limit: %d is negative", filter.Limit)
	}
	for _, outcome := range filter.Outcomes {
		if !slices.Contains([]job.Outcome{job.Succeeded, job.Failed, job.Lost, job.Missed}, outcome) {
			return nil, fmt.Errorf("rota: RunFilter.Outcomes: %q is not succeeded, failed, lost or skipped", outcome)
		}
	}
	if filter.Job == "" {
		err = c.call(ctx, func(ctx context.Context) error {
			jobs, err := c.store.Survey(ctx)
			if err == nil {
				runs, err = c.history(ctx, jobs, filter)
			}
			return err
		})
		return runs, err
	}
	err = c.withJob(ctx, filter.Job, func(ctx context.Context, entry store.Entry) error {
		v, err := c.loadView(ctx, filter.Job, entry)
		if err == nil {
			runs, err = c.historyOf(ctx, v, filter)
		}
		return err
	})
	return runs, err
}

// historyOf is history for one job.
func (c *Client) historyOf(ctx context.Context, v *jobView, filter RunFilter) ([]RunRecord, error) {
	filter.Job = v.name
	return c.history(ctx, map[string]*store.StoredJob{v.name: &v.StoredJob}, filter)
}

// history reads runs; a Limit of 0 means all. The jobs' records must have been read
// first: a tally that moves meanwhile is then seen twice rather than not at all.
func (c *Client) history(ctx context.Context, jobs map[string]*store.StoredJob, filter RunFilter) ([]RunRecord, error) {
	type runID struct {
		job   string
		shard int
		at    int64
		// node is set for a broadcast, which has a run on each.
		node string
	}
	broadcasts := map[string]bool{}
	idOf := func(r *RunRecord) runID {
		if broadcasts[r.Job] {
			return runID{r.Job, r.Shard, r.ScheduledAt.UnixMicro(), r.Node}
		}
		return runID{r.Job, r.Shard, r.ScheduledAt.UnixMicro(), ""}
	}
	var runs []RunRecord
	mended, oldest := map[runID]time.Time{}, filter.From
	add := func(name string, note scheduler.HistoryEntry) {
		run := runRecord(name, &note)
		if id := idOf(&run); run.Outcome == job.Succeeded && run.Cause != job.Scheduled && run.ended.After(mended[id]) {
			mended[id] = run.ended
		}
		if filter.keeps(&run) && !run.ScheduledAt.Before(oldest) {
			runs = append(runs, run)
		}
		if filter.Limit > 0 && len(runs) > 2*filter.Limit+1000 {
			if runs = newest(runs, filter.Limit); len(runs) == filter.Limit {
				oldest = runs[len(runs)-1].ScheduledAt
			}
		}
	}
	each := func(name string, note scheduler.HistoryEntry) {
		switch {
		case note.ForAll():
			for note.Shard = 0; note.Shard < note.Shards; note.Shard++ {
				if _, listed := slices.BinarySearch(note.Only, note.Shard); listed || len(note.Only) == 0 {
					add(name, note)
				}
			}
		case note.Recent == "":
			add(name, note)
		case !note.ScheduledAt.Before(oldest):
			for _, run := range note.Recent.Runs(note, scheduler.MaxRecent) {
				add(name, run)
			}
		}
	}
	shard := filter.Shard
	for name, stored := range jobs {
		var rules struct {
			Spec struct {
				Shards    int  `json:"shards"`
				Broadcast bool `json:"broadcast"`
			} `json:"spec"`
			Generation int64 `json:"generation"`
		}
		_ = json.Unmarshal(stored.Value, &rules) // A corrupt job still has a history.
		if broadcasts[name] = rules.Spec.Broadcast; rules.Generation > 1 {
			shard = nil // Another may have made its runs of a former layout.
		}
		for _, r := range stored.Shards {
			if r.Recent != "" {
				each(name, scheduler.HistoryEntry{Shard: r.Index, Shards: rules.Spec.Shards, Generation: rules.Generation, ScheduledAt: r.RecentEnd(), Recent: r.Recent})
			}
		}
	}
	err := c.store.History(ctx, filter.Job, shard, each)
	runs = newest(runs, cmp.Or(filter.Limit, len(runs)))
	if err != nil {
		return nil, err
	}
	isOpen, err := c.openFailures(ctx, filter.Job, runs)
	for i := range runs {
		r := &runs[i]
		open := r.failed() && isOpen(r)
		r.Mended = r.Outcome != job.Succeeded && !open && mended[idOf(r)].After(r.ended)
		// A broadcast has no record of open windows.
		r.Closed = r.failed() && !open && (r.Mended || !broadcasts[r.Job])
	}
	return runs, err
}

// openFailures returns a test of whether a failed run's window is open. The runs must have
// been read first, or a new failure could pass for a closed one.
func (c *Client) openFailures(ctx context.Context, name string, runs []RunRecord) (func(*RunRecord) bool, error) {
	type subject struct {
		job string
		window.Subject
	}
	open := map[subject]window.Ranges{}
	isOpen := func(r *RunRecord) bool {
		ranges := open[subject{r.Job, window.SubjectOf(0, r.Shard, r.window())}]
		// The entry for follow-ups that were given up together spans all their windows.
		return ranges.Has(r.window()) || r.Fires > 1 && len(ranges.Between(r.Since.Add(1), r.ScheduledAt)) > 0
	}
	if !slices.ContainsFunc(runs, RunRecord.failed) {
		return isOpen, nil
	}
	return isOpen, c.store.Windows(ctx, name, func(w store.StoredWindows) {
		key := subject{w.ID.Job, window.Subject{Shard: w.ID.Shard, Trigger: w.ID.Trigger}}
		open[key] = append(open[key], w.Open...)
	})
}

func newest(runs []RunRecord, n int) []RunRecord {
	order := func(a, b RunRecord) int {
		if byTime := b.ScheduledAt.Compare(a.ScheduledAt); byTime != 0 {
			return byTime
		}
		return cmp.Or(cmp.Compare(a.Job, b.Job), a.Shard-b.Shard, b.ended.Compare(a.ended), cmp.Compare(a.Node, b.Node))
	}
	slices.SortFunc(runs, order)
	runs = slices.CompactFunc(runs, func(a, b RunRecord) bool { return order(a, b) == 0 })
	return runs[:min(n, len(runs))]
}

func runRecord(name string, n *scheduler.HistoryEntry) RunRecord {
	run := RunRecord{
		Job: name, Shard: n.Shard, Shards: n.Shards, Outcome: n.Outcome, Error: n.Error, Cause: n.Cause,
		Since: n.Since, ScheduledAt: n.ScheduledAt, Fires: n.Fires, Node: n.Node, Started: n.Started, Took: n.Took, Attempts: n.Attempts,
		generation: cmp.Or(n.Of, n.Generation), param: n.Param, qualified: n.Qualified, ended: n.Written,
	}
	if !n.Started.IsZero() {
		run.ended = n.Started.Add(n.Took)
		if n.Cause != job.Rerun && n.Cause != job.Backfill {
			run.Late = n.Started.Sub(n.ScheduledAt)
		}
	}
	return run
}
