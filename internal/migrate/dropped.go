package migrate

import (
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

// Format 1 kept a shard's last 20 failures, but counted all. This file finds the others.
// A shard's windows follow each other with no gap, and history holds its newest successes without a break. So from the
// oldest of those on, time that no known run covers belongs to runs that failed.

// shardPast is the scheduled runs of one shard that history holds.
type shardPast struct {
	// windows are in order, and successes counts some of them.
	windows   []window.Window
	successes int
	// unbrokenSince is the time after which history holds every success, or zero.
	unbrokenSince time.Time
}

func (j *format1Job) scheduledRuns(runs []closedRun) map[window.Subject]*shardPast {
	all := map[window.Subject]*shardPast{}
	of := func(generation int64, shard int) *shardPast {
		subject := window.Subject{Generation: generation, Shard: shard}
		if all[subject] == nil {
			all[subject] = &shardPast{}
		}
		return all[subject]
	}
	for i := range j.history {
		if entry := &j.history[i]; entry.Recent != "" {
			of(entry.Generation, entry.Shard).addRecent(entry.Recent, entry.ScheduledAt)
		}
	}
	for i := range j.shards {
		if r := &j.shards[i]; r.Recent != "" {
			of(j.parsed.Generation, r.Index).addRecent(r.Recent, r.RecentEnd())
		}
	}
	for _, past := range all {
		past.sort()
		past.successes = len(past.windows)
	}
	for i := range runs {
		if run := &runs[i]; run.Cause == job.Scheduled {
			past := of(run.Generation, run.Shard)
			past.windows = append(past.windows, run.window())
		}
	}
	for _, past := range all {
		past.sort()
	}
	return all
}

func (p *shardPast) addRecent(recent scheduler.RecentSuccesses, end time.Time) {
	// An empty run is put in front, and its time is where the success before these ended.
	for _, run := range ("0/0/0 " + recent).Runs(scheduler.HistoryEntry{ScheduledAt: end}, scheduler.MaxRecent+1) {
		if run.Since.Before(run.ScheduledAt) {
			p.windows = append(p.windows, window.Window{Since: run.Since, At: run.ScheduledAt})
		}
		if p.unbrokenSince.IsZero() || run.Since.Before(p.unbrokenSince) {
			p.unbrokenSince = run.Since
		}
	}
}

// sort also drops copies, as recent successes can be in both the record and history.
func (p *shardPast) sort() {
	slices.SortFunc(p.windows, func(a, b window.Window) int { return a.At.Compare(b.At) })
	p.windows = slices.CompactFunc(p.windows, func(a, b window.Window) bool { return a.At.Equal(b.At) })
}

// gaps returns the time in (from, to] that no known run covers.
func (p *shardPast) gaps(from, to time.Time) (gaps []window.Window) {
	if from.IsZero() {
		return nil
	}
	for _, w := range append(slices.Clip(p.windows), window.Window{Since: to, At: to}) {
		if w.Since.After(from) && !w.Since.After(to) {
			gaps = append(gaps, window.Window{Since: from, At: w.Since})
		}
		if w.At.After(from) {
			from = w.At
		}
	}
	return gaps
}

// openDroppedFailures opens the failures that history has dropped. Where it cannot find them all, it says so.
func (j *format1Job) openDroppedFailures(all subjects, runs []closedRun) {
	inHistory := j.countKnown(runs)
	var dropped []*store.StoredShard
	for i := range j.shards {
		if r := &j.shards[i]; r.Failures > inHistory[window.Subject{Generation: j.parsed.Generation, Shard: r.Index}] {
			dropped = append(dropped, r)
		}
	}
	if len(dropped) == 0 && j.parsed.Generation == 1 {
		return
	}
	pasts := j.scheduledRuns(runs)
	for _, r := range dropped {
		subject := window.Subject{Generation: j.parsed.Generation, Shard: r.Index}
		past := pasts[subject]
		if past == nil {
			past = &shardPast{}
		}
		j.openDropped(j.record(all, subject, j.parsed.Spec.Shards), &r.Record, past, r.Failures-inHistory[subject])
	}
	// A resize removes the counters, so a full ring is all that tells of more failures.
	for subject, failures := range inHistory {
		if subject.Generation == j.parsed.Generation || failures < store.RingSize {
			continue
		}
		i := slices.IndexFunc(runs, func(r closedRun) bool { return r.Generation == subject.Generation && r.Of == 0 })
		if i >= 0 {
			j.record(all, subject, runs[i].Shards).Missing = fmt.Sprintf(
				"storage format 1 kept only the last %d failures from before a resize, and there may have been more", failures)
		}
	}
}

// countKnown counts the known failures by the shard that counted them, which for the
// rerun of a former layout is not the shard that the run saw.
func (j *format1Job) countKnown(runs []closedRun) map[window.Subject]int {
	inHistory := map[window.Subject]int{}
	for i := range runs {
		if run := &runs[i]; run.failed() && !run.ForAll() {
			writer := window.Subject{Generation: run.Generation, Shard: run.Shard}
			if layout, known := j.layout(run.Generation); known && layout.Shards > 0 {
				writer.Shard %= layout.Shards
			}
			inHistory[writer]++
		}
	}
	return inHistory
}

// openDropped opens the windows of a number of dropped failures of one shard.
func (j *format1Job) openDropped(w *window.Windows, r *scheduler.Record, past *shardPast, dropped int) {
	allSuccesses := past.successes == r.Successes && !j.invalid
	var gaps []window.Window
	switch {
	case r.Fresh || len(j.parsed.Spec.After) > 0:
	case allSuccesses:
		gaps = past.gaps(j.beginning(r), r.Since)
	default:
		gaps = past.gaps(past.unbrokenSince, r.Since)
	}
	ranges, exact := j.split(gaps, dropped)
	for _, open := range ranges {
		why := scheduler.Attempt{Outcome: job.Failed, Error: errorNotKept}
		if open.Until.Equal(r.Since) && (r.Last.Outcome == job.Failed || r.Last.Outcome == job.Lost) {
			why = r.Last
		}
		openRange(w, open, why)
	}
	// Otherwise some may have been requested runs, or lie before the successes that are known.
	if allFound := exact || len(gaps) > 0 && allSuccesses && r.Served == (scheduler.Cursor{}); !allFound {
		w.Missing = fmt.Sprintf("storage format 1 counted %d failed runs, and its history no longer holds %d of them", r.Failures, dropped)
	}
}

// beginning returns where a shard's first window began.
func (j *format1Job) beginning(r *scheduler.Record) time.Time {
	switch first := j.parsed.FireAfter(j.parsed.Created); {
	case !j.parsed.Since.IsZero():
		return j.parsed.Since
	case !j.parsed.Edited.IsZero():
		return j.parsed.Created.Truncate(time.Millisecond) // The schedule of that time is not known.
	case first.IsZero() || first.After(r.Since):
		return j.parsed.Beginning(r.Since)
	default:
		return j.parsed.Beginning(first)
	}
}

// split divides the gaps among a number of runs. That is exact if there is one run for each
// gap, or one for each period. Otherwise some were folded, and each gap becomes one new window.
func (j *format1Job) split(gaps []window.Window, runs int) (ranges window.Ranges, exact bool) {
	timing := j.parsed.Timing()
	var single, periods, unknown window.Ranges
	for _, gap := range gaps {
		single = append(single, window.Single(gap, timing))
		periods = append(periods, window.Range{Since: gap.Since, Until: gap.At, Timing: timing})
		unknown = append(unknown, window.Unknown(gap.Since, gap.At))
	}
	switch {
	case len(gaps) == 0:
		return nil, false
	case !j.parsed.Edited.IsZero() && !gaps[0].Since.After(j.parsed.Created):
		return unknown, false
	case len(gaps) == runs:
		return single, true
	case timing.HasPeriods() && !gaps[0].Since.Before(j.parsed.Edited) && periods.Count() == runs:
		return periods, true
	default:
		return unknown, false
	}
}
