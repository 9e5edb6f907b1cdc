package explain

import (
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/history"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/scheduler"
)

func (s *Snapshot) isFollowUp() bool { return len(s.Job.Parsed.Spec.After) > 0 }

func (s *Snapshot) upstreamWindows() []flow.Window {
	return s.Flow.Windows(s.Upstreams, &s.Job.Parsed.Timeline)
}

// AwaitedWindow returns the upstream runs whose sub-tasks a follow-up's answer depends on, if
// there are any. The caller then fills in s.SubTasks.
func AwaitedWindow(s *Snapshot) (flow.Window, bool) {
	x := s.explainer()
	upstream, ok := x.upstreamWindow()
	return upstream, ok && x.waitsForUpstreams() && len(upstream.Failed()) == 0
}

// upstreamWindow returns the upstream runs for the window that contains the time, once every upstream shard has run.
func (x explainer) upstreamWindow() (flow.Window, bool) {
	for _, upstream := range x.upstreamWindows() {
		if upstream.Holds(x.at) {
			return upstream, true
		}
	}
	return flow.Window{}, false
}

// waitsForUpstreams reports whether the leader has not yet released the follow-up's run.
func (x explainer) waitsForUpstreams() bool {
	return x.isFollowUp() && !x.at.IsZero() && !x.Flow.IsDecided(x.at) &&
		!slices.ContainsFunc(x.Runs, func(r history.Run) bool { return r.ScheduledAt.Equal(x.at) }) &&
		!slices.ContainsFunc(x.Job.Requests, func(q *scheduler.Request) bool { return slices.ContainsFunc(q.Fires, x.at.Equal) })
}

func (x explainer) upstreams() (all []Upstream) {
	waiting := x.waitsForUpstreams()
	for _, u := range x.Upstreams {
		up := Upstream{Job: u.Name, Verdict: Succeeded}
		if run := u.Fire(x.at); x.at.IsZero() || waiting && !run.Succeeded() {
			up.Verdict = Pending
			if run != nil {
				up.Failed, up.Missing = run.FailedAndMissing()
			}
			if len(up.Failed) > 0 {
				up.Verdict = Failed
			}
		}
		all = append(all, up)
	}
	return all
}

// followUpNotes points at other times that are held up.
func (x explainer) followUpNotes() (notes []Finding) {
	note := func(at time.Time, text string) {
		notes = append(notes, Finding{Verdict: Blocked, Text: "The run for " + x.Job.Time(at) + " " + text + ".",
			Advice: "For the details:", Command: x.command("why", x.Job.Name, "--at", x.Job.Time(at))})
	}
	for _, upstream := range slices.Backward(x.upstreamWindows()) {
		if !upstream.Holds(x.at) && !upstream.Succeeded() {
			note(upstream.At, "still waits for an upstream shard that failed")
			break
		}
	}
	if blocked := x.Flow.OldestBlocked; x.Flow.Blocked > 0 && blocked.Reason != "" && blocked.Reason != flow.FailedUpstream && !blocked.Holds(x.at) {
		note(blocked.At, blocked.Why())
	}
	return notes
}

// waitingFindings says what a run that has not been released waits for.
func (x explainer) waitingFindings(upstreams []Upstream) (findings []Finding) {
	if upstream, ok := x.upstreamWindow(); ok {
		for _, run := range upstream.Failed() {
			failed, _ := run.FailedAndMissing()
			findings = append(findings, x.failedUpstream(run.Job, failed, run.At))
		}
		if len(findings) == 0 {
			return []Finding{x.subTasksFinding()}
		}
		return findings
	}
	for _, up := range upstreams {
		if len(up.Failed) > 0 {
			findings = append(findings, x.failedUpstream(up.Job, up.Failed, x.at))
		}
		if len(up.Missing) > 0 || up.Verdict == Pending {
			findings = append(findings, x.pendingUpstream(up))
		}
	}
	if len(findings) == 0 {
		return []Finding{{Verdict: Pending, Text: "A later run's window will cover this time, because it is in a pause or an earlier upstream run is missing."}}
	}
	return findings
}

func (s *Snapshot) failedUpstream(name string, shards []int, at time.Time) Finding {
	return Finding{Verdict: Blocked, Text: fmt.Sprintf("The run waits for %s of %q, which failed for %s.", names.Shards(shards), name, s.Job.Time(at)),
		Advice: "It starts once a rerun succeeds:", Command: s.command("rerun", name, "--shard", names.Ranges(shards), "--at", s.Job.Time(at))}
}

func (x explainer) pendingUpstream(up Upstream) Finding {
	at := x.Job.Time(x.at)
	f := Finding{Verdict: Pending, Advice: "To see why that has not finished:", Command: x.command("why", up.Job, "--at", at)}
	switch {
	case len(up.Missing) > 0:
		f.Text = fmt.Sprintf("The run waits for %s of %q.", names.Shards(up.Missing), up.Job)
	case jobstate.OffSchedule(x.at):
		f.Text = fmt.Sprintf("The run waits for %q, which has not run for this trigger.", up.Job)
		f.Advice, f.Command = "If the trigger does not reach that job, run it for the same time:", x.command("rerun", up.Job, "--all", "--at", at)
	default:
		f.Text = fmt.Sprintf("The run waits for %q, where no shard has finished its run for this time.", up.Job)
	}
	return f
}

func (s *Snapshot) subTasksFinding() Finding {
	tasks := &s.SubTasks
	waits := fmt.Sprintf("The run waits for sub-tasks on %q", tasks.Queue)
	switch tasks.Progress {
	case flow.Finished:
		return Finding{Verdict: Pending, Text: "The upstream runs have succeeded. The leader will release this run, unless the job is paused, being resized or far behind."}
	case flow.Deleted:
		return Finding{Verdict: Blocked, Text: fmt.Sprintf("The sub-tasks' queue %q has been deleted, so they may not have run.", tasks.Queue)}
	case flow.Paused:
		return Finding{Verdict: Blocked, Text: waits + ", which is paused.", Advice: "Resume the queue:", Command: s.command("resume", tasks.Queue)}
	case flow.Failed:
		return Finding{Verdict: Blocked, Text: fmt.Sprintf("%s, and %q has failed: %s", waits, tasks.Failed.ID, tasks.Failed.Error),
			Advice:  "Retry each failed task. Deleting one also releases the follow-up, but makes job.Results fail:",
			Command: s.command("tasks", tasks.Queue, "--prefix", tasks.Prefix, "--state", "failed")}
	}
	return Finding{Verdict: Pending, Text: waits + ".", Advice: "To list them:", Command: s.command("tasks", tasks.Queue, "--prefix", tasks.Prefix)}
}
