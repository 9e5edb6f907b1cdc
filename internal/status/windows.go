package status

import (
	"cmp"
	"slices"
	"time"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

// Windows is the stored record of the open windows of one shard, failed trigger or recurring Task.
type Windows struct {
	window.Windows
	window.Subject
	Task     string
	Revision int64
}

// OpenRange is consecutive open windows of one shard or recurring task.
type OpenRange struct {
	Job string `json:"job"`
	// Shard and Shards are those that the runs had, whatever the job has now.
	Shard  int `json:"shard"`
	Shards int `json:"shards"`
	// TaskID is set for a recurring task. Job is then its queue.
	TaskID string `json:"taskID,omitempty"`
	// The windows cover (Since, Last], and the first ends at First. A failed trigger has
	// the same time in all three. They are zero if the windows are not known; Error then says why.
	Since time.Time `json:"since,omitzero"`
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
	Count int       `json:"count"`
	// Joined means that there were too many separate ranges, so this one also holds
	// windows that had succeeded.
	Joined bool `json:"joined,omitempty"`
	// Outcome and Error are those of the newest failure in the range. They are kept only
	// for the three newest failures of a shard or task.
	Outcome job.Outcome `json:"outcome,omitempty"`
	Error   string      `json:"error,omitempty"`
}

// WindowFilter is rota.WindowFilter.
type WindowFilter struct {
	Shards   []int
	TaskID   string
	From, To time.Time
}

// Validate refuses a filter that makes no sense for a job, or for a queue.
func (f WindowFilter) Validate(isQueue bool) error {
	switch {
	case len(f.Shards) > 0 && slices.Min(f.Shards) < 0:
		return errkind.NotFoundf("there is no shard %d", slices.Min(f.Shards))
	case len(f.Shards) > 0 && isQueue:
		return errkind.Invalidf("it is a queue, whose windows are picked by task or time and not by shard")
	case !f.To.IsZero() && f.To.Before(f.From):
		return errkind.Invalidf("To, %s, is before From, %s", names.Time(f.To), names.Time(f.From))
	}
	return names.RefuseEmpty(f.Shards)
}

// Bounded reports whether the filter picks by time. It then leaves out failures whose windows are not known.
func (f WindowFilter) Bounded() bool { return !f.From.IsZero() || !f.To.IsZero() }

// PickWindows returns the records of the filter's shards or task. The one with the oldest window comes first.
func (j *Job) PickWindows(f WindowFilter) []Windows {
	shards := names.SortedSet(f.Shards)
	records := slices.DeleteFunc(slices.Clone(j.Windows), func(w Windows) bool {
		_, listed := slices.BinarySearch(shards, w.Shard)
		return len(shards) > 0 && !listed || f.TaskID != "" && f.TaskID != w.Task
	})
	oldest := func(w *Windows) (since time.Time) {
		if len(w.Open) > 0 {
			return w.Open[0].Since
		}
		return since
	}
	slices.SortStableFunc(records, func(a, b Windows) int { return cmp.Or(oldest(&a).Compare(oldest(&b)), a.Shard-b.Shard) })
	return records
}

// OpenRanges lists the open windows that the filter picks, oldest first.
func (j *Job) OpenRanges(f WindowFilter) (open []OpenRange) {
	for _, w := range j.PickWindows(f) {
		subject := OpenRange{Job: j.Name, Shard: w.Shard, Shards: w.Shards, TaskID: w.Task}
		if w.Missing != "" && !f.Bounded() {
			missing := subject
			missing.Count, missing.Error = 1, w.Missing
			open = append(open, missing)
		}
		for _, r := range w.Open.Between(f.From, f.To) {
			listed := subject
			listed.Since, listed.First, listed.Last, listed.Count, listed.Joined = r.Since, r.Window(0).At, r.Until, r.Count(), r.Joined
			for _, failure := range w.Errors {
				if (window.Ranges{r}).Has(failure.Window) {
					listed.Outcome, listed.Error = failure.Outcome, failure.Error
				}
			}
			open = append(open, listed)
		}
	}
	slices.SortStableFunc(open, func(a, b OpenRange) int { return cmp.Or(a.First.Compare(b.First), a.Shard-b.Shard) })
	return open
}

// Summarize joins ranges, which come oldest first, into one. It has their total Count, the earliest
// First that is known, and the Last and Error of the newest.
func Summarize(open []OpenRange) (sum OpenRange) {
	for _, r := range open {
		sum.Count += r.Count
		sum.First = cmp.Or(sum.First, r.First)
		if r.Last.After(sum.Last) {
			sum.Last, sum.Error = r.Last, r.Error
		}
	}
	return sum
}
