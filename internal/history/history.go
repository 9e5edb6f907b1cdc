// Package history merges what etcd holds of past runs into one list, newest first.
//
// A run can be stored in three ways: as a history entry of its own, among a shard's recent
// successes, or in one entry for many shards. It can also be read twice, if it moves from a shard's
// record into history between two reads. A [Merger] takes all of these and lists each run once.
// With a limit, its memory does not grow with the number of scheduled runs.
//
// The package is pure; package inspect does the reading.
package history

import (
	"cmp"
	"slices"
	"time"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

// RunRecord is an entry of history: a run that has finished, or scheduled times that were skipped.
type RunRecord struct {
	Job    string `json:"job"`
	Shard  int    `json:"shard"`
	Shards int    `json:"shards"`
	// Outcome is succeeded, failed, lost or skipped, and Error says why.
	Outcome job.Outcome `json:"outcome"`
	Error   string      `json:"error,omitempty"`
	Cause   job.Cause   `json:"cause,omitempty"`
	// Since and ScheduledAt are the run's window. For a skip they enclose the skipped
	// scheduled times, and Fires counts those.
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
}

// Bad reports whether the run failed or was lost, and its window is still open.
func (r RunRecord) Bad() bool { return r.failed() && !r.Closed && !r.Mended }

func (r RunRecord) failed() bool { return r.Outcome == job.Failed || r.Outcome == job.Lost }

// Run is a RunRecord with what a rerun needs to repeat it.
type Run struct {
	RunRecord
	// Generation is that of the layout that it ran in.
	Generation int64
	// Param is set if a trigger replaced the job's.
	Param *string
	// Qualified means that its ID also names the start of its window.
	Qualified bool
	// ended orders the runs of one shard and time.
	ended time.Time
}

// Window returns the run's window.
func (r *Run) Window() window.Window { return window.Window{Since: r.Since, At: r.ScheduledAt} }

// RunOf returns the run that one shard's entry describes.
func RunOf(name string, e *scheduler.HistoryEntry) Run {
	run := Run{RunRecord{
		Job: name, Shard: e.Shard, Shards: e.Shards, Outcome: e.Outcome, Error: e.Error, Cause: e.Cause,
		Since: e.Since, ScheduledAt: e.ScheduledAt, Fires: e.Fires, Node: e.Node, Started: e.Started, Took: e.Took, Attempts: e.Attempts,
	}, cmp.Or(e.Of, e.Generation), e.Param, e.Qualified, e.Written}
	if !e.Started.IsZero() {
		run.ended = e.Started.Add(e.Took)
		if e.Cause != job.Rerun && e.Cause != job.Backfill {
			run.Late = e.Started.Sub(e.ScheduledAt)
		}
	}
	return run
}

// Sort puts runs in order, newest first, and drops duplicates.
func Sort(runs []Run) []Run {
	order := func(a, b Run) int {
		if byTime := b.ScheduledAt.Compare(a.ScheduledAt); byTime != 0 {
			return byTime
		}
		return cmp.Or(cmp.Compare(a.Job, b.Job), a.Shard-b.Shard, b.ended.Compare(a.ended), cmp.Compare(a.Node, b.Node))
	}
	slices.SortFunc(runs, order)
	return slices.CompactFunc(runs, func(a, b Run) bool { return order(a, b) == 0 })
}

// Records returns what users see of runs.
func Records(runs []Run) []RunRecord {
	records := slices.Grow([]RunRecord(nil), len(runs))
	for i := range runs {
		records = append(records, runs[i].RunRecord)
	}
	return records
}

// Filter is rota.RunFilter, except that a Limit of 0 means all.
type Filter struct {
	Job      string
	Shard    *int
	Outcomes []job.Outcome
	From, To time.Time
	Limit    int
}

// Validate refuses a negative limit, and an outcome that history never holds.
func (f *Filter) Validate() error {
	if f.Limit < 0 {
		return errkind.Invalidf("RunFilter.Limit: %d is negative", f.Limit)
	}
	for _, outcome := range f.Outcomes {
		if !slices.Contains([]job.Outcome{job.Succeeded, job.Failed, job.Lost, job.Missed}, outcome) {
			return errkind.Invalidf("RunFilter.Outcomes: %q is not succeeded, failed, lost or skipped", outcome)
		}
	}
	return nil
}

func (f *Filter) keeps(r *Run) bool {
	return (f.Shard == nil || *f.Shard == r.Shard) && (len(f.Outcomes) == 0 || slices.Contains(f.Outcomes, r.Outcome)) &&
		!r.ScheduledAt.Before(f.From) && (f.To.IsZero() || !r.ScheduledAt.After(f.To))
}
