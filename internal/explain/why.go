package explain

import (
	"slices"
	"time"

	"github.com/rota/rota/internal/cmdline"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/job"
)

// Why answers the snapshot's question. It fails only for a shard that the job has never had.
func Why(s *Snapshot) (Explanation, error) {
	e := Explanation{Job: s.Job.Name, Health: s.Status.Health, Reasons: s.Status.Reasons}
	if s.Job.Corrupt != nil {
		e.Findings = []Finding{{Verdict: Blocked, Text: "The job cannot run: " + s.Job.Corrupt.Error(),
			Advice: "Delete the job. The nodes that declare it will create it again.", Command: s.command("delete", e.Job)}}
		return e, nil
	}
	if len(s.Declarations) > 1 {
		e.Notes = []Finding{{Verdict: Pending, Text: "The stored spec stays in force, because " + s.Declarations.disagreement(s.Job.Nodes) + ".",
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
