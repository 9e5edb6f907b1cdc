package console

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/runcount"
	"github.com/rota/rota/job"
)

// bars is the number of bars in a chart.
const bars = 60

var spans = map[string]time.Duration{"5m": 5 * time.Minute, "1h": time.Hour, "24h": longestSpan}

const longestSpan = 24 * time.Hour

// activity counts runs over time, from how the shards' counters grow between views.
type activity struct {
	// filling is held by the request that fills gaps from history.
	filling sync.Mutex

	mu      sync.Mutex
	buckets map[bucketKey]*bucket
	// counters holds each job's run counters at the latest view.
	counters map[string]runcount.Snapshot
	// gaps are the periods in which nobody had the console open, oldest first.
	gaps []period
}

// period is (from, to].
type period struct{ from, to time.Time }

type bucketKey struct {
	start int64
	width time.Duration
}

type bucket struct {
	succeeded, failed float64
	// covered is the part of its width in which every run was counted.
	covered          time.Duration
	lateSum, lateMax time.Duration
	lateRuns         int
}

// each visits, for every span, the buckets that overlap p or, if p is an instant, hold it.
func (a *activity) each(p period, visit func(b *bucket, overlap time.Duration)) {
	if a.buckets == nil {
		a.buckets = map[bucketKey]*bucket{}
	}
	for _, span := range spans {
		width := span / bars
		for start := later(p.from, p.to.Add(-span)).Truncate(width); !start.After(p.to); start = start.Add(width) {
			key := bucketKey{start.Unix(), width}
			if a.buckets[key] == nil {
				a.buckets[key] = &bucket{}
			}
			visit(a.buckets[key], min(p.to.Sub(start), width)-max(p.from.Sub(start), 0))
		}
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (b *bucket) late(by time.Duration) {
	b.lateSum, b.lateMax, b.lateRuns = b.lateSum+by, max(b.lateMax, by), b.lateRuns+1
}

func (b *bucket) add(other bucket, share float64) {
	b.succeeded, b.failed = b.succeeded+other.succeeded*share, b.failed+other.failed*share
	b.lateSum, b.lateMax, b.lateRuns = b.lateSum+other.lateSum, max(b.lateMax, other.lateMax), b.lateRuns+other.lateRuns
}

func (a *activity) observe(before, v *clusterView) {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.buckets, func(key bucketKey, _ *bucket) bool { return v.at.Sub(time.Unix(key.start, 0)) > (bars+1)*key.width })
	horizon := v.at.Add(-longestSpan)
	a.gaps = slices.DeleteFunc(a.gaps, func(gap period) bool { return gap.to.Before(horizon) })
	ended := a.countNewRuns(v)
	switch {
	case v.continues(before):
		length := v.at.Sub(before.at)
		a.each(period{before.at, v.at}, func(b *bucket, overlap time.Duration) {
			b.covered += overlap
			if overlap > 0 {
				b.add(ended, float64(overlap)/float64(length))
			}
		})
	case before == nil || v.at.Before(before.at):
		a.buckets, a.gaps = nil, []period{{horizon, v.at}}
	default:
		a.gaps = append(a.gaps, period{before.at, v.at})
	}
}

// countNewRuns sums the runs that ended since the previous call. Lateness is sampled from each
// shard's latest success.
func (a *activity) countNewRuns(v *clusterView) (sum bucket) {
	counters := make(map[string]runcount.Snapshot, len(v.jobs))
	for _, j := range v.jobs {
		next, change := a.counters[j.Spec.Name].Next(j.JobStatus)
		counters[j.Spec.Name] = next
		for _, shard := range change.Shards {
			sum.succeeded += float64(shard.Successes)
			sum.failed += float64(shard.Failures)
			if shard.Successes > 0 && shard.Status.LastLate > 0 {
				sum.late(shard.Status.LastLate)
			}
		}
	}
	a.counters = counters
	return sum
}

// fillFromHistory fills the gaps that end at or before the view. runs must have been read after it.
func (a *activity) fillFromHistory(v *clusterView, runs []rota.RunRecord) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var gaps []period
	for ; len(a.gaps) > 0 && !a.gaps[0].to.After(v.at); a.gaps = a.gaps[1:] {
		gaps = append(gaps, a.gaps[0])
	}
	for _, run := range runs {
		closed := later(run.Started.Add(run.Took), run.ScheduledAt)
		if run.Outcome == job.Missed || !slices.ContainsFunc(gaps, func(p period) bool { return closed.After(p.from) && !closed.After(p.to) }) {
			continue
		}
		one := bucket{failed: 1}
		if run.Outcome == job.Succeeded {
			one = bucket{succeeded: 1}
			if run.Cause == job.Scheduled && run.Attempts <= 1 {
				one.late(run.Late)
			}
		}
		a.each(period{closed, closed}, func(b *bucket, _ time.Duration) { b.add(one, 1) })
	}
	whole := completeSince(v, runs)
	for _, gap := range gaps {
		gap.from = later(gap.from, whole)
		if gap.from.Before(gap.to) {
			a.each(gap, func(b *bucket, overlap time.Duration) { b.covered += overlap })
		}
	}
}

// completeSince returns the time from which history still holds every run. runs is newest first.
func completeSince(v *clusterView, runs []rota.RunRecord) (since time.Time) {
	type ring struct {
		job       string
		shard     int
		succeeded bool
	}
	kept, oldest := map[ring]int{}, map[ring]time.Time{}
	for _, run := range runs {
		if key := (ring{run.Job, run.Shard, run.Outcome == job.Succeeded}); run.Outcome != job.Missed && !run.ScheduledAt.After(v.at) {
			kept[key], oldest[key] = kept[key]+1, run.ScheduledAt
		}
	}
	for _, j := range v.jobs {
		for _, shard := range j.Shards {
			for succeeded, counted := range map[bool]int{true: shard.Successes, false: shard.Failures} {
				if key := (ring{j.Spec.Name, shard.Shard, succeeded}); kept[key] < counted {
					since = later(since, oldest[key])
				}
			}
		}
	}
	return since
}
