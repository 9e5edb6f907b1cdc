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

// Merger collects runs. Give it all entries, then the open windows if HasFailures, and then call Runs.
// If the windows were read first, a new failure could look closed.
type Merger struct {
	// filter's From moves forward once Limit newer runs have been seen.
	filter     Filter
	runs       []Run
	broadcasts map[string]bool
	// rerunEnded holds when the latest successful requested run with each ID ended.
	rerunEnded map[runID]time.Time
	open       map[subject]window.Ranges
}

type runID struct {
	job   string
	shard int
	at    int64
	// node is set for a broadcast, which has a run on each node.
	node string
}

// subject leaves out the generation, so that it matches a shard's number in any layout.
type subject struct {
	job     string
	shard   int
	trigger int64
}

// NewMerger returns a Merger that keeps the runs that the filter picks.
func NewMerger(filter Filter) *Merger {
	return &Merger{filter: filter, broadcasts: map[string]bool{}, rerunEnded: map[runID]time.Time{}, open: map[subject]window.Ranges{}}
}

// SetBroadcast says that a job is a broadcast. Call it before adding that job's entries.
func (m *Merger) SetBroadcast(name string) { m.broadcasts[name] = true }

// Add takes a stored entry of a job, which may stand for many runs.
func (m *Merger) Add(name string, e scheduler.HistoryEntry) {
	switch {
	case e.ForAll():
		for e.Shard = 0; e.Shard < e.Shards; e.Shard++ {
			if _, listed := slices.BinarySearch(e.Only, e.Shard); listed || len(e.Only) == 0 {
				m.addRun(RunOf(name, &e))
			}
		}
	case e.Recent == "":
		m.addRun(RunOf(name, &e))
	case !e.ScheduledAt.Before(m.filter.From):
		for _, success := range e.Recent.Runs(e, scheduler.MaxRecent) {
			m.addRun(RunOf(name, &success))
		}
	}
}

func (m *Merger) addRun(run Run) {
	if id := m.idOf(&run); run.Outcome == job.Succeeded && run.Cause != job.Scheduled && run.ended.After(m.rerunEnded[id]) {
		m.rerunEnded[id] = run.ended
	}
	if m.filter.keeps(&run) {
		m.runs = append(m.runs, run)
	}
	if limit := m.filter.Limit; limit > 0 && len(m.runs) > 2*limit+1000 {
		m.trim()
	}
}

func (m *Merger) trim() {
	m.runs = Sort(m.runs)
	if limit := m.filter.Limit; limit > 0 && len(m.runs) >= limit {
		m.runs = m.runs[:limit]
		m.filter.From = m.runs[limit-1].ScheduledAt
	}
}

func (m *Merger) idOf(r *Run) runID {
	id := runID{job: r.Job, shard: r.Shard, at: r.ScheduledAt.UnixMicro()}
	if m.broadcasts[r.Job] {
		id.node = r.Node
	}
	return id
}

// HasFailures reports whether any run that will be listed failed or was lost.
func (m *Merger) HasFailures() bool {
	m.trim()
	return slices.ContainsFunc(m.runs, Run.failed)
}

// AddOpen takes the open windows of one stored record.
func (m *Merger) AddOpen(name string, of window.Subject, open window.Ranges) {
	key := subject{name, of.Shard, of.Trigger}
	m.open[key] = append(m.open[key], open...)
}

// Runs returns the runs, newest first, with Closed and Mended set.
func (m *Merger) Runs() []Run {
	m.trim()
	for i := range m.runs {
		r := &m.runs[i]
		open := r.failed() && m.isOpen(r)
		r.Mended = r.Outcome != job.Succeeded && !open && m.rerunEnded[m.idOf(r)].After(r.ended)
		// A broadcast stores no open windows, so their absence says nothing.
		r.Closed = r.failed() && !open && (r.Mended || !m.broadcasts[r.Job])
	}
	return m.runs
}

func (m *Merger) isOpen(r *Run) bool {
	ranges := m.open[subject{r.Job, r.Shard, window.SubjectOf(0, r.Shard, r.Window()).Trigger}]
	// Follow-ups that were given up together have one entry, which spans all their windows.
	return ranges.Has(r.Window()) || r.Fires > 1 && len(ranges.Between(r.Since.Add(1), r.ScheduledAt)) > 0
}
