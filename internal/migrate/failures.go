package migrate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

// format1Job is all that format 1 knows of one job's failures. Its methods do no I/O.
type format1Job struct {
	parsed *jobstate.Parsed
	// invalid means that parsed holds only what could be decoded, and has no scheduled times.
	invalid bool
	shards  []store.StoredShard
	history []scheduler.HistoryEntry
	layouts []jobstate.FormerLayout
	// receipts are those of runs that failed. Follow-ups keep them for longer than history does.
	receipts []scheduler.Receipt
	// upstream is the schedule that a follow-up follows, and givenUp counts its history entries of lost runs.
	upstream window.Timing
	givenUp  int
}

// closedRun is a run that has ended for good, or a follow-up that never began.
type closedRun struct {
	scheduler.HistoryEntry
	subject window.Subject
	// ended orders the runs of one subject. It is zero for a failure that any success closes.
	ended time.Time
}

func (r *closedRun) window() window.Window {
	return window.Window{Since: r.Since, At: r.ScheduledAt}
}

func (r *closedRun) failed() bool { return r.Outcome != job.Succeeded }

// subjects holds records of open windows.
type subjects map[window.Subject]*window.Windows

// record returns a subject's record, which it creates for a layout with the given number of shards.
func (j *format1Job) record(all subjects, subject window.Subject, shards int) *window.Windows {
	if all[subject] == nil {
		layout, known := j.layout(subject.Generation)
		layout.Shards = shards
		all[subject] = &window.Windows{Inputs: layout.Inputs(subject.Shard)}
		if !known && len(j.parsed.Spec.ShardParams) > 0 {
			all[subject].Missing = "storage format 1 no longer held the parameter that this shard had before a resize"
		}
	}
	return all[subject]
}

func (j *format1Job) layout(generation int64) (_ jobstate.Layout, known bool) {
	if generation == j.parsed.Generation {
		return jobstate.Layout{Shards: j.parsed.Spec.Shards, ShardParams: j.parsed.Spec.ShardParams}, true
	}
	for _, l := range j.layouts {
		if l.Generation == generation {
			return l.Layout, true
		}
	}
	return jobstate.Layout{}, false
}

// generationAt returns the generation that made the scheduled runs of a time.
func (j *format1Job) generationAt(t time.Time) int64 {
	for _, l := range j.layouts {
		if t.After(l.Since) && !t.After(l.Until) {
			return l.Generation
		}
	}
	if t.After(j.parsed.Since) {
		return j.parsed.Generation
	}
	return max(1, j.parsed.Generation-1)
}

// closedRuns returns the runs that history and receipts hold, in the order in which they ended.
func (j *format1Job) closedRuns() (runs []closedRun) {
	type runID struct {
		shard int
		at    int64
	}
	inHistory := map[runID]bool{}
	add := func(entry scheduler.HistoryEntry, ended time.Time) {
		entry.Generation = cmp.Or(entry.Generation, j.generationAt(entry.ScheduledAt))
		run := closedRun{HistoryEntry: entry, ended: ended}
		run.subject = window.SubjectOf(cmp.Or(entry.Of, entry.Generation), entry.Shard, run.window())
		runs = append(runs, run)
		if run.failed() {
			inHistory[runID{entry.Shard, entry.ScheduledAt.UnixMicro()}] = true
		}
	}
	for _, entry := range j.history {
		switch {
		case entry.Recent != "" || entry.Since.IsZero():
		case entry.ForAll() && entry.Cause == job.FollowUp:
			// Shards that had made the run before it was cancelled have a success to show.
			entry.Outcome = job.Lost
			for shard := range entry.Shards {
				entry.Shard = shard
				add(entry, time.Time{})
			}
		case entry.ForAll() || entry.Outcome == job.Missed:
			// A skipped time falls into the next window, and a cancelled rerun leaves its failure as it was.
		case entry.Started.IsZero():
			add(entry, entry.Written)
		default:
			add(entry, entry.Started.Add(entry.Took))
		}
	}
	for _, r := range j.receipts {
		if !inHistory[runID{r.Shard, r.Fire.UnixMicro()}] {
			add(j.entryOf(r), time.Time{})
		}
	}
	slices.SortStableFunc(runs, func(a, b closedRun) int {
		return cmp.Or(a.ended.Compare(b.ended), a.ScheduledAt.Compare(b.ScheduledAt))
	})
	return runs
}

func (j *format1Job) entryOf(r scheduler.Receipt) scheduler.HistoryEntry {
	entry := scheduler.HistoryEntry{
		Attempt: scheduler.Attempt{Outcome: job.Failed, Error: errorNotKept},
		Shard:   r.Shard, Shards: r.Shards, Since: r.Since, ScheduledAt: r.Fire, Attempts: 1,
	}
	if len(j.parsed.Spec.After) > 0 {
		entry.Cause = job.FollowUp
	} else if jobstate.OffSchedule(r.Fire) {
		entry.Cause = job.Triggered
	}
	return entry
}

const errorNotKept = "it failed under storage format 1, whose history no longer holds the error"

// openWindows returns the failures that no later run has covered in full. It goes by the
// windows, because format 1 took any success for the same time as a fix.
func (j *format1Job) openWindows() subjects {
	all, runs := subjects{}, j.closedRuns()
	j.openDroppedFailures(all, runs)
	j.openRuns(all, runs)
	j.countGivenUp(all)
	return all
}

func (j *format1Job) openRuns(all subjects, runs []closedRun) {
	for i := range runs {
		switch run := &runs[i]; {
		case run.failed() && run.ForAll() && run.Fires > 1:
			j.openGivenUp(all, run)
		case run.failed():
			w := j.record(all, run.subject, run.Shards)
			if run.subject.Trigger != 0 {
				w.Param, w.Direct = cmp.Or(w.Param, run.Param), w.Direct || run.Cause == job.Triggered || len(j.parsed.Spec.After) == 0
			}
			failure := window.Failure{Window: run.window(), Outcome: run.Outcome, Error: run.Error}
			w.Fail(failure, window.Past{Timing: j.parsed.Timing(), RegularSince: run.ScheduledAt})
		case all[run.subject] != nil:
			all[run.subject].Succeed(run.window())
		}
	}
}

// openGivenUp opens follow-ups that were given up together. Their history entry holds only their
// number, the start of the first window and the end of the last.
func (j *format1Job) openGivenUp(all subjects, run *closedRun) {
	w := j.record(all, window.Subject{Generation: run.subject.Generation, Shard: run.Shard}, run.Shards)
	span := window.Range{Since: run.Since, Until: run.ScheduledAt, Timing: j.upstream}
	switch {
	case jobstate.OffSchedule(run.Since) || jobstate.OffSchedule(run.ScheduledAt) || !run.Since.Before(run.ScheduledAt):
		w.Missing = fmt.Sprintf("storage format 1 gave up %d follow-ups from %s to %s, among them some of triggers",
			run.Fires, run.Since.Format(time.RFC3339), run.ScheduledAt.Format(time.RFC3339))
		return
	case !j.upstream.HasPeriods() || span.Count() != run.Fires:
		span = window.Unknown(run.Since, run.ScheduledAt)
	}
	openRange(w, span, run.Attempt)
}

func openRange(w *window.Windows, r window.Range, why scheduler.Attempt) {
	w.Open = w.Open.With(r)
	// The last window is open already, so this only adds the error.
	w.Fail(window.Failure{Window: r.Window(r.Count() - 1), Outcome: why.Outcome, Error: why.Error, Qualified: r.Qualified}, window.Past{})
}

// countGivenUp reports the history entries of lost follow-ups that history has dropped.
func (j *format1Job) countGivenUp(all subjects) {
	dropped := j.givenUp
	for i := range j.history {
		if j.history[i].ForAll() && j.history[i].Outcome == job.Lost {
			dropped--
		}
	}
	for shard := 0; dropped > 0 && shard < j.parsed.Spec.Shards; shard++ {
		j.record(all, window.Subject{Generation: j.parsed.Generation, Shard: shard}, j.parsed.Spec.Shards).Missing = fmt.Sprintf(
			"storage format 1 gave up follow-ups on %d occasions that its history no longer holds", dropped)
	}
}

// irregular returns the scheduled windows that were not one period, so that their IDs keep them.
func (j *format1Job) irregular() map[window.Subject]window.Ranges {
	all := map[window.Subject]window.Ranges{}
	if j.invalid || !j.parsed.Timing().HasPeriods() {
		return all
	}
	for subject, past := range j.scheduledRuns(j.closedRuns()) {
		for _, w := range past.windows {
			if j.parsed.Irregular(w) {
				all[subject] = append(all[subject], window.Single(w, window.Timing{}))
			}
		}
	}
	return all
}
