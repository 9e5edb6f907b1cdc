package ledger

import (
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/job"
)

// Replay is one call of Client.Rerun or Client.Backfill. The ranges of one job's
// backfills must not overlap.
type Replay struct {
	Job   string
	Cause job.Cause
	// First and Last bound the scheduled times that it asks for, or those that it was told
	// once it is Acknowledged. They are zero for a rerun of whatever has failed.
	First, Last time.Time
	// Acknowledged means that the call returned no error. Any other may have taken effect.
	Acknowledged bool
	From         time.Time
	// Cancel is the answer to a Client.CancelRequest, if there was one, and Cancelled its time.
	Cancel    Answer
	Cancelled time.Time
}

func (r Replay) holds(a *Attempt) bool {
	return r.Job == a.Job && r.Cause == a.Run.Cause && !a.Start.Before(r.From) && span{r.First, r.Last}.holds(a.ScheduledAt)
}

// replayed reports whether the attempt is for a rerun or a backfill.
func (a *Attempt) replayed() bool { return a.Run.Cause == job.Rerun || a.Run.Cause == job.Backfill }

// replayedAhead reports whether a rerun or backfill reached a scheduled run's time before the
// run did, as one can in a pause. The run may then be a repeat.
func (c *checker) replayedAhead(a *Attempt) bool {
	return slices.ContainsFunc(c.Replays, func(r Replay) bool {
		return r.Job == a.Job && r.From.Before(a.Start) && !r.Last.Before(a.ScheduledAt) && !r.First.After(a.Start)
	})
}

func withoutReplays(attempts []*Attempt) []*Attempt {
	return slices.DeleteFunc(slices.Clone(attempts), (*Attempt).replayed)
}

// checkReplays compares a job's reruns and backfills with the calls that asked for them.
func (c *checker) checkReplays(spec job.Spec, attempts []*Attempt) {
	replays := slices.DeleteFunc(slices.Clone(attempts), func(a *Attempt) bool { return !a.replayed() })
	byID := map[string][]*Attempt{}
	for _, a := range replays {
		byID[a.ID] = nil
	}
	for _, a := range attempts {
		if same, replayed := byID[a.ID]; replayed {
			byID[a.ID] = append(same, a)
		}
	}
	for _, same := range byID {
		for _, a := range same {
			if first := same[0]; !a.Since.Equal(first.Since) || a.Shards != first.Shards {
				c.fail(SameWindow, a, "has the window from %s among %d shards, and first had that from %s among %d",
					stamp(a.Since), a.Shards, stamp(first.Since), first.Shards)
			}
		}
		c.checkAsked(spec, same, job.Rerun)
		c.checkAsked(spec, same, job.Backfill)
	}
	for _, r := range c.Replays {
		if r.Job == spec.Name && r.Cancel == Done {
			c.checkCancelledReplay(r, replays)
		}
	}
}

// checkAsked allows one run of an ID for each call. Any further start falls under P3.
func (c *checker) checkAsked(spec job.Spec, same []*Attempt, cause job.Cause) {
	// An at-most-once run may be lost before its handler could say so.
	mayBeOpen := spec.AtMostOnce || slices.ContainsFunc(same, func(a *Attempt) bool { return !a.succeeded() })
	allowance, spent := c.allowance(), map[int]bool{}
	spendCall := func(a *Attempt) bool {
		for i, r := range c.Replays {
			if !spent[i] && (r.holds(a) || mayBeOpen && r.Last.IsZero() && r.Job == a.Job && r.Cause == cause && r.From.Before(a.Start)) {
				spent[i] = true
				return true
			}
		}
		return false
	}
	var before *Attempt
	for _, a := range byToken(same) {
		if a.Run.Cause != cause {
			continue
		}
		switch {
		case !a.Recovered:
			c.fail(AsRequested, a, "is a %s without Recovered", cause)
		case before != nil && (a.Attempt > 1 || !before.closed(spec.Retries) && !spec.AtMostOnce):
			c.checkRepeat(&shard{spec: spec}, before, a, allowance)
		case before != nil && !spec.AtMostOnce && allowance.spend(before.Process, before.Start, a.Start):
			c.report.Repeats++
		case spendCall(a):
			c.report.Replays++
		default:
			c.fail(AsRequested, a, "is a %s that nobody had asked for", cause)
		}
		before = a
	}
}

// checkCancelledReplay allows each shard only the one run that it had taken up.
func (c *checker) checkCancelledReplay(r Replay, replays []*Attempt) {
	c.report.ReplaysCancelled++
	started, late := map[string]bool{}, map[int]int{}
	for _, a := range replays {
		if !r.holds(a) || started[a.ID] {
			continue
		}
		started[a.ID] = true
		if a.Start.After(r.Cancelled) && !c.frozenBeforeStart(a) {
			late[a.Shard]++
			if late[a.Shard] == 2 {
				c.fail(CancelHolds, a, "is the shard's second run of a %s that was cancelled at %s", r.Cause, stamp(r.Cancelled))
			}
		}
	}
}

// missingReplays returns those from before a rest whose last time has not run on every shard.
// A crash may cost an at-most-once job one without trace.
func missingReplays(h History, rest Rest, spec job.Spec, attempts []*Attempt) (violations []Violation) {
	attempts = slices.DeleteFunc(slices.Clone(attempts), func(a *Attempt) bool { return !a.replayed() })
	for _, r := range h.Replays {
		if r.Job != spec.Name || spec.AtMostOnce || !r.Acknowledged || r.Last.IsZero() || r.From.After(rest.From) ||
			r.Cancel == Done || r.Cancel == TimedOut {
			continue
		}
		last := fire(slices.DeleteFunc(slices.Clone(attempts), func(a *Attempt) bool { return !r.holds(a) || !a.ScheduledAt.Equal(r.Last) }))
		if len(last) == 0 || !last.everyShard(func(a *Attempt) bool { return a.closed(spec.Retries) }) {
			violations = append(violations, Violation{AsRequested, r.Job, 0, "", r.From,
				fmt.Sprintf("has not made the %s of %s on every shard", r.Cause, stamp(r.Last))})
		}
	}
	return violations
}
