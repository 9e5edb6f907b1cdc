package flow

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/job"
	"github.com/rota/rota/job/schedule"
)

// MaxDepth is the longest chain of follow-ups.
const MaxDepth = 100

// Check returns an error if a follow-up could never run. It skips the jobs that lookup does not
// know, because they may be declared later, and returns their names.
func Check(name string, now time.Time, lookup func(name string) (jobstate.Spec, bool)) (unknown []string, _ error) {
	var roots []job.Spec
	done := map[string]bool{}
	var visit func(name string, path []string) error
	visit = func(name string, path []string) error {
		if i := slices.Index(path, name); i >= 0 {
			var cycle strings.Builder
			for _, follower := range path[i:] {
				fmt.Fprintf(&cycle, "%q runs after ", follower)
			}
			return fmt.Errorf("a cycle: %s%q", &cycle, name)
		}
		if done[name] {
			return nil
		}
		done[name] = true
		v, ok := lookup(name)
		switch upstream := len(path) > 0; {
		case len(path) > MaxDepth:
			return fmt.Errorf("the chain from %q to %q is longer than the limit of %d", name, path[0], MaxDepth)
		case !ok:
			unknown = append(unknown, name)
		case upstream && v.Queue:
			return fmt.Errorf("%q is a queue, which has no scheduled runs; a run can fan out to it instead", name)
		case upstream && v.Broadcast:
			return fmt.Errorf("%q is a broadcast, which has no fixed number of runs", name)
		case upstream && len(v.After) == 0:
			roots = append(roots, v.Spec)
		}
		for _, next := range v.After {
			if err := visit(next, append(path, name)); err != nil {
				return err
			}
		}
		return nil
	}
	if err := visit(name, nil); err != nil {
		return unknown, err
	}
	_, _, err := Zone(name, lookup)
	return unknown, cmp.Or(checkCommonTime(roots, now), err)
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

// Zone returns the time zone of a job. A follow-up that names none has that of its
// upstreams, and it is an error if theirs differ. known is false if lookup knows no
// job that could tell.
func Zone(name string, lookup func(name string) (jobstate.Spec, bool)) (zone string, known bool, _ error) {
	found := findZone(name, lookup, map[string]*foundZone{})
	return found.zone, found.known, found.err
}

type foundZone struct {
	zone  string
	known bool
	err   error
}

func findZone(name string, lookup func(string) (jobstate.Spec, bool), seen map[string]*foundZone) *foundZone {
	if seen[name] != nil {
		return seen[name] // In a cycle, it is not known yet.
	}
	found := &foundZone{}
	seen[name] = found
	v, ok := lookup(name)
	if !ok || v.TimeZone != "" || len(v.After) == 0 {
		found.zone, found.known = v.TimeZone, ok
		return found
	}
	var first string
	for _, upstream := range v.After {
		switch other := findZone(upstream, lookup, seen); {
		case other.err != nil:
			*found = *other
			return found
		case !other.known:
		case !found.known:
			*found, first = *other, upstream
		case zoneName(other.zone) != zoneName(found.zone):
			*found = foundZone{err: fmt.Errorf("%q needs a TimeZone, because %q is in %s and %q is in %s",
				name, first, zoneName(found.zone), upstream, zoneName(other.zone))}
			return found
		}
	}
	return found
}

// zoneName gives one name to the spellings of a zone.
func zoneName(zone string) string {
	location, err := schedule.LoadZone(zone)
	if err != nil {
		return zone
	}
	return location.String()
}
