package ledger

import (
	"slices"
	"time"
)

// checkTaskRepeats is P3 and P8 for one version of a task.
func (c *checker) checkTaskRepeats(t *task, v *version) {
	allowance := c.allowance()
	var fatal []*Attempt
	var before *Attempt
	for _, a := range byToken(v.attempts) {
		switch {
		case before == nil:
			c.checkFirst(a, v.put.From)
		case a.Attempt == 1 && a.Recovered && t.retried(before.Start, a.Start):
			fatal = nil
		default:
			c.checkRepeat(&shard{spec: t.spec}, before, a, allowance)
		}
		if len(fatal) > recoveries {
			c.fail(Contained, a, "started again after killing %d processes", len(fatal))
		}
		before, fatal = a, c.countCrash(fatal, a)
	}
}

func (t *task) retried(from, to time.Time) bool {
	return slices.ContainsFunc(t.calls, func(call Call) bool {
		return call.Kind == Retry && call.mayHaveLanded() && span{call.From, call.To}.overlaps(from, to)
	})
}

// checkFailures keeps the operator's retries from hiding a task that was given up too soon.
func (c *checker) checkFailures(t *task) {
	allowance := c.allowance()
	for _, call := range t.calls {
		if call.Kind != Retry || call.Answer != Done {
			continue
		}
		for crashes := range recoveries + 1 {
			if !allowance.spend("", t.calls[0].From, call.To) {
				c.failCall(NeverLost, call, "had failed after only %d crashes", crashes)
				break
			}
		}
	}
}
