package explain

import (
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/history"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

const rerunAdvice = "Fix the cause, then rerun it with the same ID and window:"

// openWindows finds, for each shard, the open window that ends at the time or else contains it.
// It has no Outcome if its error is no longer stored.
func (x explainer) openWindows() map[int]window.Failure {
	open := map[int]window.Failure{}
	for _, w := range x.Job.Windows {
		for _, r := range w.Open {
			if r.Until.Before(x.at) || r.Since.After(x.at) {
				continue
			}
			later := window.Ranges{r}.Between(x.at, r.Until) // This includes at least the range's last window.
			found := window.Failure{Window: later[0].Window(0)}
			_, foundBefore := open[w.Shard]
			if !found.At.Equal(x.at) && (foundBefore || !found.Since.Before(x.at) || jobstate.OffSchedule(x.at)) {
				continue
			}
			if i := slices.IndexFunc(w.Errors, func(f window.Failure) bool { return f.At.Equal(found.At) }); i >= 0 {
				found.Outcome, found.Error = w.Errors[i].Outcome, w.Errors[i].Error
			}
			open[w.Shard] = found
		}
	}
	return open
}

// stillOpen explains a time in an open window. History may no longer hold its run.
func (x explainer) stillOpen(w window.Failure, runs []history.Run, detail bool) shardResult {
	if !w.At.Equal(x.at) {
		return shardResult{Failed, "This time is in the window of the run for " + x.Job.Time(w.At) + ", which failed and is still open.", rerunAdvice, rerunLater}
	}
	if i := slices.IndexFunc(runs, func(r history.Run) bool { return r.ScheduledAt.Equal(x.at) && r.Bad() }); i >= 0 {
		return x.finished(&runs[i], detail)
	}
	if w.Outcome == "" {
		return shardResult{Failed, "The run's window is open, but its error is no longer stored.", rerunAdvice, rerunTime}
	}
	return shardResult{Failed, "The run " + pastTense(w.Outcome) + ": " + w.Error, rerunAdvice, rerunTime}
}

// past explains a time that the shard has passed, from the shard's history.
func (x explainer) past(r *status.Record, runs []history.Run, detail bool) shardResult {
	var skip, covering *history.Run
	for i := range runs {
		switch run := &runs[i]; {
		case run.ScheduledAt.Equal(x.at) && run.Outcome != job.Missed:
			return x.finished(run, detail)
		case run.ScheduledAt.Before(x.at) || run.Since.After(x.at) || run.Since.Equal(x.at) && !jobstate.OffSchedule(x.at):
		case run.Outcome == job.Missed && (!run.Since.IsZero() || run.ScheduledAt.Equal(x.at)):
			skip = run
		case run.Outcome != job.Missed && run.Cause == job.Scheduled || run.Cause == job.FollowUp:
			covering = run
		}
	}
	skipped := func(text string) shardResult {
		covered := " The next run's window covers it."
		if covering != nil {
			covered = fmt.Sprintf(" The run for %s covered its window, and %s.", x.Job.Time(covering.ScheduledAt), pastTense(covering.Outcome))
		}
		return shardResult{Skipped, text + covered, "If this time still needs a run of its own:", rerunTime}
	}
	parsed := x.Job.Parsed
	_, paused := parsed.ForShard(r.Index).PauseAt(x.at)
	switch {
	case skip != nil && skip.Cause != job.Scheduled:
		return shardResult{verdict: Unknown, text: "History holds no run for this time, and " + skip.Error + "."}
	case jobstate.OffSchedule(x.at):
		return shardResult{verdict: Unknown, text: "This trigger was not for the shard, or history no longer holds its run."}
	case skip != nil:
		return skipped("The run was skipped: " + skip.Error + ".")
	case paused:
		return skipped("The run was skipped, because it was due during a pause.")
	case covering != nil:
		return skipped("The run was merged into a later one, because the shard was busy or had no node.")
	case x.progressAhead(r):
		return shardResult{verdict: Blocked, text: "The run did not start, because the shard's progress is stored as a time in the future."}
	case !x.at.After(parsed.Created) && r.RequestedSuccesses == 0 && parsed.Generation == 1:
		return shardResult{Skipped, "This time is before the job was first declared.", "To run it now:", rerunTime}
	case !x.at.After(parsed.Edited):
		return shardResult{verdict: Unknown, text: "This time is before the schedule was last changed, and history holds no run for it."}
	}
	return shardResult{verdict: Unknown, text: "The shard has passed this time, and history no longer holds the run. Its window is not open."}
}

func (x explainer) progressAhead(r *status.Record) bool {
	return slices.ContainsFunc(x.Status.Reasons, func(reason status.Reason) bool {
		return reason.Kind == status.KindProgressAhead && slices.Contains(reason.Shards, r.Index)
	})
}

func (x explainer) finished(run *history.Run, detail bool) shardResult {
	text := "The run " + pastTense(run.Outcome)
	if run.Cause == job.Rerun || run.Cause == job.Backfill {
		text += " in a " + string(run.Cause)
	}
	if detail && run.Node != "" && run.Outcome != job.Lost {
		text += " on " + run.Node
	}
	if run.Attempts > 1 {
		text += fmt.Sprintf(" at attempt %d", run.Attempts)
	}
	switch {
	case run.Closed:
		return shardResult{verdict: Closed, text: text + ", but its window has since been dismissed, superseded or covered by another run. The error was: " + run.Error}
	case run.Outcome != job.Succeeded:
		return shardResult{Failed, text + ": " + run.Error, rerunAdvice, rerunTime}
	case detail:
		text += fmt.Sprintf(". It started at %s and took %v", x.Job.Time(run.Started.Truncate(time.Millisecond)), run.Took.Round(time.Microsecond))
	}
	return shardResult{verdict: Succeeded, text: text + "."}
}

func pastTense(outcome job.Outcome) string {
	if outcome == job.Lost {
		return "was lost"
	}
	return string(outcome)
}
