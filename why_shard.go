package rota

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
)

// story is what became of the fire on one shard, and the verb that mends it.
type story struct {
	verdict            Verdict
	text, advice, verb string
}

// storyOf tells of one shard, given each shard's history. With detail it says
// what differs from shard to shard.
func (q *inquiry) storyOf(i int, runsOf map[int][]RunRecord, detail bool) story {
	if len(q.Shards) == 0 {
		return q.noNode()
	}
	record, runs := &q.Shards[i%len(q.Shards)], runsOf[i]
	if !q.rules.Spec.Broadcast {
		if s, ok := q.toCome(i, record); ok {
			return s
		}
		if w, ok := q.open[i]; ok {
			return q.stillOpen(w, runs, detail)
		}
		return q.past(record, runs, detail)
	}
	node := q.nodes[record.Owner].Name
	s, ok := q.toCome(0, record)
	if !ok {
		s = q.past(record, slices.DeleteFunc(slices.Clone(runsOf[0]), func(r RunRecord) bool { return r.Node != node }), false)
	}
	return story{verdict: s.verdict, text: "On " + node + ": " + s.text}
}

// toCome tells of a run that is in hand, or yet to be made.
func (q *inquiry) toCome(i int, r *store.StoredShard) (story, bool) {
	rules, status := q.rules.ForShard(r.Index), q.shardStatus(r)
	next := scheduler.NextScheduled(rules, &r.Record)
	scheduled := !next.IsZero() && !q.at.Before(next) && (q.at.Equal(next) || rules.FireAfter(q.at.Add(-1)).Equal(q.at))
	requested := slices.ContainsFunc(q.Requests, func(request *scheduler.Request) bool {
		made, all := request.Progress(r.Index, rules.Spec.Shards, r.Served)
		_, listed := slices.BinarySearchFunc(request.Fires, q.at, time.Time.Compare)
		return made < all && listed && q.at.Sub(request.Fires[made*len(request.Fires)/all]) >= 0
	})
	inHand := r.Next.Equal(q.at) && (r.Requested == nil || r.Requested.Shard == i)
	if !scheduled && !requested && !inHand && r.Err == nil {
		return story{}, false
	}

	subject := "The run"
	if !inHand && !r.Next.IsZero() {
		subject = "It waits for the run for " + q.stamp(r.Next) + ", which"
	}
	switch status.State {
	case ShardInvalid:
		return story{VerdictBlocked, "The shard's record is corrupt.", "Reset it; it then starts over from the present.", "reset"}, true
	case ShardNoNode:
		return q.noNode(), true
	case ShardParked:
		if r.Carried {
			return story{VerdictBlocked, fmt.Sprintf("%s is parked: a node died during each of the %d runs before it.", subject, r.Seen()),
				"Deploy a fix, or resume it to try again.", "resume"}, true
		}
		return story{VerdictBlocked, fmt.Sprintf("%s is parked: its node died during it, and during each of %d recoveries.", subject, failover.MaxRecoveries),
			"Deploy a fix, or resume the shard to try again. `rota kill` gives the run up.", "resume"}, true
	case ShardStuck:
		return story{VerdictBlocked, subject + " was cancelled, but its handler on " + status.Node + " has not returned.", "Restart that node.", ""}, true
	case ShardRunning:
		return story{VerdictPending, fmt.Sprintf("%s has been going on %s since %s.", subject, status.Node, q.stamp(r.Started.Truncate(time.Second))),
			"Wait, or end it.", "kill"}, true
	case ShardWaiting:
		return story{VerdictPending, subject + " waits for a turn on " + status.Node + ", which is at the job's MaxPerNode.", "", ""}, true
	case ShardRetrying:
		return story{VerdictPending, fmt.Sprintf("%s failed attempt %d, and goes again at %s: %s", subject, r.Failed,
			q.stamp(r.NotBefore.Truncate(time.Second)), r.Last.Error), "Wait, or give it up.", "kill"}, true
	case ShardPaused:
		if !q.rules.Paused() {
			return story{VerdictBlocked, "The run waits, as the shard is paused.", "Resume it.", "resume"}, true
		}
		return story{VerdictBlocked, "The run waits, as the job is paused.", "", ""}, true
	}
	switch {
	case q.at.After(q.now):
		return story{VerdictPending, "The fire has yet to come.", "", ""}, true
	case status.Overdue:
		return story{VerdictBlocked, "The run is overdue, although " + status.Node + " owns the shard.",
			"That node may be cut off or overloaded, or its clock wrong; `rota doctor` asks it.", ""}, true
	case q.now.Sub(status.Due) > 2*time.Second && !status.Due.IsZero():
		return story{VerdictPending, "Its owner, " + status.Node + ", has recorded nothing since " + q.stamp(status.Due) + ".",
			"If that node has died, the shard moves when its lease expires, and catches up.", ""}, true
	default:
		return story{VerdictPending, "The run is about to start, or has just started, on " + status.Node + ".", "", ""}, true
	}
}

func (q *inquiry) noNode() story {
	s := story{verdict: VerdictBlocked, advice: "It carries on by itself once a node takes it.", verb: "nodes"}
	switch {
	case len(q.nodes) == 0:
		s.text = "It has not run, as no node of this namespace is running."
	case q.undeclared:
		s.text, s.advice = "It has not run, as no live node declares the job.", "Deploy code that registers it, or delete the job."
	case q.rules.ResizeUnderWay(q.rules.Spec.Shards):
		s.verdict, s.text, s.verb = VerdictPending, "It has no node while the job is being resized.", ""
	case len(q.rules.Spec.Selector) > 0:
		s.text = fmt.Sprintf("It has no node. It needs one that is not draining and has the labels %v.", q.rules.Spec.Selector)
	default:
		s.text = "It has no node: the shard is changing hands, or every node that declares the job is draining."
	}
	return s
}

// past tells of a fire that the shard has left behind, by its history, newest first.
func (q *inquiry) past(r *store.StoredShard, runs []RunRecord, detail bool) story {
	var skip, cover *RunRecord
	for i := range runs {
		switch run := &runs[i]; {
		case run.ScheduledAt.Equal(q.at) && run.Outcome != job.Missed:
			return q.ran(run, detail)
		case run.ScheduledAt.Before(q.at) || run.Since.After(q.at) || run.Since.Equal(q.at) && !jobstate.OffSchedule(q.at):
		case run.Outcome == job.Missed && (!run.Since.IsZero() || run.ScheduledAt.Equal(q.at)):
			skip = run
		case run.Outcome != job.Missed && run.Cause == job.Scheduled || run.Cause == job.FollowUp:
			cover = run
		}
	}
	covered := " The next run's window covers it."
	if cover != nil {
		covered = fmt.Sprintf(" The run for %s covered its window, and %s.", q.stamp(cover.ScheduledAt), pastTense(cover.Outcome))
	}
	const advice = "If this fire needs a run of its own all the same:"
	_, paused := q.rules.ForShard(r.Index).PauseAt(q.at)
	switch {
	case skip != nil && skip.Cause != job.Scheduled:
		return story{VerdictUnknown, "History holds no run for it, and " + skip.Error + ".", "", ""}
	case jobstate.OffSchedule(q.at):
		return story{VerdictUnknown, "This trigger was not for the shard, or history no longer holds its run.", "", ""}
	case skip != nil:
		return story{VerdictSkipped, "It was skipped: " + skip.Error + "." + covered, advice, "rerun"}
	case paused:
		return story{VerdictSkipped, "It fell in a pause." + covered, advice, "rerun"}
	case cover == nil && q.progressAhead(r):
		return story{VerdictBlocked, "It got no run, as the shard's progress is stored as a time in the future.", "", ""}
	case cover != nil:
		return story{VerdictSkipped, "It was folded into a later run, as the shard was busy or had no node." + covered, advice, "rerun"}
	case !q.at.After(q.rules.Created) && r.RequestedSuccesses == 0 && q.rules.Generation == 1:
		return story{VerdictSkipped, "It lies before the job was first declared.", "To run it now:", "rerun"}
	case !q.at.After(q.rules.Edited):
		return story{VerdictUnknown, "It lies before the schedule was last changed, and history holds no run for it.", "", ""}
	default:
		return story{VerdictUnknown, "The shard has moved on, and history no longer holds this run. Its window is not open.", "", ""}
	}
}

func (q *inquiry) progressAhead(r *store.StoredShard) bool {
	return slices.ContainsFunc(q.Explanation.Reasons, func(reason Reason) bool {
		return reason.Kind == ReasonProgressAhead && slices.Contains(reason.Shards, r.Index)
	})
}

func (q *inquiry) ran(run *RunRecord, detail bool) story {
	var text strings.Builder
	text.WriteString("The run " + pastTense(run.Outcome))
	if run.Cause == job.Rerun || run.Cause == job.Backfill {
		text.WriteString(" in a " + string(run.Cause))
	}
	if detail && run.Node != "" && run.Outcome != job.Lost {
		text.WriteString(" on " + run.Node)
	}
	if run.Attempts > 1 {
		fmt.Fprintf(&text, " at attempt %d", run.Attempts)
	}
	if run.Closed {
		return story{verdict: VerdictClosed, text: text.String() + ", but its window has since been dismissed, superseded or covered by another run. The error was: " + run.Error}
	}
	if run.Outcome != job.Succeeded {
		return story{VerdictFailed, text.String() + ": " + run.Error, rerunAdvice, "rerun"}
	}
	if detail {
		fmt.Fprintf(&text, ". It started at %s and took %v", q.stamp(run.Started.Truncate(time.Millisecond)), run.Took.Round(time.Microsecond))
	}
	return story{verdict: VerdictSucceeded, text: text.String() + "."}
}

func pastTense(outcome job.Outcome) string {
	if outcome == job.Lost {
		return "was lost"
	}
	return string(outcome)
}
