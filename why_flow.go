package rota

import (
	"context"
	"fmt"
	"slices"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/leader"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/scheduler"
)

// Upstream is how far one upstream job has come with a follow-up's fire.
type Upstream struct {
	Job string `json:"job"`
	// Verdict is succeeded, failed or pending.
	Verdict Verdict `json:"verdict"`
	// Failed and Missing are the shards that have failed, and those that have yet to
	// run. Both are empty while none has run.
	Failed  []int `json:"failed,omitempty"`
	Missing []int `json:"missing,omitempty"`
}

// explainUpstreams settles which fire is meant, and reports whether that still
// waits to be released.
func (q *inquiry) explainUpstreams(ctx context.Context) (waiting bool, _ error) {
	e := &q.Explanation
	upstreams, err := q.store.Upstreams(ctx, q.rules.Spec.After)
	if err != nil {
		return false, err
	}
	// Read last, as receipts go only after their release.
	state, err := q.store.State(ctx, q.name)
	if err != nil {
		return false, err
	}
	for _, u := range upstreams {
		for _, fire := range u.Fires() {
			if !state.Settled(fire.At) || !q.Question.At.IsZero() {
				q.consider(fire.At)
			}
		}
	}
	if err := q.considerRoots(ctx, q.name, 0); err != nil {
		return false, err
	}
	ran := slices.ContainsFunc(q.runs, func(r RunRecord) bool { return r.ScheduledAt.Equal(q.at) }) ||
		slices.ContainsFunc(q.Requests, func(r *scheduler.Request) bool { return slices.ContainsFunc(r.Fires, q.at.Equal) })
	waiting = !q.at.IsZero() && !ran && !state.Settled(q.at)

	rounds := state.Rounds(upstreams, &q.rules.Timeline)
	for _, u := range upstreams {
		up := Upstream{Job: u.Name, Verdict: VerdictSucceeded}
		if fire := u.Fire(q.at); q.at.IsZero() || waiting && !fire.Succeeded() {
			if up.Verdict = VerdictPending; fire != nil {
				up.Failed, up.Missing = fire.Outstanding()
			}
			if len(up.Failed) > 0 {
				up.Verdict = VerdictFailed
			}
		}
		e.Upstreams = append(e.Upstreams, up)
	}
	for _, round := range slices.Backward(rounds) {
		if !round.Holds(q.at) && !round.Succeeded() {
			e.Notes = append(e.Notes, Finding{Verdict: VerdictBlocked, Text: "The fire at " + q.stamp(round.At) + " still waits for an upstream shard that failed.",
				Advice: "Look at that one.", Command: q.command("why", q.name, "--at", q.stamp(round.At))})
			break
		}
	}
	if stall := state.Stall; state.Blocked > 0 && stall.Reason != "" && stall.Reason != flow.FailedUpstream && !stall.Holds(q.at) {
		e.Notes = append(e.Notes, Finding{Verdict: VerdictBlocked, Text: "The run for " + q.stamp(stall.At) + " " + stall.Why() + ".",
			Advice: "For the details:", Command: q.command("why", q.name, "--at", q.stamp(stall.At))})
	}
	if !waiting {
		return false, nil
	}
	if i := slices.IndexFunc(rounds, func(r flow.Round) bool { return r.Holds(q.at) }); i >= 0 {
		return true, q.explainRound(ctx, rounds[i])
	}
	for _, up := range e.Upstreams {
		q.explainUpstream(up)
	}
	if len(e.Findings) == 0 {
		e.Findings = []Finding{{Verdict: VerdictPending, Text: "It falls into a later fire's window, as it lies in a pause or an earlier upstream run is missing."}}
	}
	return true, nil
}

// considerRoots takes in the times of the scheduled jobs at the top, since a fire
// that is held up there has left no receipt further down.
func (q *inquiry) considerRoots(ctx context.Context, name string, depth int) error {
	entry, err := q.store.Job(ctx, name)
	rules, invalid := jobstate.Parse(q.namespace, entry.Value, entry.Revision)
	if err != nil || invalid != nil || depth > flow.MaxDepth {
		return err
	}
	if len(rules.Spec.After) > 0 {
		return q.considerRoots(ctx, rules.Spec.After[0], depth+1)
	}
	if fire := rules.FireBy(q.until()); fire.After(q.rules.Created) && fire.After(rules.Created) {
		q.consider(fire)
	}
	return nil
}

func (q *inquiry) explainUpstream(up Upstream) {
	e, at := &q.Explanation, q.stamp(q.at)
	if len(up.Failed) > 0 {
		e.Findings = append(e.Findings, Finding{Verdict: VerdictBlocked, Text: fmt.Sprintf("It waits for %s of %q, which failed for %s.", names.Shards(up.Failed), up.Job, at),
			Advice: "A rerun that succeeds releases it:", Command: q.command("rerun", up.Job, "--shard", names.Ranges(up.Failed), "--at", at)})
	}
	switch {
	case len(up.Missing) > 0:
		e.Findings = append(e.Findings, Finding{Verdict: VerdictPending, Text: fmt.Sprintf("It waits for %s of %q.", names.Shards(up.Missing), up.Job),
			Advice: "See what holds that up:", Command: q.command("why", up.Job, "--at", at)})
	case up.Verdict == VerdictPending && jobstate.OffSchedule(q.at):
		e.Findings = append(e.Findings, Finding{Verdict: VerdictPending, Text: fmt.Sprintf("It waits for %q, which has not run for this trigger.", up.Job),
			Advice: "If the trigger does not reach that job, run it for the same time:", Command: q.command("rerun", up.Job, "--all", "--at", at)})
	case up.Verdict == VerdictPending:
		e.Findings = append(e.Findings, Finding{Verdict: VerdictPending, Text: fmt.Sprintf("It waits for %q, of which no shard has finished this fire.", up.Job),
			Advice: "See what holds that up:", Command: q.command("why", up.Job, "--at", at)})
	}
}

// explainRound tells of a fire for whose window every upstream shard has run.
func (q *inquiry) explainRound(ctx context.Context, round flow.Round) error {
	e, asked := &q.Explanation, q.at
	for _, part := range round.Failed() {
		failed, _ := part.Outstanding()
		q.at = part.At
		q.explainUpstream(Upstream{Job: part.Job, Failed: failed})
	}
	if q.at = asked; len(e.Findings) > 0 {
		return nil
	}
	left, err := leader.SubTasksLeft(ctx, q.store, round)
	f := Finding{Verdict: VerdictPending, Text: fmt.Sprintf("It waits for sub-tasks on %q.", left.Queue),
		Advice: "See them:", Command: q.command("tasks", left.Queue, "--prefix", left.Prefix)}
	switch left.Progress {
	case flow.Over:
		f = Finding{Verdict: VerdictPending, Text: "Its upstreams have succeeded. The leader releases it unless the job is paused, being resized or far behind."}
	case flow.Deleted:
		f = Finding{Verdict: VerdictBlocked, Text: fmt.Sprintf("Its sub-tasks' queue %q has been deleted, so they may not have run.", left.Queue)}
	case flow.Paused:
		f = Finding{Verdict: VerdictBlocked, Text: fmt.Sprintf("It waits for sub-tasks on %q, which is paused.", left.Queue),
			Advice: "Resume it:", Command: q.command("resume", left.Queue)}
	case flow.Failed:
		f.Verdict, f.Text = VerdictBlocked, fmt.Sprintf("It waits for sub-tasks on %q, and %q has failed: %s", left.Queue, left.Failed.ID, left.Failed.Task.Error)
		f.Advice, f.Command = "Retry each failed one. Deleting one also releases the follow-up, but makes job.Results fail:",
			q.command("tasks", left.Queue, "--prefix", left.Prefix, "--state", "failed")
	}
	e.Findings = []Finding{f}
	return err
}
