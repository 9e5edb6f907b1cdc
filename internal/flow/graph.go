package flow

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/job"
	"github.com/rota/rota/job/schedule"
)

// MaxDepth is the longest chain of follow-ups.
const MaxDepth = 100

// Vertex is a job or a queue, as Check needs it.
type Vertex struct {
	job.Spec
	Queue bool `json:"queue"`
}

// Check returns an error if a follow-up could never run. It skips the jobs that lookup does not
// know, because they may be declared later, and returns their names.
func Check(name string, now time.Time, lookup func(name string) (Vertex, bool)) (unknown []string, _ error) {
	w := walk{lookup: lookup, done: map[string]bool{}}
	if err := w.visit(name, nil); err != nil {
		return w.unknown, err
	}
	_, _, err := Zone(name, lookup)
	return w.unknown, cmp.Or(checkCommonTime(w.roots, now), err)
}

type walk struct {
	lookup  func(string) (Vertex, bool)
	done    map[string]bool
	roots   []job.Spec
	unknown []string
}

func (w *walk) visit(name string, path []string) error {
	if i := slices.Index(path, name); i >= 0 {
		return fmt.Errorf("a cycle: %s", quoted(append(path[i:], name), " runs after "))
	}
	if w.done[name] {
		return nil
	}
	w.done[name] = true
	v, ok := w.lookup(name)
	switch upstream := len(path) > 0; {
	case len(path) > MaxDepth:
		return fmt.Errorf("the chain from %q to %q is longer than the limit of %d", name, path[0], MaxDepth)
	case !ok:
		w.unknown = append(w.unknown, name)
	case upstream && v.Queue:
		return fmt.Errorf("%q is a queue, which has no scheduled runs; a run can fan out to it instead", name)
	case upstream && v.Broadcast:
		return fmt.Errorf("%q is a broadcast, which has no fixed number of runs", name)
	case upstream && len(v.After) == 0:
		w.roots = append(w.roots, v.Spec)
	}
	for _, next := range v.After {
		if err := w.visit(next, append(path, name)); err != nil {
			return err
		}
	}
	return nil
}

// checkCommonTime requires a time that is on the schedules of all these jobs. It ignores their
// Start, End and Exclude, so that a service still starts after one of the jobs has ended.
func checkCommonTime(roots []job.Spec, from time.Time) error {
	var all []*schedule.Schedule
	var described []string
	for _, root := range roots {
		times, err := job.Spec{Schedule: root.Schedule, TimeZone: root.TimeZone}.FireTimes()
		if err != nil {
			return fmt.Errorf("%q: %w", root.Name, err)
		}
		switch kind := times.Kind(); {
		case kind == schedule.Delay && (len(roots) > 1 || root.Shards > 1):
			return fmt.Errorf("each shard of %q (%s) runs at its own times, so the upstream shards never run for the same time", root.Name, root.Schedule)
		case kind == schedule.At:
			from = time.Time{}
		}
		all, described = append(all, times), append(described, fmt.Sprintf("%q (%s, %s)", root.Name, root.Schedule, times.Location()))
	}
	if len(all) < 2 {
		return nil
	}
	first := firstCommonTime(all, from)
	if first.IsZero() {
		return fmt.Errorf("%s never have the same scheduled time", strings.Join(described, " and "))
	}
	// The receipts of a whole window must fit the retention limits.
	second := firstCommonTime(all, first.Add(1))
	for i, times := range all {
		fires := times.Count(first, second)
		if fires > minFires && (fires > MaxFires || fires*roots[i].Shards*ReceiptOverhead*2 > MaxBytes || second.Sub(first) > MaxAge) {
			return fmt.Errorf("%s meet too rarely: %d scheduled times of %q lie between two common ones, which is more than the retention limit keeps",
				strings.Join(described, " and "), fires, roots[i].Name)
		}
	}
	return nil
}

// firstCommonTime returns the first time that is on all schedules, or zero. Each schedule in turn
// skips ahead to the latest time that the others have reached.
func firstCommonTime(all []*schedule.Schedule, from time.Time) time.Time {
	const maxLeaps = 200_000
	if from.IsZero() {
		from = time.Unix(0, 0)
	}
	for leap, agreed := 0, 0; leap < maxLeaps && !from.IsZero(); leap++ {
		next := all[leap%len(all)].Next(from.Add(-1))
		if !next.Equal(from) {
			from, agreed = next, 0
		}
		if agreed++; agreed == len(all) && !from.IsZero() {
			return from
		}
	}
	return time.Time{}
}

func quoted(names []string, separator string) string {
	all := make([]string, len(names))
	for i, name := range names {
		all[i] = fmt.Sprintf("%q", name)
	}
	return strings.Join(all, separator)
}
