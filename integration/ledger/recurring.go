package ledger

import (
	"maps"
	"slices"
	"time"

	"github.com/rota/rota/job"
)

// checkRecurring checks a queue in which every task recurs. No ID may be put again
// once a cancel of it has been tried.
func (c *checker) checkRecurring(queue job.Queue, attempts []*Attempt) {
	spec := queue.Spec()
	all := &shard{spec: spec, started: attempts}
	c.checkEarly(all)
	c.checkCancellations(all)
	c.checkOpen(spec, attempts)
	for _, call := range c.Calls {
		// A retry reruns the task's open windows.
		if call.Queue == queue.Name && call.Kind == Retry && call.mayHaveLanded() {
			c.Replays = append(slices.Clip(c.Replays), Replay{Job: queue.Name, Cause: job.Rerun, From: call.From})
		}
	}
	c.checkReplays(spec, attempts)
	byTask := map[string][]*Attempt{}
	for _, a := range withoutReplays(attempts) {
		byTask[a.TaskID] = append(byTask[a.TaskID], a)
	}
	for id, attempts := range byTask {
		calls := c.callsAbout(queue.Name, id)
		c.checkRecurrence(spec, calls, attempts)
		if i := slices.IndexFunc(calls, func(call Call) bool { return call.Kind == Cancel && call.Answer == Done }); i >= 0 {
			c.checkCancelledRecurrence(calls[i].To, attempts)
		}
	}
}

func (h History) callsAbout(queue, id string) []Call {
	return slices.DeleteFunc(slices.Clone(h.Calls), func(call Call) bool { return call.Queue != queue || call.Task.ID != id })
}

// checkRecurrence is P2 and P3 for one task, through edits of its schedule.
func (c *checker) checkRecurrence(spec job.Spec, calls []Call, attempts []*Attempt) {
	allowance := c.allowance()
	var before *Attempt
	for _, a := range byToken(attempts) {
		switch {
		case len(calls) == 0:
			c.fail(AsSubmitted, a, "ran, although nobody had put it")
		case before != nil && a.ID == before.ID:
			c.checkRepeat(&shard{spec: spec}, before, a, allowance)
		case before != nil && !a.Since.Equal(before.ScheduledAt):
			c.fail(NoGaps, a, "has a window from %s, and the one before ended at %s", stamp(a.Since), stamp(before.ScheduledAt))
		default:
			c.report.Recurrences++
		}
		before = a
	}
}

// checkCancelledRecurrence allows a cancelled task only the run that a node had claimed.
func (c *checker) checkCancelledRecurrence(cancelled time.Time, attempts []*Attempt) {
	started, late := map[string]bool{}, 0
	for _, a := range attempts {
		if !started[a.ID] && a.Start.After(cancelled) && !c.frozenBeforeStart(a) {
			late++
			if late == 2 {
				c.fail(CancelHolds, a, "is the second run to start after a cancel succeeded at %s", stamp(cancelled))
			}
		}
		started[a.ID] = true
	}
}

// missingRecurrences returns the tasks that were put and never cancelled, and have made no
// run that fell due in a rest.
func missingRecurrences(h History, rest Rest, queue job.Queue, attempts []*Attempt) (violations []Violation) {
	missing := map[string]bool{}
	for _, call := range h.Calls {
		switch {
		case call.Queue != queue.Name || call.From.After(rest.From):
		case call.Kind == Put && call.Answer == Done:
			missing[call.Task.ID] = true
		case call.Kind == Cancel:
			delete(missing, call.Task.ID)
		}
	}
	for _, a := range attempts {
		if a.ScheduledAt.After(rest.From) && !a.End.IsZero() {
			delete(missing, a.TaskID)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(missing)) {
		violations = append(violations, Violation{NeverLost, queue.Name, 0, id, rest.From, "has stopped recurring"})
	}
	return violations
}
