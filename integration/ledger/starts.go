package ledger

import (
	"slices"

	"github.com/rota/rota/job"
)

// recoveries is how often a run or a task may start again after killing its process.
const recoveries = 3

// checkCancellations is P5's promise that a rebalance cancels nothing: each
// cancellation has some other reason.
func (c *checker) checkCancellations(s *shard) {
	for _, a := range s.started {
		explained := false
		switch a.Cause {
		case "":
			continue
		case Timeout:
			explained = s.spec.Timeout > 0
		case Shutdown:
			stopped := c.processHistory(a.Process).stopped
			explained = !stopped.IsZero() && a.End.Sub(stopped) >= c.DrainTimeout
		case LeaseLost:
			explained = slices.ContainsFunc(c.disruptions, func(m disruption) bool {
				return m.lapse && m.process == a.Process && m.overlaps(a.Start, a.End)
			})
		}
		if !explained {
			c.fail(Undisturbed, a, "was cancelled for no reason, with cause %q", a.Cause)
		} else if a.Cause != Timeout {
			c.report.Cancelled++
		}
	}
}

// checkEarly is P7. The clock may step back between the node's reading and the handler's.
func (c *checker) checkEarly(s *shard) {
	for _, a := range s.started {
		if a.Lateness() < 0 && !slices.ContainsFunc(c.processHistory(a.Process).steps, func(e Event) bool {
			return e.Step <= a.Lateness() && span{e.At, e.At.Add(noticeDelay)}.holds(a.Start)
		}) {
			c.fail(NeverEarly, a, "started %v early", -a.Lateness())
		}
	}
}

// checkParking is P8: after three recoveries, a run that kills its process starts
// again only for an operator, or under a build that has not tried to recover it.
func (c *checker) checkParking(s *shard) {
	for _, run := range s.runs {
		var fatal []*Attempt
		for _, a := range run {
			if len(fatal) > 0 && slices.ContainsFunc(c.Actions, func(action Action) bool {
				return action.Kind == ResumeParked && action.Target == a.Job && action.Shard == a.Shard &&
					span{fatal[len(fatal)-1].Start, a.Start}.holds(action.From)
			}) {
				fatal = nil
			}
			if len(fatal) > recoveries && slices.ContainsFunc(fatal[1:], func(b *Attempt) bool { return b.Build == a.Build }) {
				c.fail(Contained, a, "started again after killing %d processes", len(fatal))
			}
			fatal = c.countCrash(fatal, a)
		}
	}
}

// checkPauses allows a paused shard only the one run that it had recorded, and triggers.
func (c *checker) checkPauses(s *shard) {
	for _, action := range c.Actions {
		if action.Kind != Pause || action.Target != s.spec.Name {
			continue
		}
		started := 0
		for _, run := range s.runs {
			if a := run[0]; action.span().holds(a.Start) && a.Run.Cause != job.Triggered && !c.frozenBeforeStart(a) {
				if started++; started == 2 {
					c.fail(Pauses, a, "is the second run to start in a pause")
				}
			}
		}
	}
}
