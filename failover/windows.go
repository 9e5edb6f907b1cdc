package failover

import (
	"cmp"
	"slices"
	"time"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
	"github.com/rota/rota/job/schedule"
)

// slowWrite is how long a shard's writes take when etcd is overloaded.
const slowWrite = 100 * time.Millisecond

func (n *Note) window() scheduler.Window { return scheduler.Window{Since: n.Since, At: n.ScheduledAt} }

// changeWindows notes what the end of the named run means for open windows. A scheduled
// success usually means nothing, and then costs nothing.
func (s *Shard) changeWindows(rules *Rules, run *Note) {
	r := &s.record
	repeats := run.Cause == job.Rerun || run.Cause == job.Backfill
	supersedes := rules.Spec.Supersede && !repeats
	// The leader can open a follow-up's window without the shard knowing.
	mayClose := repeats || run.Cause == job.FollowUp || supersedes && r.Failures > r.Superseded
	// A backfill can have failed ahead of the shard, as during a pause.
	mayClose = mayClose || run.Since.Before(rules.Backfilled)
	if supersedes && run.Outcome == Succeeded && (r.Errand != nil || run.Qualified) {
		r.Supersedes = true
	}
	if rules.Spec.Broadcast || run.Outcome == Succeeded && !mayClose {
		return
	}
	window := run.window()
	change := scheduler.Change{Subject: scheduler.SubjectOf(cmp.Or(run.Of, rules.Generation), run.Shard, window)}
	if run.Outcome == Succeeded {
		change.Success, change.Supersedes = &window, supersedes
		if supersedes {
			change.Trigger, r.Superseded = 0, r.Failures
		}
		s.changes = append(s.changes, change)
		return
	}

	// A join of open windows relies on knowing all irregular ones.
	s.saveIrregular(rules)
	change.Failure = &scheduler.Failure{Window: window, Outcome: run.Outcome, Error: run.Error, Qualified: run.Qualified}
	change.Past = scheduler.Past{Timing: rules.TimingAt(window.At), RegularSince: latest(rules.LastEdit(), rules.Backfilled)}
	change.Inputs = Layout{Shards: rules.Spec.Shards, ShardParams: rules.Spec.ShardParams}.Inputs(s.index)
	if e := r.Errand; e != nil {
		change.Inputs = scheduler.Inputs{Shards: e.Shards, ShardParam: e.ShardParam}
		if change.Trigger != 0 {
			change.Inputs.Param, change.Inputs.Direct = run.Param, e.Direct
		}
	} else if !run.Qualified && rules.Irregular(window) {
		change.Irregular = scheduler.Ranges{scheduler.Single(window, scheduler.Timing{})}
	}
	s.changes = append(s.changes, change)
}

// giveUpLastWindow opens the window of fires that were skipped or paused, if the schedule
// has ended. Otherwise the next run would cover them.
func (s *Shard) giveUpLastWindow(rules *Rules, now time.Time) {
	r := &s.record
	if rules.halts(job.Scheduled) || rules.Resizing || rules.Spec.Broadcast || len(rules.Spec.After) > 0 {
		return
	}
	last := rules.previous(now).UTC()
	beforeJob := r.Fresh && !last.After(rules.Created) && rules.firstTimes().Kind() != schedule.At
	if !last.After(latest(r.Since, rules.Edited)) || beforeJob {
		return
	}
	if r.Since.IsZero() {
		r.Since = rules.Beginning(last)
	}
	s.setNext(rules, last)
	s.close(rules, now, Attempt{Outcome: Lost, Error: "it was skipped or fell in a pause, and the schedule has no later run to cover it"}, nil)
}

// mayBeIrregular is a quick test that nearly all scheduled runs fail.
func (r *Record) mayBeIrregular(rules *Rules) bool {
	return r.Folded > 0 || r.Fresh || !r.After.IsZero() || len(rules.Spec.Exclude) > 0 || !r.Since.After(rules.LastEdit())
}

// Irregular reports whether a scheduled window must be remembered, as it is not one
// period of the schedule. A schedule without periods cannot be backfilled, so none of its must.
func (r *Rules) Irregular(w scheduler.Window) bool {
	timing := r.TimingAt(w.At)
	if r.Spec.Broadcast || !timing.HasPeriods() {
		return false
	}
	// A first run can cover one period that begins on an excluded date, where a backfill would reach further back.
	before := r.previous(w.At.Add(-tick))
	return scheduler.Single(w, timing).Timing != timing || !before.IsZero() && before.Before(w.Since)
}

// UnsavedWindows returns the shard's irregular windows that only its record knows of.
func (r *Rules) UnsavedWindows(record *Record) (irregular scheduler.Ranges) {
	if record.Unsaved.IsZero() {
		return nil
	}
	oldest := record.TallyEnd()
	for _, run := range record.Tally.Runs(Note{ScheduledAt: oldest}, TallySize) {
		oldest = run.Since
		if r.Irregular(run.window()) {
			irregular = append(irregular, scheduler.Single(run.window(), scheduler.Timing{}))
		}
	}
	if record.Unsaved.Before(oldest) {
		irregular = append(irregular, scheduler.Unknown(record.Unsaved, oldest))
	}
	slices.Reverse(irregular)
	return irregular
}

// saveIrregular stores the irregular windows that are about to leave the tally.
func (s *Shard) saveIrregular(rules *Rules) {
	if irregular := rules.UnsavedWindows(&s.record); len(irregular) > 0 {
		subject := scheduler.Subject{Generation: rules.Generation, Shard: s.index}
		s.changes = append(s.changes, scheduler.Change{Subject: subject, Irregular: irregular})
	}
	s.record.Unsaved = time.Time{}
}
