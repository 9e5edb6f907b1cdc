package failover

import (
	"slices"
	"time"

	"github.com/rota/rota/bench/internal/measure"
	"github.com/rota/rota/bench/internal/replica"
)

// history holds every run that was due, by shard and then by fire.
type history [][]run

// run is what the handlers wrote of one run.
type run struct {
	// starts are oldest first.
	starts          []replica.Entry
	done, cancelled int
}

// newHistory takes entries that are oldest first.
func newHistory(window replica.Window, entries []replica.Entry) history {
	h := make(history, window.Shards)
	for shard := range h {
		h[shard] = make([]run, window.Fires)
	}
	for _, entry := range entries {
		n := window.Run(entry.Shard, entry.Due)
		if n < 0 || n >= window.Runs() {
			continue
		}
		switch r := &h[entry.Shard][n/window.Shards]; entry.Step {
		case replica.Started:
			r.starts = append(r.starts, entry)
		case replica.Done:
			r.done++
		case replica.Cancelled:
			r.cancelled++
		}
	}
	return h
}

type count struct {
	due, lost, cancelled int
	// interrupted counts starts with no end, and repeated those after a run's first.
	interrupted, repeated int
	// needless counts the repeats of runs that were already done.
	needless int
	// lateness is that of each run's first start.
	lateness measure.Samples
}

func (h history) count() count {
	var c count
	var late []time.Duration
	for _, r := range slices.Concat(h...) {
		c.due++
		if r.done == 0 {
			c.lost++
		}
		if len(r.starts) == 0 {
			continue
		}
		c.cancelled += r.cancelled
		c.interrupted += len(r.starts) - r.done - r.cancelled
		c.repeated += len(r.starts) - 1
		c.needless += max(0, r.done-1)
		late = append(late, r.starts[0].At.Sub(r.starts[0].Due))
	}
	c.lateness = measure.Sorted(late)
	return c
}

// split parts the shards that a process ran from those that it did not.
func (h history) split(pid int) (its, others history) {
	for _, runs := range h {
		if slices.ContainsFunc(runs, func(r run) bool { return len(r.starts) > 0 && r.starts[0].PID == pid }) {
			its = append(its, runs)
		} else {
			others = append(others, runs)
		}
	}
	return its, others
}

// resumed returns the time by which every shard had started a run outside a
// process, or false if some never did.
func (h history) resumed(pid int) (last time.Time, ok bool) {
	for _, runs := range h {
		var starts []replica.Entry
		for _, r := range runs {
			starts = append(starts, r.starts...)
		}
		i := slices.IndexFunc(starts, func(e replica.Entry) bool { return e.PID != pid })
		if i < 0 {
			return time.Time{}, false
		}
		if starts[i].At.After(last) {
			last = starts[i].At
		}
	}
	return last, len(h) > 0
}
