package flow

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/timeutil"
	"github.com/rota/rota/job"
)

// Output gathers what one upstream's runs and sub-tasks have left for a window, and
// checks that nothing is missing. Add to it in any order.
type Output struct {
	Job    string
	Window Span
	// LeavesResults means that the job is known to leave results or sub-tasks.
	LeavesResults bool
	// Intact means that nothing has been cleaned up since the window was released.
	Intact bool

	runs  map[runKey]*runOutput
	tasks map[SubTaskID]*taskOutput
}

type runKey struct {
	fire  time.Time
	shard int
}

// runOutput is a run's newest receipt. Each flag is set if it holds for any of the run's receipts.
type runOutput struct {
	scheduler.Receipt
	revision                             int64
	hadResult, fannedOut, coversBackfill bool
	// scheduled means that some receipt is not from a rerun or a backfill.
	scheduled bool
}

// SubTaskID names a sub-task of a job's run. Queue is empty for a result of format 1.
type SubTaskID struct {
	Fire      time.Time
	Shard     int
	Queue, ID string
}

type taskOutput struct {
	succeeded bool
	repeat    failover.Repeat
	result    *failover.Bytes
}

// AddReceipt adds a receipt. Of those after the window, only runs that began in it count.
func (o *Output) AddReceipt(r scheduler.Receipt, revision int64) {
	if !o.Window.Overlaps(Span{r.Since, r.Fire}) {
		return
	}
	run := getOrAdd(&o.runs, runKey{r.Fire, r.Shard})
	run.hadResult, run.fannedOut = run.hadResult || r.Result != nil, run.fannedOut || len(r.Queues) > 0
	run.scheduled, run.coversBackfill = run.scheduled || r.Request == 0, run.coversBackfill || r.CoversBackfill
	if revision >= run.revision {
		run.Receipt, run.revision = r, revision
	}
}

// AddSubmitted adds a sub-task that a run has submitted.
func (o *Output) AddSubmitted(id SubTaskID) {
	if o.Window.Holds(id.Fire) {
		getOrAdd(&o.tasks, id)
	}
}

// AddSucceeded adds the success of a sub-task. One with no result leaves an earlier result in place.
func (o *Output) AddSucceeded(id SubTaskID, result *failover.Bytes, repeat failover.Repeat) {
	if o.Window.Holds(id.Fire) {
		task := getOrAdd(&o.tasks, id)
		*task = taskOutput{true, repeat, cmp.Or(result, task.result)}
	}
}

func getOrAdd[K comparable, V any](m *map[K]*V, key K) *V {
	if *m == nil {
		*m = map[K]*V{}
	}
	if (*m)[key] == nil {
		(*m)[key] = new(V)
	}
	return (*m)[key]
}

// EndsEvenly reports whether every shard has a receipt for the window's end. A backfill's does not
// count, because it may lie within a wider run. If not, the caller must also add the receipts
// after the window.
func (o *Output) EndsEvenly() bool {
	first := o.runs[runKey{o.Window.At.UTC(), 0}]
	for shard := 0; first != nil && shard < first.Shards; shard++ {
		if run := o.runs[runKey{first.Fire, shard}]; run == nil || !run.scheduled {
			return false
		}
	}
	return first != nil
}

// Results returns the results by time, shard, task and queue. If they are incomplete, missing says why.
func (o *Output) Results() (results []job.Result, missing string) {
	o.dropBackfillsAcrossRuns()
	o.dropReplaced()
	runs := o.sortedRuns()
	ids := slices.SortedFunc(maps.Keys(o.tasks), func(a, b SubTaskID) int {
		return cmp.Or(a.Fire.Compare(b.Fire), a.Shard-b.Shard, cmp.Compare(a.ID, b.ID), cmp.Compare(a.Queue, b.Queue))
	})
	for _, run := range runs {
		if run.Result != nil && o.Window.Holds(run.Fire) {
			results = append(results, o.result(run, SubTaskID{}, *run.Result))
		}
	}
	for _, id := range ids {
		if task, run := o.tasks[id], o.runs[runKey{id.Fire, id.Shard}]; task.result != nil && run != nil {
			results = append(results, o.result(run, id, *task.result))
		}
	}
	slices.SortStableFunc(results, func(a, b job.Result) int { return cmp.Or(a.ScheduledAt.Compare(b.ScheduledAt), a.Shard-b.Shard) })
	return results, cmp.Or(o.missingRun(runs), o.overlap(runs), o.missingRunResult(runs), o.missingSubTask(ids))
}

func (o *Output) result(run *runOutput, task SubTaskID, value failover.Bytes) job.Result {
	return job.Result{
		Job: o.Job, Shard: run.Shard, Since: run.Since, ScheduledAt: run.Fire, Queue: task.Queue, TaskID: task.ID, Value: string(value),
	}
}

func (o *Output) sortedRuns() []*runOutput {
	return slices.SortedFunc(maps.Values(o.runs), func(a, b *runOutput) int { return cmp.Or(a.Fire.Compare(b.Fire), a.Shard-b.Shard) })
}

// dropReplaced leaves out what would count twice: a run whose window lies within that of
// a later one, as after a backfill, and a result of format 1 whose sub-task has run again.
func (o *Output) dropReplaced() {
	next := map[int]*runOutput{}
	for _, run := range slices.Backward(o.sortedRuns()) {
		if wider := next[run.Shard]; wider != nil && wider.Shards == run.Shards && !wider.Failed && !wider.Since.After(run.Since) {
			delete(o.runs, runKey{run.Fire, run.Shard})
		} else {
			next[run.Shard] = run
		}
	}
	for id, task := range o.tasks {
		unnamed := SubTaskID{id.Fire, id.Shard, "", id.ID}
		if old := o.tasks[unnamed]; id.Queue != "" && old != nil {
			task.result = cmp.Or(task.result, old.result)
			delete(o.tasks, unnamed)
		}
	}
}

// missingRun requires that each shard's runs cover the window, and have succeeded.
func (o *Output) missingRun(runs []*runOutput) string {
	if len(runs) == 0 {
		return fmt.Sprintf("%q has no results for this window: they have been cleaned up, or the job was deleted or not yet followed", o.Job)
	}
	// A job may have run before it was followed. That does no harm if it leaves nothing.
	leavesNothing := o.Intact && !o.LeavesResults && !slices.ContainsFunc(runs, func(r *runOutput) bool { return r.hadResult || r.fannedOut })
	from := o.Window.Since
	if first := runs[0]; first.First || leavesNothing {
		from = timeutil.Latest(from, first.Since)
	}
	var reached []time.Time
	behind := func(t time.Time) string {
		if shard := slices.IndexFunc(reached, func(r time.Time) bool { return r.Before(t) }); shard >= 0 {
			return o.gap(shard, reached[shard], t)
		}
		return ""
	}
	for i, run := range runs {
		if run.Shards != len(reached) {
			// All shards of a layout end on the same fire.
			if i > 0 {
				from = runs[i-1].Fire
			}
			if missing := behind(earlier(from, o.Window.At)); missing != "" {
				return missing
			}
			reached = slices.Repeat([]time.Time{from.Add(-1)}, run.Shards)
		}
		switch {
		case run.Shard >= len(reached):
		case run.Failed && o.Window.Holds(run.Fire):
			return fmt.Sprintf("%s has failed", o.nameOf(run))
		case run.Since.After(timeutil.Latest(from, reached[run.Shard])) && !leavesNothing:
			return o.gap(run.Shard, reached[run.Shard], run.Since)
		default:
			reached[run.Shard] = run.Fire
		}
	}
	return behind(o.Window.At)
}

func (o *Output) gap(shard int, from, to time.Time) string {
	return fmt.Sprintf("shard %d of %q has no results from %s to %s: they have been cleaned up, or the shard did not run while the job was followed",
		shard, o.Job, stamp(from.Round(time.Microsecond)), stamp(to))
}

// resultPattern tells whether some runs, or the sub-tasks on one queue, usually leave results.
type resultPattern struct{ anyLeft, firstLeftNone bool }

func (p *resultPattern) add(left bool, repeat failover.Repeat) {
	p.anyLeft, p.firstLeftNone = p.anyLeft || left, p.firstLeftNone || !left && repeat == ""
}

// expect reports whether a repeated run must have left a result. A failed attempt has seldom done
// its work, so a retry may leave none where some first attempts left none.
func (p *resultPattern) expect(repeat failover.Repeat) bool {
	return p.anyLeft && (repeat == failover.Recovered || repeat == failover.Retried && !p.firstLeftNone)
}

const setOnRepeat = "; call SetResult on every success, also when the work had been done before"

// missingRunResult finds a repeated run that seems to have skipped its work, and with it its result.
func (o *Output) missingRunResult(runs []*runOutput) string {
	results, anything := resultPattern{}, resultPattern{anyLeft: o.LeavesResults}
	for _, run := range runs {
		results.add(run.hadResult, run.Repeat)
		anything.add(run.hadResult || run.fannedOut, run.Repeat)
	}
	for _, run := range runs {
		if run.Result == nil && o.Window.Holds(run.Fire) && (results.expect(run.Repeat) || !run.fannedOut && anything.expect(run.Repeat)) {
			return fmt.Sprintf("%s was %s and left no result, although other runs did%s", o.nameOf(run), run.Repeat, setOnRepeat)
		}
	}
	return ""
}

func (o *Output) missingSubTask(ids []SubTaskID) string {
	var byQueue map[string]*resultPattern
	for id, task := range o.tasks {
		if task.succeeded {
			getOrAdd(&byQueue, id.Queue).add(task.result != nil, task.repeat)
		}
	}
	for _, id := range ids {
		switch task, run := o.tasks[id], o.runs[runKey{id.Fire, id.Shard}]; {
		case run == nil || task.result != nil:
		case !task.succeeded:
			return fmt.Sprintf("sub-task %q on %q, from %s, has no result: it is unfinished, was deleted, or ended before the job was followed",
				id.ID, id.Queue, o.nameOf(run))
		case byQueue[id.Queue].expect(task.repeat):
			return fmt.Sprintf("sub-task %q on %q, from %s, was %s and left no result, although others did%s",
				id.ID, id.Queue, o.nameOf(run), task.repeat, setOnRepeat)
		}
	}
	return ""
}

func (o *Output) nameOf(run *runOutput) string {
	return fmt.Sprintf("the run of shard %d of %q for %s", run.Shard, o.Job, stamp(run.Fire))
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// A backfill under a new schedule can make windows that overlap those of the old one
// without lying within them. So can a backfill of missed fires, since the next scheduled
// run covers those too. Their results would count twice.

// dropBackfillsAcrossRuns leaves out a backfill whose time the shard's scheduled runs cover.
func (o *Output) dropBackfillsAcrossRuns() {
	runs, covered := o.sortedRuns(), map[int]Spans{}
	for _, run := range runs {
		if run.scheduled && !run.Failed {
			covered[run.Shard] = covered[run.Shard].with(Span{run.Since, run.Fire})
		}
	}
	for _, run := range runs {
		span := Span{run.Since, run.Fire}.from(o.Window.Since)
		if !run.scheduled && !span.IsTrigger() && len(covered[run.Shard].gaps(span)) == 0 {
			delete(o.runs, runKey{run.Fire, run.Shard})
		}
	}
}

// overlap finds two runs of a shard that have both left something for the same time.
func (o *Output) overlap(runs []*runOutput) string {
	last := map[int]*runOutput{}
	for _, run := range runs {
		if run.Failed || run.Result == nil && !run.fannedOut {
			continue
		}
		if before := last[run.Shard]; before != nil && o.Window.Holds(before.Fire) && before.Fire.After(run.Since) {
			return fmt.Sprintf("%s overlaps its run for %s, so some results would count twice", o.nameOf(run), stamp(before.Fire))
		}
		if run.coversBackfill && o.Window.Holds(run.Fire) && run.Since.Before(o.Window.Since) {
			return fmt.Sprintf("%s covers time that was backfilled and has had its own follow-up, so some results would count twice", o.nameOf(run))
		}
		last[run.Shard] = run
	}
	return ""
}
