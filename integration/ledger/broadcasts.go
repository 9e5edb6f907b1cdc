package ledger

import (
	"slices"
	"time"

	"github.com/rota/rota/job"
)

// checkBroadcast treats each process as a shard that no fault may disturb: its windows
// have no gap or overlap, and it makes one run at a time and none twice.
func (c *checker) checkBroadcast(spec job.Spec, attempts []*Attempt) {
	c.report.Broadcasts += len(attempts)
	// A node whose clock is far behind its peers' goes by theirs.
	const distrusted = 5 * time.Second
	c.checkEarly(&shard{spec: spec, started: slices.DeleteFunc(slices.Clone(attempts), func(a *Attempt) bool { return a.Lateness() < -distrusted })})
	latest := map[string]*Attempt{}
	for _, a := range attempts {
		switch before := latest[a.Process]; {
		case before == nil:
		case before.End.IsZero() || before.End.After(a.Start):
			c.fail(OneOwner, a, "started while %s was going", before.ID)
		case before.ID == a.ID:
			c.fail(BoundedRepeats, a, "was repeated, although it is a broadcast")
		case !a.Since.Equal(before.ScheduledAt):
			c.fail(NoGaps, a, "has a window from %s, and the one before ended at %s", stamp(a.Since), stamp(before.ScheduledAt))
		}
		latest[a.Process] = a
	}
}

// missingBroadcasts returns the processes that have made no run that fell due in a rest.
func missingBroadcasts(rest Rest, spec job.Spec, attempts []*Attempt) (violations []Violation) {
	for _, process := range rest.Processes {
		if !slices.ContainsFunc(attempts, func(a *Attempt) bool { return a.Process == process && a.ScheduledAt.After(rest.From) }) {
			violations = append(violations, Violation{Recovers, spec.Name, 0, "", rest.From, "has not run on " + process})
		}
	}
	return violations
}
