package ledger

import (
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/job"
)

// Trigger is one call of Client.Trigger.
type Trigger struct {
	Job string
	// Param is one that no other trigger has. Shards is empty for all of them.
	Param  string
	Shards []int
	// Acknowledged means that the call returned no error. Any other may have taken effect.
	Acknowledged bool
	From         time.Time
}

// checkTriggers requires that each triggered run was asked for, and at one time only.
// Repeats at that time are left to P3.
func (c *checker) checkTriggers(spec job.Spec, attempts []*Attempt) {
	asked := map[string]Trigger{}
	for _, t := range c.Triggers {
		if t.Job == spec.Name {
			asked[t.Param] = t
		}
	}
	for param, runs := range triggered(attempts) {
		c.report.Triggers++
		t, known := asked[param]
		for _, a := range runs {
			switch {
			case !known || len(t.Shards) > 0 && !slices.Contains(t.Shards, a.Shard):
				c.fail(TriggeredOnce, a, "ran with parameter %q, which nobody had asked of that shard", param)
			case !a.ScheduledAt.Equal(runs.at()):
				c.fail(TriggeredOnce, a, "is a second run for the trigger that ran as %s", runs[0].ID)
			}
		}
	}
}

// triggered returns a job's triggered attempts by their parameter.
func triggered(attempts []*Attempt) map[string]fire {
	byParam := map[string]fire{}
	for _, a := range attempts {
		if a.Run.Cause == job.Triggered {
			byParam[a.Param] = append(byParam[a.Param], a)
		}
	}
	return byParam
}

// missingTriggers returns those from before a rest that some shard has not finished.
// A crash may cost an at-most-once job one without trace.
func missingTriggers(h History, rest Rest, spec job.Spec, attempts []*Attempt) (violations []Violation) {
	byParam := triggered(attempts)
	for _, t := range h.Triggers {
		runs := byParam[t.Param]
		if t.Job != spec.Name || spec.AtMostOnce || t.From.After(rest.From) || !t.Acknowledged && runs == nil {
			continue
		}
		shards := slices.Clone(t.Shards)
		for shard := 0; len(t.Shards) == 0 && (shard == 0 || runs != nil && shard < runs[0].Shards); shard++ {
			shards = append(shards, shard)
		}
		for _, shard := range shards {
			if !slices.ContainsFunc(runs, func(a *Attempt) bool { return a.Shard == shard && a.closed(spec.Retries) }) {
				violations = append(violations, Violation{TriggeredOnce, t.Job, shard, "", t.From, fmt.Sprintf("has not run for trigger %q", t.Param)})
			}
		}
	}
	return violations
}
