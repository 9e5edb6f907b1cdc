package rota

import (
	"context"
	"slices"
	"time"

	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

// Question picks a fire to explain. The zero value is the latest, for all shards.
type Question struct {
	// At stands for the fire at that time, or else for the last one up to the end of that second.
	At    time.Time
	Shard *int
}

// Explanation says in plain words what became of one fire.
type Explanation struct {
	Job string `json:"job"`
	// Health and Reasons are those of the job now, as in JobStatus, whichever fire was asked about.
	Health  JobHealth `json:"health"`
	Reasons []Reason  `json:"reasons,omitempty"`
	// At is the fire, in the job's zone, or zero if there has been none.
	At time.Time `json:"at,omitzero"`
	// Findings come worst first. Shards with the same story share one.
	Findings []Finding `json:"findings"`
	// Notes concern other fires, or the job as a whole.
	Notes []Finding `json:"notes,omitempty"`
	// Upstreams say how far a follow-up's fire has come. Followers run after this job.
	Upstreams []Upstream `json:"upstreams,omitempty"`
	Followers []string   `json:"followers,omitempty"`
}

// Finding is what happened to some shards, or with none to the whole job.
type Finding struct {
	Shards  []int   `json:"shards,omitempty"`
	Verdict Verdict `json:"verdict"`
	Text    string  `json:"text"`
	// Advice says what to do, if anything, and Command is that as a shell command.
	Advice  string `json:"advice,omitempty"`
	Command string `json:"command,omitempty"`
	// RerunAt is set if the run to make again is not that of the fire, but a later one whose window holds it.
	RerunAt time.Time `json:"rerunAt,omitzero"`
}

// Verdict sums a finding up.
type Verdict string

// The verdicts, from worst to best.
const (
	// VerdictFailed: the run failed or was lost, and nothing will make it again by itself.
	VerdictFailed Verdict = "failed"
	// VerdictBlocked: it cannot go on until somebody acts.
	VerdictBlocked Verdict = "blocked"
	// VerdictSkipped: the fire got no run of its own.
	VerdictSkipped Verdict = "skipped"
	// VerdictPending: it is going, or will.
	VerdictPending Verdict = "pending"
	// VerdictUnknown: history no longer says.
	VerdictUnknown Verdict = "unknown"
	// VerdictClosed: the run failed, but its window has since been dismissed, superseded or covered by another run.
	VerdictClosed    Verdict = "closed"
	VerdictSucceeded Verdict = "succeeded"
)

var verdicts = []Verdict{VerdictFailed, VerdictBlocked, VerdictSkipped, VerdictPending, VerdictUnknown, VerdictClosed, VerdictSucceeded}

// Why explains what happened to a fire, and what to do about it. For a queue,
// it explains the queue's health.
func (c *Client) Why(ctx context.Context, name string, question Question) (explanation Explanation, err error) {
	err = c.withJob(ctx, name, func(ctx context.Context, entry store.Entry) error {
		v, err := c.loadView(ctx, name, entry)
		if err != nil {
			return err
		}
		q := &inquiry{Client: c, jobView: v, Question: question, Explanation: Explanation{Job: name}}
		err = q.run(ctx)
		explanation = q.Explanation
		return err
	})
	return explanation, err
}

// inquiry is one call of Why.
type inquiry struct {
	*Client
	*jobView
	Question    Question
	Explanation Explanation
	runs        []RunRecord
	// at is the fire, and undeclared says that no live node has the job.
	at         time.Time
	undeclared bool
	// open holds, by shard, the open window that the fire lies in.
	open map[int]window.Failure
}

func (q *inquiry) run(ctx context.Context) error {
	e := &q.Explanation
	status, err := q.linked(ctx, q.jobView)
	if err != nil {
		return err
	}
	e.Health, e.Reasons = status.Health, status.Reasons
	if q.invalid != nil {
		e.Findings = []Finding{{Verdict: VerdictBlocked, Text: "Its stored record is corrupt, so it does not run: " + q.invalid.Error(),
			Advice: "Delete the job; the nodes that declare it make it anew.", Command: q.command("delete", q.name)}}
		return nil
	}
	if err := q.noteDeclarations(ctx, &status); err != nil {
		return err
	}
	if status.Queue {
		return q.explainQueue(ctx, &status)
	}
	q.runs, err = q.historyOf(ctx, q.jobView, RunFilter{Shard: q.Question.Shard})
	if err != nil {
		return err
	}
	if shard := q.Question.Shard; shard != nil && len(q.runs) == 0 && q.openByShard[*shard] == 0 {
		if _, err := pick([]int{*shard}, q.rules.Spec.Shards); err != nil {
			return err
		}
	}
	e.Followers, q.at = status.Followers, q.lastFire()
	q.noteJob(&status)
	waiting := false
	if len(q.rules.Spec.After) > 0 {
		if waiting, err = q.explainUpstreams(ctx); err != nil {
			return err
		}
	}
	switch {
	case q.at.IsZero() && status.Next.IsZero():
		e.Findings = []Finding{{Verdict: VerdictPending, Text: "It has no fire up to " + q.stamp(q.until().Truncate(time.Second)) + "."}}
	case q.at.IsZero():
		e.Findings = []Finding{{Verdict: VerdictPending, Text: "It has no fire up to " + q.stamp(q.until().Truncate(time.Second)) + ". The next is at " + q.stamp(status.Next) + "."}}
	case !waiting:
		q.explainShards()
	}
	if !q.at.IsZero() {
		e.At = q.at.In(q.rules.Times().Location())
	}
	q.noteOpenWindows()
	return nil
}

// until is the end of the time that was asked about.
func (q *inquiry) until() time.Time {
	if at := q.Question.At; at.IsZero() {
		return q.now
	} else if at.Nanosecond() != 0 || q.rules.Times().Latest(at).Equal(at) {
		return at
	}
	return q.Question.At.Add(time.Second - 1)
}

// consider keeps the fire that was asked about exactly, or else the latest.
func (q *inquiry) consider(fire time.Time) {
	exact := func(t time.Time) bool { return !t.IsZero() && t.Equal(q.Question.At) }
	if exact(fire) || !exact(q.at) && fire.After(q.at) && !fire.After(q.until()) {
		q.at = fire.UTC()
	}
}

func (q *inquiry) lastFire() time.Time {
	if fire := q.rules.Times().Latest(q.until()); fire.After(q.rules.Created) || !q.Question.At.IsZero() {
		q.consider(fire)
	}
	for _, r := range q.runs {
		q.consider(r.ScheduledAt)
	}
	for i := range q.Shards {
		q.consider(q.Shards[i].Next)
	}
	for _, w := range q.Windows {
		for _, r := range w.Open.Between(time.Time{}, q.until()) {
			q.consider(r.Until)
		}
	}
	for _, request := range q.Requests {
		if request.Cause == job.Triggered || request.Cause == job.FollowUp {
			q.consider(request.Fires[0])
		}
	}
	return q.at
}

func (q *inquiry) note(f Finding) { q.Explanation.Notes = append(q.Explanation.Notes, f) }

// noteDeclarations finds out whether nodes declare the job, and notes it if they disagree.
func (q *inquiry) noteDeclarations(ctx context.Context, status *JobStatus) error {
	if status.Disputed || slices.ContainsFunc(status.Shards, func(s ShardStatus) bool { return s.Node == "" }) || len(status.Shards) == 0 {
		declared, err := q.store.Declared(ctx, q.name)
		if err != nil {
			return err
		}
		if q.undeclared = len(declared[q.name]) == 0; len(declared[q.name]) > 1 {
			q.note(Finding{Verdict: VerdictPending, Text: "The stored spec stays in force, as " + disagreement(declared[q.name], q.nodes) + ".",
				Advice: "Finish the deploy, or roll it back."})
		}
	}
	return nil
}

// noteJob adds what holds the whole job back.
func (q *inquiry) noteJob(status *JobStatus) {
	switch {
	case status.Invalid != "":
		q.note(Finding{Verdict: VerdictBlocked, Text: "The job is invalid: " + status.Invalid + "."})
	case status.Deleting:
		q.note(Finding{Verdict: VerdictBlocked, Text: "The job is being deleted."})
	case status.Paused:
		q.note(Finding{Verdict: VerdictBlocked, Text: "The job is paused.",
			Advice: "Resume it. Add --catch-up to run what it has missed.", Command: q.command("resume", q.name)})
	case status.Resizing && !status.has(ReasonResizeBlocked):
		q.note(Finding{Verdict: VerdictPending, Text: "The job is being resized, which waits for the runs that its shards have in progress."})
	}
	for _, reason := range status.Reasons {
		if f, ok := q.advise(reason); ok {
			q.note(f)
		}
	}
}

// explainShards gathers the shards' stories.
func (q *inquiry) explainShards() {
	runsOf, shards := map[int][]RunRecord{}, len(q.Shards)
	for _, r := range q.runs {
		if runsOf[r.Shard] = append(runsOf[r.Shard], r); r.ScheduledAt.Equal(q.at) && !q.rules.Spec.Broadcast {
			shards = r.Shards
		}
	}
	q.open = q.openAt()
	for shard := range q.open {
		shards = max(shards, shard+1)
	}
	if asked := q.Question.Shard; asked != nil && !q.rules.Spec.Broadcast {
		shards = max(shards, *asked+1) // It is one that the job has, or has had.
	}
	var stories []story
	told := map[story][]int{}
	for i := range max(shards, 1) {
		if q.Question.Shard != nil && *q.Question.Shard != i && !q.rules.Spec.Broadcast {
			continue
		}
		s := q.storyOf(i, runsOf, shards == 1 || q.Question.Shard != nil)
		if told[s] == nil {
			stories = append(stories, s)
		}
		told[s] = append(told[s], i)
	}
	slices.SortStableFunc(stories, func(a, b story) int { return slices.Index(verdicts, a.verdict) - slices.Index(verdicts, b.verdict) })
	for _, s := range stories {
		f := Finding{Shards: told[s], Verdict: s.verdict, Text: s.text, Advice: s.advice}
		if q.rules.Spec.Broadcast {
			f.Shards = nil
		}
		switch {
		case s.verb == "nodes":
			f.Command = q.command(s.verb, "")
		case s.verb == "rerun":
			f.Command = q.command(s.verb, q.name, "--shard", names.Ranges(told[s]), "--at", q.stamp(q.at))
		case s.verb == rerunOpen:
			f.RerunAt = q.open[told[s][0]].At
			f.Command = q.command("rerun", q.name, "--shard", names.Ranges(told[s]), "--at", q.stamp(f.RerunAt))
		case s.verb == "kill":
			f.Command = q.killCommand(told[s])
		case s.verb != "":
			f.Command = q.command(s.verb, q.name, "--shard", names.Ranges(told[s]))
		}
		q.Explanation.Findings = append(q.Explanation.Findings, f)
	}
}

// killCommand ends the run that shards with one story have in progress, and no later one.
func (q *inquiry) killCommand(shards []int) string {
	present := make([]int, len(shards))
	for i, shard := range shards {
		present[i] = shard % len(q.Shards) // These make the runs of a former layout.
	}
	return q.command("kill", q.name, "--shard", names.Ranges(sortedSet(present)), "--at", q.stamp(q.Shards[present[0]].Next))
}
