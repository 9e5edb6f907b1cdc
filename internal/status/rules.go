package status

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

// judge sets the Reasons and the Health of s, and the Health of each of its shards.
func (j *Job) judge(s *JobStatus) {
	j.judgeJob(s)
	j.judgeTasks(s)
	for i := range s.Shards {
		j.judgeShard(s, &s.Shards[i], &j.Shards[i])
	}
	slices.SortStableFunc(s.Reasons, func(a, b Reason) int { return b.Health.Severity() - a.Health.Severity() })
	s.Health = OK
	if len(s.Reasons) > 0 {
		s.Health = s.Reasons[0].Health
	}
}

// add adds a reason, and returns it. By default it calls for an alert if it is Blocked or worse.
func (s *JobStatus) add(kind Kind, health Health, format string, args ...any) *Reason {
	s.Reasons = append(s.Reasons, Reason{Kind: kind, Health: health, Text: fmt.Sprintf(format, args...), Alert: health.Severity() >= Blocked.Severity()})
	return &s.Reasons[len(s.Reasons)-1]
}

// addCount adds a reason that concerns n windows or tasks, if there are any.
func (s *JobStatus) addCount(kind Kind, health Health, n int, one, many string) {
	if n > 0 {
		s.add(kind, health, "%s", count(n, one, many)).Count = n
	}
}

// judgeJob gives the reasons that concern a job or queue as a whole.
func (j *Job) judgeJob(s *JobStatus) {
	if s.Invalid != "" {
		s.add(KindInvalid, Invalid, "%s", s.Invalid)
	}
	if j.Refusal != "" {
		s.add(KindWriteRefused, Blocked, "%s", j.Refusal)
	}
	s.addCount(KindOpenWindows, Failed, s.OpenWindows,
		"window is open: its run failed and has not been rerun", "windows are open: their runs failed and have not been rerun")
	if j.Blocked > 0 {
		j.judgeFollowUp(s)
	}
	if s.Resizing {
		j.judgeResize(s)
	}
	if s.Paused {
		s.add(KindPaused, Paused, "it is paused")
	} else if s.Spec.Broadcast && len(s.Shards) == 0 {
		s.add(KindNoNode, NoNode, "no node runs this broadcast").Alert = true
	}
}

func (j *Job) judgeFollowUp(s *JobStatus) {
	oldest, kind := &j.OldestBlocked, KindFollowUpStopped
	switch oldest.Reason {
	case "": // The leader of format 1 counted only failed upstreams.
		s.addCount(KindUpstreamFailed, Blocked, j.Blocked, "run waits for an upstream run that failed", "runs wait for an upstream run that failed")
		return
	case flow.FailedUpstream:
		kind = KindUpstreamFailed
	}
	r := s.add(kind, Blocked, "the run for %s %s", stamp(oldest.At), oldest.Why())
	r.Count = j.Blocked
	if j.Blocked > 1 {
		r.Text += "; " + count(j.Blocked-1, "later run is", "later runs are") + " held up too"
	}
}

const (
	// resizeIdleLimit is how long a resize may last with no run to wait for. Its last
	// run in the old layout can be due up to OverdueAfter after it began.
	resizeIdleLimit = 2 * OverdueAfter
	// resizeLimit is how long it may wait for runs in progress.
	resizeLimit = 10 * time.Minute
)

func (j *Job) judgeResize(s *JobStatus) {
	limit := resizeIdleLimit
	if slices.ContainsFunc(s.Shards, func(shard ShardStatus) bool { return shard.State == StateRunning }) {
		limit = resizeLimit
	}
	switch paused, began := j.Parsed.PausedShards(s.Spec.Shards), j.Parsed.ResizeBegan; {
	case len(paused) > 0:
		s.add(KindResizeBlocked, Blocked, "the resize is postponed by the pause of %s; the job keeps its old layout", names.Shards(paused))
	case j.Parsed.ResizeHeld:
		s.add(KindResizeBlocked, Blocked, "the resize is postponed while a shard is parked, stuck, corrupt or waiting for a retry; the job keeps its old layout")
	case !began.IsZero() && j.Now.Sub(began) > limit:
		s.add(KindResizeBlocked, Blocked, "the resize that began at %s has not finished", stamp(began))
	}
}

func (j *Job) judgeTasks(s *JobStatus) {
	q := &j.Queue
	s.addCount(KindCorruptTasks, Invalid, q.Corrupt, "task is corrupt and will not run", "tasks are corrupt and will not run")
	if n := len(q.Stopped); n > 0 {
		text := count(n, "recurring task is stopped, and makes no runs until it is retried:",
			"recurring tasks are stopped, and make no runs until they are retried. The first is")
		s.add(KindStoppedTasks, Parked, "%s %q", text, q.Stopped[0]).Count = n
	}
	s.addCount(KindStuckTasks, Stuck, q.Stuck, "task's handler ignores cancellation", "tasks' handlers ignore cancellation")
	if j.late(q.OldestDue) {
		cause := count(q.Running, "task is running", "tasks are running")
		if q.HeldBack {
			cause = "its previous run is still in progress"
		}
		s.add(KindOverdueTask, Overdue, "task %q was due at %s and has not started; %s", q.OldestID, stamp(q.OldestDue), cause)
	}
	s.addCount(KindFailedTasks, Failed, q.Failed, "task out of retries", "tasks out of retries")
	if n := q.Retrying; n > 0 {
		text := count(n, "task has failed an attempt, and is being retried:", "tasks have failed an attempt, and are being retried. The first is")
		s.add(KindRetryingTasks, Retrying, "%s %q", text, q.FirstRetrying).Count = n
	}
}

// judgeShard adds a shard to each reason that applies to it, worst first.
func (j *Job) judgeShard(s *JobStatus, shard *ShardStatus, r *Record) {
	shard.Health = OK
	// Shards share the reason of a kind with each other and with the job. Only the first gives it a text.
	join := func(kind Kind, health Health, format string, args ...any) *Reason {
		i := slices.IndexFunc(s.Reasons, func(r Reason) bool { return r.Kind == kind })
		if i < 0 {
			i = len(s.Reasons)
			s.add(kind, health, format, args...)
		}
		s.Reasons[i].Shards = append(s.Reasons[i].Shards, shard.Shard)
		if shard.Health == OK {
			shard.Health = health
		}
		return &s.Reasons[i]
	}
	switch {
	case shard.State == StateInvalid:
		join(KindCorruptShard, Invalid, "%v", r.Err)
	case shard.State == StateParked && r.Carried:
		join(KindParked, Parked, "its runs keep killing their node; deploy a fix, or resume it to try again")
	case shard.State == StateParked:
		join(KindParked, Parked, "the run for %s keeps killing its node; resume the shard or kill the run", stamp(r.Next))
	case shard.State == StateStuck:
		join(KindStuckRun, Stuck, "the run for %s on %s ignores cancellation", stamp(r.Next), shard.Node)
	}
	// A stuck shard is bound to be late, which would be a second alert for one fault.
	if shard.Overdue && shard.State != StateStuck {
		join(KindOverdueRun, Overdue, "a run was due at %s, and the shard's state is %q", stamp(shard.Due), shard.State)
	}
	if shard.OpenWindows > 0 {
		join(KindOpenWindows, Failed, "") // The job has this reason already.
	}
	if r.Err != nil {
		return
	}
	// A broadcast keeps no open windows, and neither does a record that awaits migration.
	if (s.Spec.Broadcast || j.Unmigrated) && (r.Last.Outcome == job.Failed || r.Last.Outcome == job.Lost) {
		join(KindLastRunFailed, Failed, "the latest run on %s has failed", cmp.Or(shard.Node, "its last node"))
	}
	if progress := scheduler.Progress(j.Parsed.ForShard(r.Index), &r.Record, j.Now); progress.Sub(j.Now) > OverdueAfter {
		join(KindProgressAhead, Blocked, "its progress is stored as %s, in the future, so no scheduled run starts until then", stamp(progress))
	}
	if shard.State == StateNoNode {
		reason := join(KindNoNode, NoNode, "it has no node")
		// A job's shard with no node alerts once it is overdue. A task that was not read never would.
		if j.Queue.Partial {
			reason.Text, reason.Alert = "the queue holds too many tasks to tell whether one is due", true
		} else if j.Queue.Unfinished > 0 {
			reason.Text, reason.Alert = "the queue holds "+count(j.Queue.Unfinished, "task", "tasks"), true
		}
	}
	// This also applies during the later attempts. Otherwise a run with slow attempts would mostly show as ok.
	if r.Failed > 0 && (shard.State == StateRetrying || shard.State == StateRunning || shard.State == StateWaiting) {
		join(KindRetrying, Retrying, "the run for %s has failed an attempt, and is being retried", stamp(r.Next))
	}
	if shard.Paused {
		join(KindPaused, Paused, "it is paused")
	}
}

func (j *Job) late(due time.Time) bool { return !due.IsZero() && j.Now.Sub(due) > OverdueAfter }

// stamp is a time in a reason's text. It is formatted only if that text is used.
type stamp time.Time

func (t stamp) String() string { return time.Time(t).UTC().Format(time.RFC3339) }

// count writes a number with the singular or the plural of what follows it.
func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
