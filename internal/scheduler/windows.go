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

// changeWindows notes what the end of the named run means for open windows. A scheduled
// success usually means nothing, and then costs nothing.
func (s *Shard) changeWindows(rules *jobstate.Parsed, run *HistoryEntry) {
	r := &s.record
	repeats := run.Cause == job.Rerun || run.Cause == job.Backfill
	supersedes := rules.Spec.Supersede && !repeats
	// The leader can open a follow-up's window without the shard knowing.
	mayClose := repeats || run.Cause == job.FollowUp || supersedes && r.Failures > r.Superseded
	// A backfill can have failed ahead of the shard, as during a pause.
	mayClose = mayClose || run.Since.Before(rules.Backfilled)
	if supersedes && run.Outcome == job.Succeeded && (r.Requested != nil || run.Qualified) {
		r.Supersedes = true
	}
	if rules.Spec.Broadcast || run.Outcome == job.Succeeded && !mayClose {
		return
	}
	w := run.window()
	change := window.Change{Subject: window.SubjectOf(cmp.Or(run.Of, rules.Generation), run.Shard, w)}
	if run.Outcome == job.Succeeded {
		change.Success, change.Supersedes = &w, supersedes
		if supersedes {
			change.Trigger, r.Superseded = 0, r.Failures
		}
		s.changes = append(s.changes, change)
		return
	}

	// A join of open windows relies on knowing all irregular ones.
	s.saveIrregular(rules)
	change.Failure = &window.Failure{Window: w, Outcome: run.Outcome, Error: run.Error, Qualified: run.Qualified}
	change.Past = window.Past{Timing: rules.TimingAt(w.At), RegularSince: timeutil.Latest(rules.LastEdit(), rules.Backfilled)}
	change.Inputs = jobstate.Layout{Shards: rules.Spec.Shards, ShardParams: rules.Spec.ShardParams}.Inputs(s.index)
	if e := r.Requested; e != nil {
		change.Inputs = window.Inputs{Shards: e.Shards, ShardParam: e.ShardParam}
		if change.Trigger != 0 {
			change.Inputs.Param, change.Inputs.Direct = run.Param, e.Direct
		}
	} else if !run.Qualified && rules.Irregular(w) {
		change.Irregular = window.Ranges{window.Single(w, window.Timing{})}
	}
	s.changes = append(s.changes, change)
}

// giveUpLastWindow opens the window of fires that were skipped or paused, if the schedule
// has ended. Otherwise the next run would cover them.
func (s *Shard) giveUpLastWindow(rules *jobstate.Parsed, now time.Time) {
	r := &s.record
	if rules.Halts(job.Scheduled) || rules.Resizing || rules.Spec.Broadcast || len(rules.Spec.After) > 0 {
		return
	}
	last := rules.Previous(now).UTC()
	beforeJob := r.Fresh && !last.After(rules.Created) && rules.FirstTimes().Kind() != schedule.At
	if !last.After(timeutil.Latest(r.Since, rules.Edited)) || beforeJob {
		return
	}
	if r.Since.IsZero() {
		r.Since = rules.Beginning(last)
	}
	s.setNext(rules, last)
	s.close(rules, now, Attempt{Outcome: job.Lost, Error: "it was skipped or fell in a pause, and the schedule has no later run to cover it"}, nil)
}

// mayBeIrregular is a quick test that nearly all scheduled runs fail.
func (r *Record) mayBeIrregular(rules *jobstate.Parsed) bool {
	return r.Folded > 0 || r.Fresh || !r.After.IsZero() || len(rules.Spec.Exclude) > 0 || !r.Since.After(rules.LastEdit())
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

// saveIrregular stores the irregular windows that are about to leave the tally.
func (s *Shard) saveIrregular(rules *jobstate.Parsed) {
	if irregular := UnsavedWindows(rules, &s.record); len(irregular) > 0 {
		subject := window.Subject{Generation: rules.Generation, Shard: s.index}
		s.changes = append(s.changes, window.Change{Subject: subject, Irregular: irregular})
	}
	s.record.Unsaved = time.Time{}
}
