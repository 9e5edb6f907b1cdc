package rota

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/window"
)

const (
	rerunAdvice = "Fix the cause, then run it again with its ID and window:"
	// rerunOpen is the verb of a story whose command reruns the open window that the fire lies in.
	rerunOpen = "rerun open"
)

// openAt finds, for each shard, the open window that ends at the fire or else holds it.
// It has no Outcome if its error is no longer stored.
func (q *inquiry) openAt() map[int]window.Failure {
	open := map[int]window.Failure{}
	for _, w := range q.Windows {
		for _, r := range w.Open {
			if r.Until.Before(q.at) || r.Since.After(q.at) {
				continue
			}
			from := window.Ranges{r}.Between(q.at, r.Until) // It holds at least the range's last window.
			found := window.Failure{Window: from[0].Window(0)}
			_, other := open[w.ID.Shard]
			if !found.At.Equal(q.at) && (other || !found.Since.Before(q.at) || jobstate.OffSchedule(q.at)) {
				continue
			}
			if i := slices.IndexFunc(w.Errors, func(f window.Failure) bool { return f.At.Equal(found.At) }); i >= 0 {
				found.Outcome, found.Error = w.Errors[i].Outcome, w.Errors[i].Error
			}
			open[w.ID.Shard] = found
		}
	}
	return open
}

// stillOpen tells of a fire in an open window, which history may have dropped.
func (q *inquiry) stillOpen(w window.Failure, runs []RunRecord, detail bool) story {
	if !w.At.Equal(q.at) {
		return story{VerdictFailed, "It lies in the window of the run for " + q.stamp(w.At) + ", which failed and is still open.", rerunAdvice, rerunOpen}
	}
	if i := slices.IndexFunc(runs, func(r RunRecord) bool { return r.ScheduledAt.Equal(q.at) && r.Bad() }); i >= 0 {
		return q.ran(&runs[i], detail)
	}
	if w.Outcome == "" {
		return story{VerdictFailed, "Its window is open, but its error is no longer stored.", rerunAdvice, "rerun"}
	}
	return story{VerdictFailed, "The run " + pastTense(w.Outcome) + ": " + w.Error, rerunAdvice, "rerun"}
}

// noteOpenWindows points at the open windows, unless the findings tell of them all.
func (q *inquiry) noteOpenWindows() {
	var filter WindowFilter
	var flags []string
	if shard := q.Question.Shard; shard != nil {
		filter.Shards, flags = []int{*shard}, []string{"--shard", strconv.Itoa(*shard)}
	}
	open := openRanges(q.Windows, filter)
	if slices.ContainsFunc(open, func(r OpenRange) bool { return r.Count > 1 || r.Last.IsZero() || !r.Last.Equal(q.at) }) {
		q.note(q.openWindowsFinding(open, flags...))
	}
}

// openWindowsFinding sums up some ranges, which come oldest first.
func (q *inquiry) openWindowsFinding(open []OpenRange, flags ...string) Finding {
	count, known := 0, slices.DeleteFunc(slices.Clone(open), func(r OpenRange) bool { return r.Last.IsZero() })
	for _, r := range open {
		count += r.Count
	}
	f := Finding{
		Verdict: VerdictFailed, Text: fmt.Sprintf("%d windows have failed and are still open", count),
		Advice:  "`rota windows` lists them, and `rota dismiss` closes those that need no run. To rerun them, oldest first:",
		Command: q.command("rerun", q.name, append(flags, "--failed")...),
	}
	if count == 1 {
		f.Text = "1 window has failed and is still open"
	}
	if len(known) == 0 {
		f.Text += ": " + open[0].Error
		f.Advice, f.Command = "Backfill that time if need be, and then dismiss it:", q.command("dismiss", q.name, flags...)
		return f
	}
	f.Text += ". The oldest is that of the run for " + q.stamp(known[0].First) + "."
	if newest := slices.MaxFunc(known, func(a, b OpenRange) int { return a.Last.Compare(b.Last) }); newest.Error != "" {
		f.Text += " The newest error: " + newest.Error
	}
	return f
}
