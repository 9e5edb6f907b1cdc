package alert

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/runcount"
	"github.com/rota/rota/job"
)

// counters is a job's run counters at one check. They show every failure between two checks, even
// if a later run has succeeded. The zero value is that of a job which did not exist.
type counters struct {
	at       time.Time
	snapshot runcount.Snapshot
}

// change is the failures between two checks.
type change struct {
	// failures counts them by shard.
	failures map[int]int
	// resetSince is set if counters have restarted, as in a resize. It is the time of the earlier
	// check. Only history then has all the failures.
	resetSince time.Time
}

func (c change) any() bool { return len(c.failures) > 0 || !c.resetSince.IsZero() }

// baseline returns the counters that an observer's first check is compared with. Past failures that
// left no open window are reported only if the job's health still shows them.
func baseline(j *rota.JobStatus, now time.Time) counters {
	earlier := *j
	if lastRunFailed(j) {
		earlier.Shards = slices.Clone(j.Shards)
		for i := range earlier.Shards {
			if s := &earlier.Shards[i]; s.LastOutcome == job.Failed || s.LastOutcome == job.Lost {
				s.Failures--
			}
		}
	}
	c, _ := counters{}.advance(&earlier, now)
	return c
}

// lastRunFailed reports whether the job is failed for a run that left no open window.
func lastRunFailed(j *rota.JobStatus) bool {
	return slices.ContainsFunc(j.Reasons, func(r rota.Reason) bool { return r.Kind == rota.ReasonLastRunFailed })
}

// advance returns the job's present counters, and the failures since c.
func (c counters) advance(j *rota.JobStatus, now time.Time) (counters, change) {
	next, diff := c.snapshot.Next(j)
	found := change{failures: map[int]int{}}
	if diff.Incomplete {
		found.resetSince = c.at
	}
	for _, s := range diff.Shards {
		if s.Failures > 0 && !s.Restarted { // A restarted shard's failures are read from history.
			found.failures[s.Status.Shard] += s.Failures
		}
	}
	return counters{now, next}, found
}

// runs picks the change's failed and lost runs from history, newest first, and counts by shard
// those that are not in history.
func (c change) runs(history []rota.RunRecord) (runs []rota.RunRecord, notInHistory map[int]int) {
	slices.SortStableFunc(history, func(a, b rota.RunRecord) int { return ended(b).Compare(ended(a)) })
	notInHistory = maps.Clone(c.failures)
	for _, run := range history {
		if notInHistory[run.Shard] > 0 || !c.resetSince.IsZero() && ended(run).After(c.resetSince) {
			notInHistory[run.Shard]--
			runs = append(runs, run)
		}
	}
	maps.DeleteFunc(notInHistory, func(_, n int) bool { return n <= 0 })
	return runs, notInHistory
}

// failureAlerts gathers one job's failures into at most one alert of each kind.
type failureAlerts struct{ failed, lost Alert }

func newFailureAlerts(name string, now time.Time) *failureAlerts {
	return &failureAlerts{Alert{Kind: Failed, Job: name, At: now}, Alert{Kind: Lost, Job: name, At: now}}
}

// add counts n failures. Only the first detail is kept.
func (f *failureAlerts) add(outcome job.Outcome, n int, detail string, shards ...int) {
	a := &f.failed
	if outcome == job.Lost {
		a = &f.lost
	}
	a.Count, a.Shards, a.Detail = a.Count+n, append(a.Shards, shards...), cmp.Or(a.Detail, detail)
}

func (f *failureAlerts) list() []Alert {
	return slices.DeleteFunc([]Alert{f.failed, f.lost}, func(a Alert) bool { return a.Count == 0 })
}

func runDetail(owner string, at time.Time, reason string) string {
	return fmt.Sprintf("%s's run for %s: %s", owner, formatTime(at), reason)
}

func runAlerts(name string, runs []rota.RunRecord, notInHistory map[int]int, now time.Time) []Alert {
	alerts := newFailureAlerts(name, now)
	for _, run := range runs {
		alerts.add(run.Outcome, 1, runDetail(fmt.Sprint("shard ", run.Shard), run.ScheduledAt, run.Error), run.Shard)
	}
	for shard, n := range notInHistory {
		alerts.add(job.Failed, n, "", shard)
	}
	return alerts.list()
}

// ended is roughly when a run ended. A lost run may have no start time.
func ended(run rota.RunRecord) time.Time { return cmp.Or(run.Started, run.ScheduledAt).Add(run.Took) }

// failedTasks is a queue's failed tasks at one check: how many, and the first page of them.
type failedTasks struct {
	count int
	page  rota.TaskPage
}

// since reports the tasks that have failed since the earlier check. The count alone misses a
// failure if another task was retried or deleted meanwhile, so it also compares IDs, as far as the
// earlier page went.
func (f failedTasks) since(was failedTasks, name string, now time.Time) (Alert, bool) {
	a := Alert{Kind: FailedTasks, Job: name, At: now}
	for _, task := range f.page.Tasks {
		same := func(old rota.TaskStatus) bool { return old.ID == task.ID && old.At.Equal(task.At) }
		if (was.page.Next == "" || task.ID <= was.page.Next) && !slices.ContainsFunc(was.page.Tasks, same) {
			a.Count++
			a.Detail = fmt.Sprintf("task %s: %s", task.ID, task.Error)
		}
	}
	a.Count = max(a.Count, f.count-was.count)
	return a, a.Count > 0
}
