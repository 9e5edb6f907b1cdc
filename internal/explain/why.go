// Package explain puts a job's state into plain words, with advice on what to do.
//
// [Why] explains one scheduled time of a job, or the health of a queue. [Doctor] checks etcd, the
// nodes and all jobs. Both are pure: package inspect reads a snapshot, and they return the answer.
// Neither decides health. They report the verdict of package status, so that all views agree.
package explain

import (
	"slices"
	"time"

	"github.com/rota/rota/internal/cmdline"
	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/history"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/job"
)

// Explanation says in plain words what happened at one scheduled time.
type Explanation struct {
	Job string `json:"job"`
	// Health and Reasons are those of the job now, as in JobStatus, whichever time was asked about.
	Health  status.Health   `json:"health"`
	Reasons []status.Reason `json:"reasons,omitempty"`
	// At is the scheduled time, in the job's zone, or zero if there has been none.
	At time.Time `json:"at,omitzero"`
	// Findings come worst first. Shards to which the same thing happened share one.
	Findings []Finding `json:"findings"`
	// Notes concern other times, or the job as a whole.
	Notes []Finding `json:"notes,omitempty"`
	// Upstreams say how far a follow-up's upstream jobs are with that time. Followers run after this job.
	Upstreams []Upstream `json:"upstreams,omitempty"`
	Followers []string   `json:"followers,omitempty"`
}

// Finding is what happened to some shards or, if it lists none, to the whole job.
type Finding struct {
	Shards  []int   `json:"shards,omitempty"`
	Verdict Verdict `json:"verdict"`
	Text    string  `json:"text"`
	// Advice says what to do, if anything, and Command is that as a shell command.
	Advice  string `json:"advice,omitempty"`
	Command string `json:"command,omitempty"`
	// RerunAt is set if the run to repeat is a later one, whose window holds the time that was asked about.
	RerunAt time.Time `json:"rerunAt,omitzero"`
}

// Upstream is how far one upstream job is with a follow-up's scheduled time.
type Upstream struct {
	Job string `json:"job"`
	// Verdict is succeeded, failed or pending.
	Verdict Verdict `json:"verdict"`
	// Failed and Missing are the shards that have failed, and those that have not run
	// yet. Both are empty until some shard has run.
	Failed  []int `json:"failed,omitempty"`
	Missing []int `json:"missing,omitempty"`
}

// Verdict is a finding in one word.
type Verdict string

// The verdicts. Package rota says what each means.
const (
	Failed    Verdict = "failed"
	Blocked   Verdict = "blocked"
	Skipped   Verdict = "skipped"
	Pending   Verdict = "pending"
	Unknown   Verdict = "unknown"
	Closed    Verdict = "closed"
	Succeeded Verdict = "succeeded"
)

var worstFirst = []Verdict{Failed, Blocked, Skipped, Pending, Unknown, Closed, Succeeded}

// Question is rota.Question.
type Question struct {
	At    time.Time
	Shard *int
}

// Snapshot is all that Why needs.
type Snapshot struct {
	Namespace string
	Question  Question
	Job       *status.Job
	Status    status.JobStatus
	// Runs is the history of the shard that was asked about, or of all, newest first.
	Runs []history.Run
	// Declarations are needed only if the job is disputed or lacks a node.
	Declarations Declarations
	// FailedTask is one of a queue's failed tasks, if it has any.
	FailedTask FailedTask

	// The rest is for a follow-up. Root is the scheduled job at the top of its chain, or nil.
	Upstreams []flow.Upstream
	Flow      flow.State
	Root      *jobstate.Parsed
	// SubTasks are those of the window that AwaitedWindow returns.
	SubTasks SubTasks
}

// Declarations holds, for each distinct spec of one job as JSON, the leases of the nodes that declare it.
type Declarations = map[string][]string

// FailedTask is a task that has used up its retries.
type FailedTask struct{ ID, Error string }

// SubTasks is the state of the tasks that upstream runs have submitted.
type SubTasks struct {
	Progress flow.Progress
	// Queue and Prefix find those that have not succeeded.
	Queue, Prefix string
	Failed        FailedTask
}

// Why answers the snapshot's question. It fails only for a shard that the job has never had.
func Why(s *Snapshot) (Explanation, error) {
	e := Explanation{Job: s.Job.Name, Health: s.Status.Health, Reasons: s.Status.Reasons}
	if s.Job.Corrupt != nil {
		e.Findings = []Finding{{Verdict: Blocked, Text: "The job cannot run: " + s.Job.Corrupt.Error(),
			Advice: "Delete the job. The nodes that declare it will create it again.", Command: s.command("delete", e.Job)}}
		return e, nil
	}
	if len(s.Declarations) > 1 {
		e.Notes = []Finding{{Verdict: Pending, Text: "The stored spec stays in force, because " + disagreement(s.Declarations, s.Job.Nodes) + ".",
			Advice: "Finish the deploy, or roll it back."}}
	}
	if s.Job.IsQueue {
		e.Findings = s.queueFindings()
		return e, nil
	}
	open := s.Job.OpenRanges(status.WindowFilter{Shards: s.askedShards()})
	if len(s.Runs) == 0 && len(open) == 0 {
		if _, err := names.PickShards(s.askedShards(), s.Job.Parsed.Spec.Shards); err != nil {
			return e, err
		}
	}

	x := s.explainer()
	e.Followers, e.Notes = s.Status.Followers, append(e.Notes, s.jobNotes()...)
	if s.isFollowUp() {
		e.Upstreams, e.Notes = x.upstreams(), append(e.Notes, x.followUpNotes()...)
	}
	switch {
	case x.at.IsZero():
		text := "No run was scheduled up to " + s.Job.Time(s.askedUntil().Truncate(time.Second)) + "."
		if !s.Status.Next.IsZero() {
			text += " The next is at " + s.Job.Time(s.Status.Next) + "."
		}
		e.Findings = []Finding{{Verdict: Pending, Text: text}}
	case x.waitsForUpstreams():
		e.Findings = x.waitingFindings(e.Upstreams)
	default:
		e.Findings = x.shardFindings()
	}
	if !x.at.IsZero() {
		e.At = x.at.In(s.Job.Parsed.Times().Location())
	}
	// The findings already cover a single open window at this time.
	if slices.ContainsFunc(open, func(r status.OpenRange) bool { return r.Count > 1 || r.Last.IsZero() || !r.Last.Equal(x.at) }) {
		e.Notes = append(e.Notes, s.openWindowsFinding(open, s.askedShards()))
	}
	return e, nil
}

func (s *Snapshot) command(verb, target string, args ...string) string {
	return cmdline.Write(s.Namespace, verb, target, args...)
}

// shardCommand is a command for some shards of this job, or for all if there are none.
func (s *Snapshot) shardCommand(verb string, shards []int, args ...string) string {
	if len(shards) > 0 {
		args = append([]string{"--shard", names.Ranges(shards)}, args...)
	}
	return s.command(verb, s.Job.Name, args...)
}

// askedShards returns the shard that was asked about, or nil.
func (s *Snapshot) askedShards() []int {
	if s.Question.Shard == nil {
		return nil
	}
	return []int{*s.Question.Shard}
}

// askedUntil returns the end of the time that was asked about. A whole second stands for all of that second.
func (s *Snapshot) askedUntil() time.Time {
	at := s.Question.At
	switch {
	case at.IsZero():
		return s.Job.Now
	case at.Nanosecond() != 0 || s.Job.Parsed.Times().Latest(at).Equal(at):
		return at
	}
	return at.Add(time.Second - 1)
}

// explainer explains the runs whose ScheduledAt is at. That is zero if the job has had none.
type explainer struct {
	*Snapshot
	at time.Time
}

// explainer picks the time that was asked about exactly, or else the latest up to askedUntil.
func (s *Snapshot) explainer() explainer {
	x, until := explainer{Snapshot: s}, s.askedUntil()
	for _, t := range s.knownTimes(until) {
		if !t.IsZero() && t.Equal(s.Question.At) {
			return explainer{s, t.UTC()}
		}
		if t.After(x.at) && !t.After(until) {
			x.at = t.UTC()
		}
	}
	return x
}

// knownTimes returns the times that have had a run or should have one, among them the latest up to until.
func (s *Snapshot) knownTimes(until time.Time) (times []time.Time) {
	j, asked := s.Job, !s.Question.At.IsZero()
	if t := j.Parsed.Times().Latest(until); t.After(j.Parsed.Created) || asked {
		times = append(times, t)
	}
	for i := range s.Runs {
		times = append(times, s.Runs[i].ScheduledAt)
	}
	for i := range j.Shards {
		times = append(times, j.Shards[i].Next)
	}
	for _, r := range j.OpenRanges(status.WindowFilter{To: until}) {
		times = append(times, r.Last)
	}
	for _, q := range j.Requests {
		if q.Cause == job.Triggered || q.Cause == job.FollowUp {
			times = append(times, q.Fires[0])
		}
	}
	for _, u := range s.Upstreams {
		for _, run := range u.Fires() {
			if !s.Flow.IsDecided(run.At) || asked {
				times = append(times, run.At)
			}
		}
	}
	// A run that is held up at the top of the chain has left no receipt further down.
	if s.Root != nil {
		if t := s.Root.FireBy(until); t.After(j.Parsed.Created) && t.After(s.Root.Created) {
			times = append(times, t)
		}
	}
	return times
}

func sortFindings(findings []Finding) []Finding {
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return slices.Index(worstFirst, a.Verdict) - slices.Index(worstFirst, b.Verdict)
	})
	return findings
}
