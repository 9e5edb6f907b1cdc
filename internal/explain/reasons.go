package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/status"
)

// jobNotes lists what holds the whole job back.
func (s *Snapshot) jobNotes() (notes []Finding) {
	resizeBlocked := slices.ContainsFunc(s.Status.Reasons, func(r status.Reason) bool { return r.Kind == status.KindResizeBlocked })
	switch j := &s.Status; {
	case j.Invalid != "":
		notes = []Finding{{Verdict: Blocked, Text: "The job is invalid: " + j.Invalid + "."}}
	case j.Deleting:
		notes = []Finding{{Verdict: Blocked, Text: "The job is being deleted."}}
	case j.Paused:
		notes = []Finding{{Verdict: Blocked, Text: "The job is paused.",
			Advice: "Resume it. Add --catch-up to run what it has missed.", Command: s.command("resume", s.Job.Name)}}
	case j.Resizing && !resizeBlocked:
		notes = []Finding{{Verdict: Pending, Text: "The job is being resized. The resize waits for the runs in progress."}}
	}
	for _, reason := range s.Status.Reasons {
		if f, isNote := s.reasonFinding(reason); isNote {
			notes = append(notes, f)
		}
	}
	return notes
}

// reasonFinding adds advice to a reason. It reports false for a reason that a job's other findings and notes cover.
func (s *Snapshot) reasonFinding(r status.Reason) (f Finding, isNote bool) {
	name, parsed := s.Job.Name, s.Job.Parsed
	f = Finding{Shards: r.Shards, Verdict: Blocked, Text: strings.ToUpper(r.Text[:1]) + r.Text[1:] + "."}
	switch r.Kind {
	case status.KindProgressAhead:
		f.Text = fmt.Sprintf("On %s, %s.", names.Shards(r.Shards), r.Text)
		f.Advice = "Check this machine's clock. If it is right, a node with a wrong clock stored that time. To start again from the present:"
		f.Command = s.shardCommand("reset", r.Shards)
	case status.KindPaused:
		f.Text, f.Advice, f.Command = "Paused: "+names.Shards(r.Shards)+".", "To resume:", s.shardCommand("resume", r.Shards)
		return f, !parsed.Paused()
	case status.KindResizeBlocked:
		f.Advice, f.Command = "See which shards the resize waits for, and resume them or end their runs:", s.command("shards", name)
		if paused := parsed.PausedShards(parsed.Spec.Shards); len(paused) > 0 {
			f.Advice, f.Command = "Undo the change of shards, or resume the paused ones:", s.shardCommand("resume", paused)
		}
	case status.KindWriteRefused:
		f.Advice = "Make the spec or its override smaller, or make room in etcd. If you raise etcd's limit on a request, restart the nodes."
		f.Command = s.command("doctor", "")
	case status.KindFollowUpStopped:
		f.Advice = "Ask `rota why` about that time, or about the job or queue that it waits for."
	case status.KindFailedTasks:
		if t := s.FailedTask; t.ID != "" {
			f.Text += fmt.Sprintf(" The first is %q: %s", t.ID, t.Error)
		}
		f.Verdict, f.Advice, f.Command = Failed, "Retry or delete each of them:", s.command("tasks", name, "--state", "failed")
	case status.KindRetryingTasks:
		f.Verdict, f.Advice, f.Command = Pending, "Wait, or look at its error:", s.command("tasks", name, "get", s.Job.Queue.FirstRetrying)
	case status.KindStoppedTasks:
		f.Advice = "A task is stopped if it keeps killing its node, or if the nodes cannot read its schedule. Fix the cause, and then retry it:"
		f.Command = s.command("tasks", name, "retry", s.Job.Queue.Stopped[0])
	case status.KindStuckTasks:
		f.Advice, f.Command = "Each keeps a worker busy until it returns. Restart the node that runs it.", s.command("tasks", name, "--state", "running")
	case status.KindOverdueTask:
		f.Advice = "The queue needs a node with a free worker. If handlers hang, give the queue a Timeout; if they are only busy, raise MaxPerNode or add nodes."
		f.Command = s.command("nodes", "")
	case status.KindCorruptTasks:
		f.Advice, f.Command = "Replace or delete each of them:", s.command("tasks", name, "--state", "invalid")
	default:
		return f, false
	}
	return f, true
}

// queueFindings returns a finding for each reason of a queue's health.
func (s *Snapshot) queueFindings() (findings []Finding) {
	for _, r := range s.Status.Reasons {
		f, _ := s.reasonFinding(r)
		switch {
		case r.Kind == status.KindNoNode:
			cause := s.noNode("Its tasks cannot run")
			f.Text, f.Advice, f.Command = cause.text, cause.advice, s.command("nodes", "")
		case r.Kind == status.KindPaused && s.Status.Paused:
			f.Shards, f.Text, f.Advice, f.Command = nil, "The queue is paused.", "Its tasks wait until it is resumed:", s.command("resume", s.Job.Name)
		case r.Kind == status.KindCorruptShard:
			f.Advice, f.Command = "Reset the partition; it keeps its tasks.", s.shardCommand("reset", r.Shards)
		case r.Kind == status.KindOpenWindows:
			f = s.openWindowsFinding(s.Job.OpenRanges(status.WindowFilter{}), nil)
		}
		findings = append(findings, f)
	}
	if len(findings) == 0 {
		return []Finding{{Verdict: Succeeded, Text: "No task has failed, is stuck or is overdue."}}
	}
	return sortFindings(findings)
}

// openWindowsFinding sums up the open windows of some shards, or of all.
func (s *Snapshot) openWindowsFinding(open []status.OpenRange, shards []int) Finding {
	sum := status.Summarize(open)
	f := Finding{
		Verdict: Failed, Text: fmt.Sprintf("%d windows have failed and are still open", sum.Count),
		Advice:  "`rota windows` lists them, and `rota dismiss` closes those that need no run. To rerun them, oldest first:",
		Command: s.shardCommand("rerun", shards, "--failed"),
	}
	if sum.Count == 1 {
		f.Text = "1 window has failed and is still open"
	}
	if sum.Last.IsZero() {
		f.Text += ": " + open[0].Error
		f.Advice, f.Command = "Backfill that time if it needs a run, and then dismiss the failure:", s.shardCommand("dismiss", shards)
		return f
	}
	f.Text += ". The oldest is the run for " + s.Job.Time(sum.First) + "."
	if sum.Error != "" {
		f.Text += " The newest error: " + sum.Error
	}
	return f
}
