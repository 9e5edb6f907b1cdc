package ledger

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Report is Check's verdict.
type Report struct {
	// Violations are oldest first.
	Violations []Violation
	// Runs counts distinct runs of jobs. Repeats, Retries and Yields count further
	// starts of them, and of tasks.
	Runs, Repeats, Retries, Yields int
	// Cancelled counts attempts cancelled by a lapse or a drain timeout.
	Cancelled int
	// Lost counts the places where at-most-once runs were cut short or never started.
	Lost  int
	Tasks TaskCounts
	// Triggers counts those that ran, Rounds the fires that follow-ups followed.
	Triggers, Rounds, SubTasks int
	// Failures counts the runs whose last attempt failed, Replays the runs of reruns and
	// backfills, and ReplaysCancelled the cancels of those that succeeded.
	Failures, Replays, ReplaysCancelled int
	// Broadcasts and Recurrences count the runs of broadcasts and of recurring tasks.
	Broadcasts, Recurrences int

	history History
}

// TaskCounts sums up a history's calls.
type TaskCounts struct {
	// Submitted counts task IDs, and Edits the later puts that were acknowledged.
	Submitted, Edits int
	// CancelsLost counts the cancels that found the task started or gone.
	CancelsWon, CancelsLost int
	// TimedOut counts calls of any kind.
	TimedOut int
}

func (n *TaskCounts) count(call Call, first bool) {
	if first {
		n.Submitted++
	}
	switch {
	case call.Answer == TimedOut:
		n.TimedOut++
	case call.Kind == Cancel && call.Answer == Done:
		n.CancelsWon++
	case call.Kind == Cancel:
		n.CancelsLost++
	case call.Kind == Put && call.Answer == Done && !first:
		n.Edits++
	}
}

// String gives the counts.
func (r Report) String() string {
	text := fmt.Sprintf("%d runs, %d repeats, %d retries, %d yields, %d cancelled, %d lost at most once",
		r.Runs, r.Repeats, r.Retries, r.Yields, r.Cancelled, r.Lost)
	if r.Triggers+r.Rounds > 0 {
		text += fmt.Sprintf(", %d triggers, %d follow-up rounds, %d sub-tasks", r.Triggers, r.Rounds, r.SubTasks)
	}
	if r.Failures+r.Replays > 0 {
		text += fmt.Sprintf(", %d out of retries, %d rerun or backfilled, %d requests cancelled", r.Failures, r.Replays, r.ReplaysCancelled)
	}
	if r.Broadcasts+r.Recurrences > 0 {
		text += fmt.Sprintf(", %d runs of broadcasts, %d runs of recurring tasks", r.Broadcasts, r.Recurrences)
	}
	if n := r.Tasks; n.Submitted > 0 {
		text += fmt.Sprintf(", %d tasks, %d edits, %d cancels won, %d cancels lost, %d calls timed out",
			n.Submitted, n.Edits, n.CancelsWon, n.CancelsLost, n.TimedOut)
	}
	return fmt.Sprintf("%s, %d violations", text, len(r.Violations))
}

// Err returns nil if every promise was kept. Otherwise it gives the seed, the first
// violations, and the history of the first one's shard or task.
func (r Report) Err() error {
	const listed = 10
	if len(r.Violations) == 0 {
		return nil
	}
	var b strings.Builder
	fmt.Fprintf(&b, "seed %d: %d violations\n", r.history.Seed, len(r.Violations))
	for _, v := range r.Violations[:min(len(r.Violations), listed)] {
		fmt.Fprintln(&b, v)
	}
	first := r.Violations[0]
	fmt.Fprintf(&b, "history of %s:\n", first.subject())
	for _, line := range r.history.around(first) {
		fmt.Fprintf(&b, "  %s  %s\n", stamp(line.at), line.text)
	}
	return errors.New(b.String())
}

func (v Violation) String() string {
	return fmt.Sprintf("%s  %s: %s: %s", stamp(v.At), v.Promise, v.subject(), v.Detail)
}

func (v Violation) subject() string {
	if v.Task != "" {
		return fmt.Sprintf("%s task %s", v.Job, v.Task)
	}
	return fmt.Sprintf("%s shard %d", v.Job, v.Shard)
}

type line struct {
	at   time.Time
	text string
}

// around returns the shard's or task's history near a violation, and all that happened to the
// cluster meanwhile.
func (h History) around(v Violation) []line {
	const before, after = 20, 5
	attempts := slices.DeleteFunc(Attempts(h.Events), func(a *Attempt) bool {
		return a.Job != v.Job || a.TaskID != v.Task || v.Task == "" && a.Shard != v.Shard
	})
	i, _ := slices.BinarySearchFunc(attempts, v.At, func(a *Attempt, t time.Time) int { return a.Start.Compare(t) })
	shown := span{v.At, v.At}
	var lines []line
	for _, a := range attempts[max(0, i-before):min(len(attempts), i+after)] {
		text := fmt.Sprintf("%s runs (%s, %s] shards=%d token=%d attempt=%d recovered=%t checkpoint=%q",
			a.Process, stamp(a.Since), stamp(a.ScheduledAt), a.Shards, a.Token, a.Attempt, a.Recovered, a.Checkpoint)
		if !a.End.IsZero() {
			text += fmt.Sprintf(": %s at %s %s", a.Outcome, stamp(a.End), a.Cause)
		}
		if lines = append(lines, line{a.Start, text}); a.Start.Before(shown.from) {
			shown.from = a.Start
		}
	}
	for _, call := range h.Calls {
		if call.Queue == v.Job && call.Task.ID == v.Task {
			lines = append(lines, line{call.From, call.String()})
		}
	}
	shown = shown.widen(h.LeaseTTL, h.LeaseTTL)
	for _, action := range h.Actions {
		if shown.overlaps(action.From, action.To) {
			lines = append(lines, line{action.From, fmt.Sprintf("* %s %s until %s", action.Kind, action.Target, stamp(action.To))})
		}
	}
	for _, e := range h.Events {
		if e.Run.ID == "" && shown.holds(e.At) {
			lines = append(lines, line{e.At, fmt.Sprintf("* %s %s", e.Process, e.Kind)})
		}
	}
	slices.SortStableFunc(lines, func(a, b line) int { return a.at.Compare(b.at) })
	return lines
}

func stamp(t time.Time) string { return t.UTC().Format("15:04:05.000") }
