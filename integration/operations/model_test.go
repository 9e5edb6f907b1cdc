package operations

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
	"github.com/rota/rota/rotatest"
)

// model knows what the operator did and what the handlers saw. It shares no code with Rota:
// it keeps a plain list of windows, and reasons hour by hour.
type model struct {
	catchUp job.CatchUp
	// supersede is that of "fees".
	supersede bool
	pauses    map[string]*pause
	// due is, by job or recurring task, the latest time up to which it must have run.
	due map[string]time.Time
	// ownRuns are the times for which "pay" must have a run of their own.
	ownRuns    []time.Time
	dismissals []dismissal
	triggers   []keyedTrigger
	// killed holds the IDs of the runs that the operator named.
	killed []string
}

// keyedTrigger is one that was accepted, however often it was then sent again.
type keyedTrigger struct {
	key string
	rota.Request
}

// pause is of the shard with a parameter, or of the whole job. It began after so many runs.
type pause struct {
	param string
	runs  int
}

// dismissal came after so many runs.
type dismissal struct {
	ranges []rota.OpenRange
	runs   int
}

// worker is a shard of one layout, or a recurring task.
type worker struct {
	job, task     string
	shard, shards int
}

// window is one that a worker ran, or should have.
type window struct {
	worker
	since, at time.Time
}

func (w window) String() string {
	return fmt.Sprintf("%s %d/%d%s (%s, %s]", w.job, w.shard, w.shards, w.task, hourOf(w.since), hourOf(w.at))
}

func (w window) covers(other window) bool {
	trigger := other.since.Equal(other.at)
	return w.worker == other.worker && !w.since.After(other.since) && !w.at.Before(other.at) && (!trigger || w.since.Equal(w.at))
}

func newWindow(name, task string, shard, shards int, since, at time.Time) window {
	if task != "" {
		shard, shards = 0, 0
	}
	return window{worker{name, task, shard, shards}, since.UTC(), at.UTC()}
}

func windowOf(r rotatest.Run) window {
	return newWindow(r.Job, r.TaskID, r.Shard, r.Shards, r.Since, r.ScheduledAt)
}

func spanOf(r rota.OpenRange) window {
	return newWindow(r.Job, r.TaskID, r.Shard, r.Shards, r.Since, r.Last)
}

func hourOf(t time.Time) string { return t.UTC().Format("Jan 2 15:04") }

func newModel(catchUp job.CatchUp, supersede bool) *model {
	return &model{catchUp: catchUp, supersede: supersede, pauses: map[string]*pause{}, due: map[string]time.Time{}}
}

func (m *model) pause(name, param string, runs int) { m.pauses[name] = &pause{param, runs} }

// timePassed notes the fires between two times.
func (m *model) timePassed(from, to time.Time, specs map[string]job.Spec, tasks []string) {
	last := map[string]time.Time{}
	for hour := from.Truncate(time.Hour).Add(time.Hour); hour.Before(to); hour = hour.Add(time.Hour) {
		var fires func(name string) bool
		fires = func(name string) bool {
			spec := specs[name]
			silent := slices.ContainsFunc(spec.After, func(upstream string) bool { return !fires(upstream) })
			return m.pauses[name] == nil && !silent && (spec.Schedule != twoHourly || hour.Hour()%2 == 0)
		}
		for name := range specs {
			if fires(name) {
				last[name] = hour
			}
		}
		if fires(pay) && m.catchUp == job.CatchUpAll {
			m.ownRuns = append(m.ownRuns, hour)
		}
		for _, task := range tasks {
			if hour.Hour()%2 == 0 { // Both schedules fire then.
				m.due[task] = hour
			}
		}
	}
	for name, hour := range last {
		// A follow-up runs where all its upstreams did, and each may fold its fires into its last.
		if !slices.ContainsFunc(specs[name].After, func(upstream string) bool { return !last[upstream].Equal(hour) }) {
			m.due[name] = hour
		}
	}
}

// check returns all that is wrong with what was seen.
func (m *model) check(seen *observation) error {
	errs := []error{
		checkIDs(seen.runs), checkNothingCoveredTwice(seen.runs), m.checkPauses(seen.runs), m.checkOwnRuns(seen.runs), m.checkAskedFor(seen.runs),
	}
	for _, text := range seen.violations {
		errs = append(errs, errors.New(text))
	}
	failed := m.failedWindows(seen.runs)
	for _, name := range slices.Concat(jobNames, []string{tenants}) {
		open := slices.DeleteFunc(slices.Clone(failed), func(w window) bool { return w.job != name })
		gap := m.firstGap(name, seen)
		errs = append(errs, checkListing(name, open, seen.open[name], seen.runs), m.checkHealth(name, len(open), gap, seen))
	}
	return errors.Join(errs...)
}

// checkIDs checks that an ID keeps its window, and that a repeat says so.
func checkIDs(runs []rotatest.Run) error {
	first := map[[2]string]rotatest.Run{}
	for _, r := range runs {
		before, again := first[[2]string{r.Job, r.ID}]
		switch {
		case !again:
			first[[2]string{r.Job, r.ID}] = r
		case !before.Since.Equal(r.Since):
			return fmt.Errorf("P10: %s had the window %s, and in a %s has %s", r.ID, windowOf(before), r.Cause, windowOf(r))
		case !r.Recovered && r.Attempt == 1:
			return fmt.Errorf("P3: %s ran again without Recovered", r.ID)
		}
	}
	return nil
}

// automatic reports whether a run with a window came about without an operator.
func automatic(r rotatest.Run) bool {
	return (r.Cause == job.Scheduled || r.Cause == job.FollowUp) && !r.Since.IsZero()
}

func checkNothingCoveredTwice(runs []rotatest.Run) error {
	type slot struct {
		job, task string
		hour      int64
	}
	covering := map[slot][]window{}
	for _, r := range runs {
		w := windowOf(r)
		for hour := w.at; automatic(r) && hour.After(w.since); hour = hour.Add(-time.Hour) {
			key := slot{w.job, w.task, hour.Unix()}
			for _, other := range covering[key] {
				if other != w && (other.shard == w.shard || other.shards != w.shards) {
					return fmt.Errorf("P2: %s and %s overlap", other, w)
				}
			}
			covering[key] = append(covering[key], w)
		}
	}
	return nil
}

func (m *model) checkPauses(runs []rotatest.Run) error {
	for name, p := range m.pauses {
		for _, r := range runs[p.runs:] {
			// A follow-up that was released just before the pause may still start.
			if r.Job == name && r.Cause == job.Scheduled && (p.param == "" || p.param == r.ShardParam) {
				return fmt.Errorf("pause: %s ran for %q, which is paused", r.ID, r.ShardParam)
			}
		}
	}
	return nil
}

func (m *model) checkOwnRuns(runs []rotatest.Run) error {
	ran := map[int64]bool{}
	for _, r := range runs {
		ran[r.ScheduledAt.Unix()] = ran[r.ScheduledAt.Unix()] || r.Job == pay && r.Cause == job.Scheduled
	}
	for _, hour := range m.ownRuns {
		if !ran[hour.Unix()] {
			return fmt.Errorf("catch-up: pay has no run for %s", hourOf(hour))
		}
	}
	return nil
}

// checkAskedFor checks that no run was triggered or killed but those that the operator meant.
func (m *model) checkAskedFor(runs []rotatest.Run) error {
	for _, r := range runs {
		asked := func(t keyedTrigger) bool { return t.Job == r.Job && t.First.Equal(r.ScheduledAt) }
		switch {
		case r.Cause == job.Triggered && !slices.ContainsFunc(m.triggers, asked):
			return fmt.Errorf("trigger: %s is a second run for one key", r.ID)
		case errors.Is(r.CancelCause, job.ErrKilled) && !slices.Contains(m.killed, r.ID):
			return fmt.Errorf("kill: %s was killed, and was not named", r.ID)
		}
	}
	return nil
}

// failedWindows replays the runs and dismissals, and returns the windows that must be open.
func (m *model) failedWindows(runs []rotatest.Run) (open []window) {
	dismissals := m.dismissals
	for i := range len(runs) + 1 {
		for ; len(dismissals) > 0 && dismissals[0].runs == i; dismissals = dismissals[1:] {
			open = slices.DeleteFunc(open, func(w window) bool {
				return slices.ContainsFunc(dismissals[0].ranges, func(r rota.OpenRange) bool { return spanOf(r).covers(w) && !w.at.Before(r.First) })
			})
		}
		if i == len(runs) || !runs[i].Ended || runs[i].Since.IsZero() {
			continue
		}
		switch r, w := runs[i], windowOf(runs[i]); {
		case r.Err == nil && m.supersede && r.Job == fees && r.Cause != job.Rerun && r.Cause != job.Backfill:
			open = slices.DeleteFunc(open, func(other window) bool { return other.worker == w.worker && !other.at.After(w.at) })
		case r.Err == nil:
			open = slices.DeleteFunc(open, w.covers)
		case (r.CancelCause == nil || errors.Is(r.CancelCause, job.ErrKilled)) && !slices.Contains(open, w):
			open = append(open, w)
		}
	}
	return open
}

// checkListing compares the open windows with those that failed. Rota may list more only
// if they were given up, and so have had no run.
func checkListing(name string, failed []window, listed []rota.OpenRange, runs []rotatest.Run) error {
	for _, w := range failed {
		if !slices.ContainsFunc(listed, func(r rota.OpenRange) bool { return spanOf(r).covers(w) }) {
			return fmt.Errorf("P10: %s failed, and is not listed as open", w)
		}
	}
	for _, r := range listed {
		span := spanOf(r)
		if name != report && !slices.ContainsFunc(failed, span.covers) {
			return fmt.Errorf("P10: %s is listed as open, and has no failure that still counts", span)
		}
		for _, run := range runs {
			w := windowOf(run)
			if rotatest.Succeeded(run) && span.covers(w) && !slices.ContainsFunc(failed, func(f window) bool { return f.covers(w) || w.covers(f) }) &&
				(automatic(run) || w.covers(span)) {
				return fmt.Errorf("P10: %s succeeded, and is listed as open", w)
			}
		}
	}
	return nil
}

// firstGap returns an error for the first hour that is due and that some worker has neither
// run, nor has open, nor has had dismissed.
func (m *model) firstGap(name string, seen *observation) error {
	var known []window
	for _, r := range seen.runs {
		// A backfill does not stand in for a scheduled run, but a rerun can for one that was given up.
		if r.Job == name && r.Ended && (automatic(r) || r.Cause == job.Rerun) {
			known = append(known, windowOf(r))
		}
	}
	listed := slices.Clone(seen.open[name])
	for _, d := range m.dismissals {
		listed = append(listed, d.ranges...)
	}
	for _, r := range listed {
		if r.Job == name {
			known = append(known, spanOf(r))
		}
	}
	if name != tenants {
		return gapIn(known, name, "", start.Truncate(time.Hour), m.due[name])
	}
	for task, due := range m.due {
		if slices.Contains(jobNames, task) {
			continue
		}
		begin := due.Add(-time.Hour)
		if i := slices.IndexFunc(known, func(w window) bool { return w.task == task }); i >= 0 {
			begin = known[i].since
		}
		if err := gapIn(known, name, task, begin, due); err != nil {
			return err
		}
	}
	return nil
}

func gapIn(known []window, name, task string, begin, due time.Time) error {
	for hour := begin.Add(time.Hour); !hour.After(due); hour = hour.Add(time.Hour) {
		workers, whole := map[worker]bool{}, false
		byLayout := map[int]int{}
		for _, w := range known {
			if w.task == task && w.since.Before(hour) && !w.at.Before(hour) && !workers[w.worker] {
				workers[w.worker] = true
				byLayout[w.shards]++
				whole = whole || byLayout[w.shards] >= w.shards
			}
		}
		if !whole {
			return fmt.Errorf("P2: the hour up to %s of %s is not covered by every shard", hourOf(hour), cmp.Or(task, name))
		}
	}
	return nil
}

// checkHealth checks that "ok" is true, and that a job with nothing wrong is ok.
func (m *model) checkHealth(name string, failed int, gap error, seen *observation) error {
	status := seen.status[name]
	// A follow-up may wait for its upstreams, as long as it says so.
	waits := len(status.Spec.After) > 0 || name == report && len(status.Requests) > 0
	switch troubled := failed > 0 || len(seen.open[name]) > 0; {
	case gap != nil && (!waits || status.Health == rota.JobOK):
		return fmt.Errorf("%w, and the job is %s", gap, status.Health)
	case troubled && status.Health.Severity() < rota.JobFailed.Severity():
		return fmt.Errorf("P11: %s is %s with %d failed windows", name, status.Health, failed)
	case !troubled && !waits && m.pauses[name] == nil && status.Health != rota.JobOK:
		return fmt.Errorf("P11: %s is %s with nothing wrong", name, status.Health)
	case m.pauses[name] == nil && (len(status.Requests) > 0 || status.Resizing):
		return fmt.Errorf("%s has not finished its requests or its resize: %+v", name, status.Requests)
	default:
		return nil
	}
}
