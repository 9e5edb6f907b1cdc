package ledger

import (
	"fmt"
	"maps"
	"slices"
)

// NotCaughtUp returns what is still wrong at the end of a rest. Every shard must have
// ended a run that fell due in it, which is also P8's promise to other jobs, and
// every job must be spread evenly. A harness polls this to know when to stop.
func NotCaughtUp(h History, rest Rest) []Violation {
	events := h.Events[:rest.Events]
	at := rest.From
	if len(events) > 0 {
		at = events[len(events)-1].At
	}
	first := len(events)
	for first > 0 && !events[first-1].At.Before(rest.From.Add(-noticeDelay)) {
		first--
	}
	attempts := Attempts(events[first:])

	var violations []Violation
	for _, spec := range h.Jobs {
		shards, latest := spec.WithDefaults().Shards, map[int]*Attempt{}
		for _, a := range attempts {
			if a.Job == spec.Name && a.ScheduledAt.After(rest.From) && (a.Outcome == Succeeded || a.Outcome == Failed) {
				shards, latest[a.Shard] = a.Shards, a
			}
		}
		load, running := map[string]int{}, 0
		for _, process := range rest.Processes {
			load[process] = 0
		}
		for index := range shards {
			if a := latest[index]; a != nil && a.Shards == shards && slices.Contains(rest.Processes, a.Process) {
				load[a.Process]++
				running++
			} else {
				violations = append(violations, Violation{Recovers, spec.Name, index, "", at, "has not caught up since " + stamp(rest.From)})
			}
		}
		if counts := slices.Collect(maps.Values(load)); running == shards && slices.Max(counts)-slices.Min(counts) > 1 {
			violations = append(violations, Violation{Undisturbed, spec.Name, 0, "", at, fmt.Sprint("the job is spread unevenly: ", load)})
		}
	}
	return violations
}

// Unfinished returns the requests from before a rest that are not finished by its end,
// and the broadcasts and recurring tasks that have not run in it. Unlike NotCaughtUp, it reads the whole history.
func Unfinished(h History, rest Rest) (violations []Violation) {
	byJob := byJob(h.Events[:rest.Events])
	for _, spec := range h.Jobs {
		violations = append(violations, missingTriggers(h, rest, spec, byJob[spec.Name])...)
		violations = append(violations, missingReplays(h, rest, spec, byJob[spec.Name])...)
		if len(spec.After) > 0 {
			violations = append(violations, missingRounds(rest, spec, byJob)...)
		}
	}
	for _, spec := range h.Broadcasts {
		violations = append(violations, missingBroadcasts(rest, spec, byJob[spec.Name])...)
	}
	for _, queue := range h.Recurring {
		violations = append(violations, missingRecurrences(h, rest, queue, byJob[queue.Name])...)
	}
	return violations
}
