package ledger

import (
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/job"
)

// Listing is what Client.OpenWindows said of all jobs and recurring tasks.
type Listing struct {
	// The end of every run that ended before StoredBy had been stored when the calls began.
	StoredBy time.Time
	Open     []OpenRange
}

// OpenRange is consecutive open windows of a shard, or of a Task of a queue.
type OpenRange struct {
	Job, Task     string
	Shard, Shards int
	// The windows cover (Since, Last], and the first ends at First.
	Since, First, Last time.Time
}

func (r OpenRange) of(a *Attempt) bool {
	return r.Job == a.Job && r.Task == a.TaskID && (r.Task != "" || r.Shard == a.Shard && r.Shards == a.Shards)
}

// holds reports whether the attempt's window lies in the range. A trigger's lies only in its own.
func (r OpenRange) holds(a *Attempt) bool {
	return r.of(a) && within(a, r.Since, r.Last)
}

func within(a *Attempt, since, until time.Time) bool {
	return !a.Since.Before(since) && !a.ScheduledAt.After(until) && a.Since.Equal(a.ScheduledAt) == since.Equal(until)
}

// fixes reports whether the attempt succeeded after one that had not, and covered all of its window.
func (a *Attempt) fixes(failed *Attempt) bool {
	return a.succeeded() && a.Start.After(failed.Start) && a.TaskID == failed.TaskID &&
		(a.TaskID != "" || a.Shard == failed.Shard && a.Shards == failed.Shards) && within(failed, a.Since, a.ScheduledAt)
}

// checkOpen is P10: a window whose last attempt failed is listed or has been run again with
// success, and a window that is listed has not succeeded since it last failed.
func (c *checker) checkOpen(spec job.Spec, attempts []*Attempt) {
	if len(c.Listings) == 0 {
		return
	}
	// Only a repeat or a requested run can fix a window, which spares a search through all.
	again := slices.DeleteFunc(slices.Clone(attempts), func(a *Attempt) bool { return !a.Recovered && a.Attempt == 1 })
	unsuccessful := slices.DeleteFunc(slices.Clone(attempts), (*Attempt).succeeded)
	for _, failed := range unsuccessful {
		if !failed.closed(spec.Retries) {
			continue
		}
		c.report.Failures++
		fixed := slices.ContainsFunc(again, func(a *Attempt) bool { return a.fixes(failed) })
		for _, l := range c.Listings {
			if !fixed && failed.End.Before(l.StoredBy) && !slices.ContainsFunc(l.Open, func(r OpenRange) bool { return r.holds(failed) }) {
				c.fail(NotForgotten, failed, "ran out of retries, and is neither open nor run again with success")
				break
			}
		}
	}
	for _, l := range c.Listings {
		for _, r := range l.Open {
			// An at-most-once run may be lost before or after its handler has written its events.
			if r.Job != spec.Name || spec.AtMostOnce {
				continue
			}
			for _, at := range []time.Time{r.First, r.Last} {
				if !slices.ContainsFunc(unsuccessful, func(failed *Attempt) bool {
					return r.holds(failed) && failed.ScheduledAt.Equal(at) &&
						!slices.ContainsFunc(again, func(a *Attempt) bool { return a.fixes(failed) && a.End.Before(l.StoredBy) && !c.mayBeUnstored(a) })
				}) {
					c.report.Violations = append(c.report.Violations, Violation{NotForgotten, r.Job, r.Shard, r.Task, at,
						fmt.Sprintf("the window that ends at %s is listed as open, with no failure that is still to be run again", stamp(at))})
				}
			}
		}
	}
}

// mayBeUnstored reports whether a disruption may have kept the attempt's end from etcd.
func (c *checker) mayBeUnstored(a *Attempt) bool {
	return c.allowance().spend(a.Process, a.Start, a.End.Add(c.LeaseTTL+noticeDelay))
}
