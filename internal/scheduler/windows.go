package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/timeutil"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
	"github.com/rota/rota/job/schedule"
)

// slowWrite is how long a shard's writes take when etcd is overloaded.
const slowWrite = 100 * time.Millisecond

func (n *HistoryEntry) window() window.Window {
	return window.Window{Since: n.Since, At: n.ScheduledAt}
}

// changeWindows works out how the end of the pending run changes the open windows. A scheduled success
// usually changes nothing, and then causes no further read or write.
func (s *Shard) changeWindows(parsed *jobstate.Parsed, run *HistoryEntry) {
	r := &s.record
	repeats := run.Cause == job.Rerun || run.Cause == job.Backfill
	supersedes := parsed.Spec.Supersede && !repeats
	// The leader can open a follow-up's window without the shard knowing.
	mayClose := repeats || run.Cause == job.FollowUp || supersedes && r.Failures > r.Superseded
	// A backfill can have failed ahead of the shard, as during a pause.
	mayClose = mayClose || run.Since.Before(parsed.Backfilled)
	if supersedes && run.Outcome == job.Succeeded && (r.Requested != nil || run.Qualified) {
		r.Supersedes = true
	}
	if parsed.Spec.Broadcast || run.Outcome == job.Succeeded && !mayClose {
		return
	}
	w := run.window()
	change := window.Change{Subject: window.SubjectOf(cmp.Or(run.Of, parsed.Generation), run.Shard, w)}
	if run.Outcome == job.Succeeded {
		change.Success, change.Supersedes = &w, supersedes
		if supersedes {
			change.Trigger, r.Superseded = 0, r.Failures
		}
		s.changes = append(s.changes, change)
		return
	}

	// Joining ranges of open windows is exact only if all irregular windows are stored.
	s.saveIrregular(parsed)
	change.Failure = &window.Failure{Window: w, Outcome: run.Outcome, Error: run.Error, Qualified: run.Qualified}
	change.Past = window.Past{Timing: parsed.TimingAt(w.At), RegularSince: timeutil.Latest(parsed.LastEdit(), parsed.Backfilled)}
	change.Inputs = jobstate.Layout{Shards: parsed.Spec.Shards, ShardParams: parsed.Spec.ShardParams}.Inputs(s.index)
	if e := r.Requested; e != nil {
		change.Inputs = window.Inputs{Shards: e.Shards, ShardParam: e.ShardParam}
		if change.Trigger != 0 {
			change.Inputs.Param, change.Inputs.Direct = run.Param, e.Direct
		}
	} else if !run.Qualified && parsed.Irregular(w) {
		change.Irregular = window.Ranges{window.Single(w, window.Timing{})}
	}
	s.changes = append(s.changes, change)
}

// giveUpLastWindow opens the window of scheduled times that were skipped or paused, if the schedule
// has ended. Otherwise the next run would cover them.
func (s *Shard) giveUpLastWindow(parsed *jobstate.Parsed, now time.Time) {
	r := &s.record
	if parsed.Halts(job.Scheduled) || parsed.Resizing || parsed.Spec.Broadcast || len(parsed.Spec.After) > 0 {
		return
	}
	last := parsed.Previous(now).UTC()
	beforeJob := r.Fresh && !last.After(parsed.Created) && parsed.FirstTimes().Kind() != schedule.At
	if !last.After(timeutil.Latest(r.Since, parsed.Edited)) || beforeJob {
		return
	}
	if r.Since.IsZero() {
		r.Since = parsed.Beginning(last)
	}
	s.setNext(parsed, last)
	s.close(parsed, now, Attempt{Outcome: job.Lost, Error: "it was skipped or fell in a pause, and the schedule has no later run to cover it"}, nil)
}

// mayBeIrregular is a cheap check that returns false for nearly all scheduled runs.
func (r *Record) mayBeIrregular(parsed *jobstate.Parsed) bool {
	return r.Folded > 0 || r.Fresh || !r.After.IsZero() || len(parsed.Spec.Exclude) > 0 || !r.Since.After(parsed.LastEdit())
}

// UnsavedWindows returns the shard's irregular windows that only its record knows of.
func UnsavedWindows(r *jobstate.Parsed, record *Record) (irregular window.Ranges) {
	if record.Unsaved.IsZero() {
		return nil
	}
	oldest := record.RecentEnd()
	for _, run := range record.Recent.Runs(HistoryEntry{ScheduledAt: oldest}, MaxRecent) {
		oldest = run.Since
		if r.Irregular(run.window()) {
			irregular = append(irregular, window.Single(run.window(), window.Timing{}))
		}
	}
	if record.Unsaved.Before(oldest) {
		irregular = append(irregular, window.Unknown(record.Unsaved, oldest))
	}
	slices.Reverse(irregular)
	return irregular
}

// saveIrregular stores the irregular windows that are about to leave the recent successes.
func (s *Shard) saveIrregular(parsed *jobstate.Parsed) {
	if irregular := UnsavedWindows(parsed, &s.record); len(irregular) > 0 {
		subject := window.Subject{Generation: parsed.Generation, Shard: s.index}
		s.changes = append(s.changes, window.Change{Subject: subject, Irregular: irregular})
	}
	s.record.Unsaved = time.Time{}
}
