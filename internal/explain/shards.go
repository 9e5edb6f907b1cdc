package explain

import (
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/history"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/internal/window"
)

// shardResult is what happened on one shard. Shards with equal results share a finding.
type shardResult struct {
	verdict      Verdict
	text, advice string
	remedy       remedy
}

// remedy is the command that a result suggests.
type remedy int

const (
	noRemedy remedy = iota
	listNodes
	resetShard
	resumeShard
	killRun
	rerunTime
	// rerunLater reruns the later run whose open window holds the time.
	rerunLater
)

// shardFindings explains the time on each shard that was asked about.
func (x explainer) shardFindings() (findings []Finding) {
	broadcast, open := x.Job.Parsed.Spec.Broadcast, x.openWindows()
	// The job may have had another number of shards at that time.
	runsOf, count := map[int][]history.Run{}, len(x.Job.Shards)
	for _, r := range x.Runs {
		runsOf[r.Shard] = append(runsOf[r.Shard], r)
		if r.ScheduledAt.Equal(x.at) && !broadcast {
			count = r.Shards
		}
	}
	for shard := range open {
		count = max(count, shard+1)
	}
	shards := x.askedShards()
	if shards == nil || broadcast {
		shards = nil
		for i := range max(count, 1) {
			shards = append(shards, i)
		}
	}

	var results []shardResult
	shardsWith := map[shardResult][]int{}
	for _, i := range shards {
		result := x.resultOf(i, runsOf, open, len(shards) == 1)
		if shardsWith[result] == nil {
			results = append(results, result)
		}
		shardsWith[result] = append(shardsWith[result], i)
	}
	for _, r := range results {
		f := Finding{Shards: shardsWith[r], Verdict: r.verdict, Text: r.text, Advice: r.advice}
		if r.remedy == rerunLater {
			f.RerunAt = open[f.Shards[0]].At
		}
		f.Command = x.remedyCommand(r.remedy, &f)
		if broadcast {
			f.Shards = nil
		}
		findings = append(findings, f)
	}
	return sortFindings(findings)
}

func (x explainer) remedyCommand(r remedy, f *Finding) string {
	switch j := x.Job; r {
	case listNodes:
		return x.command("nodes", "")
	case resetShard:
		return x.shardCommand("reset", f.Shards)
	case resumeShard:
		return x.shardCommand("resume", f.Shards)
	case rerunTime:
		return x.shardCommand("rerun", f.Shards, "--at", j.Time(x.at))
	case rerunLater:
		return x.shardCommand("rerun", f.Shards, "--at", j.Time(f.RerunAt))
	case killRun:
		var current []int
		for _, shard := range f.Shards {
			current = append(current, shard%len(j.Shards)) // Today's shards share out the runs of a larger layout.
		}
		// With --at, the command cannot kill a later run.
		return x.shardCommand("kill", names.SortedSet(current), "--at", j.Time(j.Shards[current[0]].Next))
	}
	return ""
}

// resultOf explains one shard, or one node of a broadcast. With detail it includes what differs
// from shard to shard.
func (x explainer) resultOf(i int, runsOf map[int][]history.Run, open map[int]window.Failure, detail bool) shardResult {
	j := x.Job
	if len(j.Shards) == 0 {
		return x.noNode(cannotStart)
	}
	record := &j.Shards[i%len(j.Shards)]
	if j.Parsed.Spec.Broadcast {
		node := j.Nodes[record.Owner]
		result, ok := x.unfinished(0, record)
		if !ok {
			result = x.past(record, slices.DeleteFunc(slices.Clone(runsOf[0]), func(r history.Run) bool { return r.Node != node }), false)
		}
		return shardResult{verdict: result.verdict, text: "On " + node + ": " + result.text}
	}
	if result, ok := x.unfinished(i, record); ok {
		return result
	}
	if w, ok := open[i]; ok {
		return x.stillOpen(w, runsOf[i], detail)
	}
	return x.past(record, runsOf[i], detail)
}

// unfinished explains a run that is in progress or has not started. It reports false if there is none.
func (x explainer) unfinished(i int, r *status.Record) (shardResult, bool) {
	j, parsed := x.Job, x.Job.Parsed.ForShard(r.Index)
	next := scheduler.NextScheduled(parsed, &r.Record)
	scheduled := !next.IsZero() && !x.at.Before(next) && (x.at.Equal(next) || parsed.FireAfter(x.at.Add(-1)).Equal(x.at))
	requested := slices.ContainsFunc(j.Requests, func(q *scheduler.Request) bool {
		made, all := q.Progress(r.Index, parsed.Spec.Shards, r.Served)
		_, listed := slices.BinarySearchFunc(q.Fires, x.at, time.Time.Compare)
		return made < all && listed && !x.at.Before(q.Fires[made*len(q.Fires)/all])
	})
	current := r.Next.Equal(x.at) && (r.Requested == nil || r.Requested.Shard == i)
	switch {
	case !scheduled && !requested && !current && r.Err == nil:
		return shardResult{}, false
	case !current && !r.Next.IsZero():
		return x.byState(r, "The run waits behind the run for "+j.Time(r.Next)+", which"), true
	}
	return x.byState(r, "The run"), true
}

// byState explains an unfinished run by its shard's state. The subject names the shard's current run.
func (x explainer) byState(r *status.Record, subject string) shardResult {
	j := x.Job
	shard := j.ShardStatus(r)
	switch state := shard.State; {
	case state == status.StateInvalid:
		return shardResult{Blocked, "The shard's record is corrupt.", "Reset the shard. It then starts again from the present.", resetShard}
	case state == status.StateNoNode:
		return x.noNode(cannotStart)
	case state == status.StateParked && r.Carried:
		return shardResult{Blocked, fmt.Sprintf("%s is parked: a node died during each of the %d runs before it.", subject, r.Seen()),
			"Deploy a fix, or resume the shard to try again.", resumeShard}
	case state == status.StateParked:
		return shardResult{Blocked, fmt.Sprintf("%s is parked: its node died during it, and during each of %d recoveries.", subject, failover.MaxRecoveries),
			"Deploy a fix, or resume the shard to try again. `rota kill` marks the run as failed.", resumeShard}
	case state == status.StateStuck:
		return shardResult{Blocked, subject + " was cancelled, but its handler on " + shard.Node + " has not returned.", "Restart that node.", noRemedy}
	case state == status.StateRunning:
		return shardResult{Pending, fmt.Sprintf("%s has been running on %s since %s.", subject, shard.Node, j.Time(r.Started.Truncate(time.Second))),
			"Wait, or kill it.", killRun}
	case state == status.StateWaiting:
		return shardResult{verdict: Pending, text: subject + " waits for a free slot: " + shard.Node + " has reached the job's MaxPerNode."}
	case state == status.StateRetrying:
		return shardResult{Pending, fmt.Sprintf("%s failed attempt %d, and will be retried at %s: %s", subject, r.Failed,
			j.Time(r.NotBefore.Truncate(time.Second)), r.Last.Error), "Wait, or kill it to stop the retries.", killRun}
	case state == status.StatePaused && !j.Parsed.Paused():
		return shardResult{Blocked, "The run waits, because the shard is paused.", "Resume it.", resumeShard}
	case state == status.StatePaused:
		return shardResult{verdict: Blocked, text: "The run waits, because the job is paused."}
	case x.at.After(j.Now):
		return shardResult{verdict: Pending, text: "The run is not due yet."}
	case shard.Overdue:
		return shardResult{Blocked, "The run is overdue, although " + shard.Node + " owns the shard.",
			"That node may be cut off or overloaded, or its clock may be wrong. `rota doctor` checks it.", noRemedy}
	case j.Now.Sub(shard.Due) > 2*time.Second && !shard.Due.IsZero():
		return shardResult{Pending, "The shard's owner, " + shard.Node + ", has recorded nothing since " + j.Time(shard.Due) + ".",
			"If that node has died, the shard moves when its lease expires, and catches up.", noRemedy}
	}
	return shardResult{verdict: Pending, text: "The run is about to start, or has just started, on " + shard.Node + "."}
}

const cannotStart = "The run cannot start"

// noNode says why a shard or a partition has no node, after the effect of that.
func (s *Snapshot) noNode(effect string) shardResult {
	r := shardResult{verdict: Blocked, advice: "Work continues as soon as a node takes it over.", remedy: listNodes}
	var cause string
	switch parsed := s.Job.Parsed; {
	case len(s.Job.Nodes) == 0:
		cause = "no node of this namespace is running"
	case len(s.Declarations) == 0:
		cause, r.advice = "no live node declares the job", "Deploy code that registers it, or delete the job."
	case parsed.ResizeUnderWay(parsed.Spec.Shards):
		cause, r.verdict, r.remedy = "shards have no node while the job is being resized", Pending, noRemedy
	case len(parsed.Spec.Selector) > 0:
		cause = fmt.Sprintf("the shard has no node. It needs one that is not draining and has the labels %v", parsed.Spec.Selector)
	default:
		cause = "the shard has no node. Either it is moving to another node, or every node that declares the job is draining"
	}
	r.text = effect + ", because " + cause + "."
	return r
}
