package ledger

import (
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/job"
)

// rounds returns the fires that a follow-up has followed, oldest first.
func rounds(attempts []*Attempt) []fire {
	return fires(slices.DeleteFunc(slices.Clone(attempts), func(a *Attempt) bool { return a.Run.Cause == job.Triggered }))
}

// holds reports whether an upstream's fire belongs to the round. A trigger belongs only to its own.
func (f fire) holds(upstream fire) bool {
	if f[0].offSchedule() || upstream[0].offSchedule() {
		return upstream.at().Equal(f.at())
	}
	return upstream.at().After(f[0].Since) && !upstream.at().After(f.at())
}

// checkFollowUp compares each round with the upstream runs in its window.
func (c *checker) checkFollowUp(spec job.Spec, byJob map[string][]*Attempt) {
	upstreams := map[string][]fire{}
	for _, name := range spec.After {
		upstreams[name] = fires(byJob[name])
	}
	var covered time.Time
	for _, round := range rounds(byJob[spec.Name]) {
		c.report.Rounds++
		first := round[0]
		if !first.offSchedule() {
			if first.Since.Before(covered) {
				c.fail(NoGaps, first, "reaches back to %s, but time was covered up to %s", stamp(first.Since), stamp(covered))
			}
			covered = round.at()
		}
		var results []string
		for _, name := range spec.After {
			all := upstreams[name]
			from, _ := search(all, first.Since)
			end, ran := search(all, round.at())
			if (!ran || !all[end].everyShard(func(*Attempt) bool { return true })) && !passed(all[end:], first) {
				c.fail(FollowsAll, first, "started, although not every shard of %s ran for that time", name)
				continue
			}
			for _, f := range all[from:min(end+1, len(all))] {
				if round.holds(f) {
					results = append(results, c.checkAwaited(first, f)...)
				}
			}
		}
		slices.Sort(results)
		for _, a := range round {
			if a.Read && !slices.Equal(slices.Sorted(slices.Values(a.Results)), results) {
				c.fail(WholeResults, a, "read %q, and its window holds %q", a.Results, results)
			}
		}
	}
}

// passed reports whether, when a follow-up started, every upstream shard had succeeded for a
// window that holds its time. That ends a round if shards fold their fires differently.
func passed(upstream []fire, followUp *Attempt) bool {
	var holding fire
	for _, a := range slices.Concat(upstream...) {
		if a.Since.Before(followUp.ScheduledAt) {
			holding = append(holding, a)
		}
	}
	return !followUp.offSchedule() && len(holding) > 0 && holding.everyShard(func(a *Attempt) bool { return a.succeededBy(followUp.Start) })
}

// checkAwaited requires that an upstream fire's runs and their sub-tasks had succeeded
// before a follow-up started. It returns their results.
func (c *checker) checkAwaited(followUp *Attempt, upstream fire) (results []string) {
	awaited := map[string][]*Attempt{}
	for _, a := range upstream {
		awaited[a.ID] = append(awaited[a.ID], a)
		for _, task := range a.SubTasks {
			awaited[task.ID] = c.byTask[task.ID]
		}
	}
	for id, attempts := range awaited {
		if !slices.ContainsFunc(attempts, func(a *Attempt) bool { return a.succeededBy(followUp.Start) }) {
			c.fail(FollowsAll, followUp, "started before %s had succeeded", id)
		}
		results = append(results, id)
	}
	return results
}

// missingRounds returns what a follow-up has not finished of the time before a rest.
func missingRounds(rest Rest, spec job.Spec, byJob map[string][]*Attempt) (violations []Violation) {
	report := func(at time.Time, format string, args ...any) {
		violations = append(violations, Violation{NoGaps, spec.Name, 0, "", at, fmt.Sprintf(format, args...)})
	}
	followed := rounds(byJob[spec.Name])
	scheduled := slices.DeleteFunc(slices.Clone(followed), func(f fire) bool { return f[0].offSchedule() })
	for i := 1; i < len(scheduled); i++ {
		if covered, next := scheduled[i-1].at(), scheduled[i][0].Since; covered.Before(rest.From) && next.After(covered) {
			report(next, "no round covers (%s, %s]", stamp(covered), stamp(next))
		}
	}

	// whole counts the upstreams of which every shard has succeeded, by time.
	whole := map[int64]int{}
	for _, name := range spec.After {
		for _, f := range fires(byJob[name]) {
			if f.at().After(rest.From) || !f.everyShard((*Attempt).succeeded) {
				continue
			}
			among := scheduled
			if whole[f.at().UnixMicro()]++; f[0].offSchedule() {
				among = followed
			}
			i, _ := search(among, f.at())
			if whole[f.at().UnixMicro()] == len(spec.After) && (i == len(among) || !among[i].holds(f) || !among[i].everyShard((*Attempt).succeeded)) {
				report(f.at(), "has not followed the fire at %s on every shard", stamp(f.at()))
			}
		}
	}
	return violations
}
