package status

import (
	"fmt"
	"time"
)

// Queue is what is known of a queue's tasks.
type Queue struct {
	// Failed tasks have used up their retries. Stuck ones have a handler that ignores
	// cancellation, and Corrupt ones cannot be read.
	Failed, Stuck, Corrupt int
	// Retrying tasks have failed an attempt and get another. FirstRetrying is the ID of one.
	Retrying      int
	FirstRetrying string
	// Stopped holds the IDs of recurring tasks whose schedule waits for an operator.
	Stopped []string
	// Unfinished counts those that are pending or running. Partial means that there may be more.
	Unfinished int
	Partial    bool
	// OldestID is the waiting task that is due first, at OldestDue. Those in a paused partition do not count.
	OldestID  string
	OldestDue time.Time
	// HeldBack means that this task is recurring, and waits for its own earlier run.
	HeldBack bool
	// Running counts the tasks that have a worker.
	Running int
}

func (q *Queue) describeSize() string {
	if q.Partial {
		return "the queue holds too many tasks to tell whether one is due"
	}
	return "the queue holds " + count(q.Unfinished, "task", "tasks")
}

// aboutTasks returns a reason that applies to n tasks, if there are any.
func aboutTasks(kind Kind, health Health, n int, one, many string) (Reason, bool) {
	if n == 0 {
		return Reason{}, false
	}
	return Reason{Kind: kind, Health: health, Count: n, Text: count(n, one, many), Alert: true}, true
}

func failedTasks(s *Snapshot) (Reason, bool) {
	return aboutTasks(KindFailedTasks, Failed, s.Queue.Failed, "task out of retries", "tasks out of retries")
}

func retryingTasks(s *Snapshot) (Reason, bool) {
	r, applies := aboutTasks(KindRetryingTasks, Retrying, s.Queue.Retrying,
		"task has failed an attempt, and is being retried:", "tasks have failed an attempt, and are being retried. The first is")
	r.Text, r.Alert = fmt.Sprintf("%s %q", r.Text, s.Queue.FirstRetrying), false
	return r, applies
}

func stoppedTasks(s *Snapshot) (Reason, bool) {
	r, applies := aboutTasks(KindStoppedTasks, Parked, len(s.Queue.Stopped),
		"recurring task is stopped, and makes no runs until it is retried:",
		"recurring tasks are stopped, and make no runs until they are retried. The first is")
	if applies {
		r.Text = fmt.Sprintf("%s %q", r.Text, s.Queue.Stopped[0])
	}
	return r, applies
}

func stuckTasks(s *Snapshot) (Reason, bool) {
	return aboutTasks(KindStuckTasks, Stuck, s.Queue.Stuck, "task's handler ignores cancellation", "tasks' handlers ignore cancellation")
}

func corruptTasks(s *Snapshot) (Reason, bool) {
	return aboutTasks(KindCorruptTasks, Invalid, s.Queue.Corrupt, "task is corrupt and will not run", "tasks are corrupt and will not run")
}

func overdueTask(s *Snapshot) (Reason, bool) {
	q := &s.Queue
	if !late(q.OldestDue, s.Now) {
		return Reason{}, false
	}
	cause := count(q.Running, "task is running", "tasks are running")
	if q.HeldBack {
		cause = "its previous run is still in progress"
	}
	return Reason{
		Kind: KindOverdueTask, Health: Overdue, Alert: true,
		Text: fmt.Sprintf("task %q was due at %s and has not started; %s", q.OldestID, stamp(q.OldestDue), cause),
	}, true
}
