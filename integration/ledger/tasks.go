package ledger

import (
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/job"
)

// task is the history of one task ID.
type task struct {
	spec job.Spec
	// calls are in the order in which they were made.
	calls []Call
	// versions has one entry for each put that may have landed, in the same order.
	versions []*version
}

// version is what one put stored, and the attempts at it in the order of their starts.
type version struct {
	put      Call
	attempts []*Attempt
}

func (v *version) succeededBy(t time.Time) bool {
	return slices.ContainsFunc(v.attempts, func(a *Attempt) bool { return a.succeededBy(t) })
}

// fanOuts returns one put for each sub-task, however often its run has submitted it.
// It is the follow-up that shows a sub-task to be lost.
func (c *checker) fanOuts(queue string, byJob map[string][]*Attempt) (puts []Call) {
	seen := map[string]bool{}
	for _, spec := range c.Jobs {
		for _, a := range byJob[spec.Name] {
			for _, task := range a.SubTasks {
				if a.Queue == queue && !seen[task.ID] {
					seen[task.ID], puts = true, append(puts, Call{Put, queue, task, TimedOut, a.Start, a.Start})
				}
			}
		}
	}
	c.report.SubTasks += len(puts)
	return puts
}

func (c *checker) checkQueue(queue job.Queue, fanOuts []Call, attempts []*Attempt) {
	spec, tasks := queue.Spec(), map[string]*task{}
	for i, call := range slices.Concat(fanOuts, c.Calls) {
		if call.Queue != queue.Name {
			continue
		}
		if i >= len(fanOuts) {
			c.report.Tasks.count(call, tasks[call.Task.ID] == nil)
		}
		if tasks[call.Task.ID] == nil {
			tasks[call.Task.ID] = &task{spec: spec}
		}
		t := tasks[call.Task.ID]
		if t.calls = append(t.calls, call); call.Kind == Put && call.mayHaveLanded() {
			t.versions = append(t.versions, &version{put: call})
		}
	}
	for _, a := range attempts {
		if v := tasks[a.TaskID].versionOf(a); v != nil {
			v.attempts = append(v.attempts, a)
		} else {
			c.fail(AsSubmitted, a, "ran with parameter %q, which no put had stored for that time", a.Param)
		}
	}
	all := &shard{spec: spec, started: attempts}
	c.checkEarly(all)
	c.checkCancellations(all)
	for _, t := range tasks {
		c.checkWithdrawn(t)
		c.checkNotLost(t)
		c.checkFailures(t)
		for _, v := range t.versions {
			c.checkTaskRepeats(t, v)
		}
	}
}

func (t *task) versionOf(a *Attempt) *version {
	if t == nil {
		return nil
	}
	for _, v := range t.versions {
		if v.put.Task.At.Equal(a.ScheduledAt) && v.put.Task.Param == a.Param && !a.Start.Before(v.put.From) {
			return v
		}
	}
	return nil
}

// checkWithdrawn requires that what a successful cancel or edit took
// away never starts. An earlier version may have finished, so that a put made the task anew.
func (c *checker) checkWithdrawn(t *task) {
	stored := 0
	for _, call := range t.calls {
		if call.Answer == Done && call.Kind != Retry {
			for i, v := range t.versions[:stored] {
				switch {
				case len(v.attempts) == 0:
				case call.Kind == Cancel && (i == stored-1 || !v.succeededBy(call.To)):
					c.fail(CancelHolds, v.attempts[0], "started, although a cancel succeeded at %s", stamp(call.To))
				case !v.succeededBy(call.To):
					c.fail(AsSubmitted, v.attempts[0], "started, although an edit replaced it at %s", stamp(call.To))
				}
			}
		}
		if call.Kind == Put && call.mayHaveLanded() {
			stored++
		}
	}
}

// checkNotLost is the promise that no task is lost, which only a rest after its last call can show.
func (c *checker) checkNotLost(t *task) {
	if len(c.Rests) == 0 || c.Rests[len(c.Rests)-1].From.Before(t.calls[len(t.calls)-1].To) {
		return
	}
	var missing *version
	next := t.versions
	for _, call := range t.calls {
		switch {
		case !call.mayHaveLanded():
		case call.Kind == Cancel:
			missing = nil
		case call.Kind == Put:
			v := next[0]
			if next = next[1:]; len(v.attempts) > 0 {
				missing = nil
			} else if call.Answer == Done {
				missing = v
			}
		}
	}
	if missing != nil {
		c.failCall(NeverLost, missing.put, "was acknowledged, and neither ran nor was cancelled")
	}
	for _, v := range t.versions {
		if len(v.attempts) > 0 && !v.succeededBy(time.Time{}) {
			c.fail(NeverLost, v.attempts[0], "started, and never succeeded")
		}
	}
}

func (c *checker) failCall(promise Promise, call Call, format string, args ...any) {
	c.report.Violations = append(c.report.Violations, Violation{
		Promise: promise, Job: call.Queue, Task: call.Task.ID, At: call.From, Detail: fmt.Sprintf(format, args...),
	})
}
