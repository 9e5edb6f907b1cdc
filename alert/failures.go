package alert

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

// tally is a job's counts of closed runs at one look. A failure between two looks
// shows in them, whatever has run since.
type tally struct {
	at     time.Time
	params []string
	shards map[shardID]counts
}

// shardID tells a broadcast's nodes apart by their lease.
type shardID struct {
	shard int
	lease string
}

type counts struct{ successes, failures int }

// change is what lies between two tallies.
type change struct {
	// failures counts the new ones by shard.
	failures map[int]int
	// resetSince, if set, is the look after which counts began anew, as in a resize.
	// Only history then knows it all.
	resetSince time.Time
}

func (c change) any() bool { return len(c.failures) > 0 || !c.resetSince.IsZero() }

func idOf(j *rota.JobStatus, s *rota.ShardStatus) shardID {
	if j.Spec.Broadcast {
		return shardID{lease: s.Lease}
	}
	return shardID{shard: s.Shard}
}

// baseline is the tally before an observer's first look. Of the past failures that are
// no open windows, only those that the job's health still shows are news.
func baseline(j *rota.JobStatus, now time.Time) tally {
	t, _ := tally{}.advance(j, now)
	for i := range j.Shards {
		if s := &j.Shards[i]; lastRunFailed(j) && (s.LastOutcome == job.Failed || s.LastOutcome == job.Lost) {
			t.shards[idOf(j, s)] = counts{s.Successes, s.Failures - 1}
		}
	}
	return t
}

// lastRunFailed reports whether the job is failed for a run that left no open window.
func lastRunFailed(j *rota.JobStatus) bool {
	return slices.ContainsFunc(j.Reasons, func(r rota.Reason) bool { return r.Kind == rota.ReasonLastRunFailed })
}

// advance takes the next tally. The zero tally is that of a job which did not exist.
func (t tally) advance(j *rota.JobStatus, now time.Time) (tally, change) {
	next := tally{now, j.Spec.ShardParams, make(map[shardID]counts, len(j.Shards))}
	found, existed := change{failures: map[int]int{}}, !t.at.IsZero()
	if existed && (len(t.shards) != len(j.Shards) || !slices.Equal(t.params, next.params)) {
		found.resetSince = t.at
	}
	for i := range j.Shards {
		s, id := &j.Shards[i], idOf(j, &j.Shards[i])
		was, known := t.shards[id]
		next.shards[id] = counts{s.Successes, s.Failures}
		switch {
		case s.State == rota.ShardInvalid:
			next.shards[id] = was
		case existed && !known, s.Failures < was.failures, s.Successes < was.successes:
			found.resetSince = t.at
		case s.Failures > was.failures:
			found.failures[s.Shard] += s.Failures - was.failures
		}
	}
	return next, found
}

// runs picks the change's failed and lost runs from history, newest first, and counts by
// shard those that history lacks.
func (c change) runs(history []rota.RunRecord) (runs []rota.RunRecord, undescribed map[int]int) {
	slices.SortStableFunc(history, func(a, b rota.RunRecord) int { return ended(b).Compare(ended(a)) })
	undescribed = maps.Clone(c.failures)
	for _, run := range history {
		if undescribed[run.Shard] > 0 || !c.resetSince.IsZero() && ended(run).After(c.resetSince) {
			undescribed[run.Shard]--
			runs = append(runs, run)
		}
	}
	maps.DeleteFunc(undescribed, func(_, n int) bool { return n <= 0 })
	return runs, undescribed
}

// failureAlerts gathers one job's failures into at most one alert of each kind.
type failureAlerts struct{ failed, lost Alert }

func newFailureAlerts(name string, now time.Time) *failureAlerts {
	return &failureAlerts{Alert{Kind: Failed, Job: name, At: now}, Alert{Kind: Lost, Job: name, At: now}}
}

// add counts n failures. The first detail stays.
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

func runDetail(subject string, at time.Time, reason string) string {
	return fmt.Sprintf("%s's run for %s: %s", subject, stamp(at), reason)
}

func runAlerts(name string, runs []rota.RunRecord, undescribed map[int]int, now time.Time) []Alert {
	alerts := newFailureAlerts(name, now)
	for _, run := range runs {
		alerts.add(run.Outcome, 1, runDetail(fmt.Sprint("shard ", run.Shard), run.ScheduledAt, run.Error), run.Shard)
	}
	for shard, n := range undescribed {
		alerts.add(job.Failed, n, "", shard)
	}
	return alerts.list()
}

// ended is roughly when a run closed. A lost one may have no start.
func ended(run rota.RunRecord) time.Time { return cmp.Or(run.Started, run.ScheduledAt).Add(run.Took) }

// failedTasks is a queue's failed tasks at one look: how many, and the first page of them.
type failedTasks struct {
	count int
	page  rota.TaskPage
}

// since reports those that are new. IDs show a failure that a retry or a deletion has
// kept out of the count, as far as the earlier page reached.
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
