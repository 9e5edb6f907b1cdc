package history

import (
	"slices"
	"time"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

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
