package ledger

import "time"

// checkRepeats is P3. A start of a run that has started before is a retry, the
// continuation after a yield, or a repeat. Each disruption of its former process allows one repeat.
func (c *checker) checkRepeats(s *shard) {
	allowance := c.allowance()
	latest := map[string]*Attempt{}
	var previous time.Time
	for _, a := range s.owned {
		if before := latest[a.ID]; before == nil {
			c.checkFirst(a, previous)
		} else {
			c.checkRepeat(s, before, a, allowance)
		}
		latest[a.ID], previous = a, a.Start
	}
}

func (c *checker) checkFirst(a *Attempt, previous time.Time) {
	if a.Attempt != 1 || a.Checkpoint != "" {
		c.fail(BoundedRepeats, a, "first started as attempt %d with checkpoint %q", a.Attempt, a.Checkpoint)
	}
	if a.Recovered && !c.replayedAhead(a) && !c.allowance().spend("", previous, a.Start) {
		c.fail(BoundedRepeats, a, "is Recovered, with no crash, lapse or drain timeout")
	}
}

func (c *checker) checkRepeat(s *shard, before, a *Attempt, allowance allowance) {
	if a.ID != before.ID {
		c.fail(BoundedRepeats, a, "came back with another ID than %s", before.ID)
	}
	if !a.Since.Equal(before.Since) || !a.ScheduledAt.Equal(before.ScheduledAt) {
		c.fail(BoundedRepeats, a, "came back with another window")
	}
	saved := Steps(before.Run)
	if n := len(before.Saves); n > 0 {
		saved = before.Saves[n-1].Steps
	}
	if Steps(a.Run) < saved {
		c.fail(BoundedRepeats, a, "resumed from checkpoint %d, after %d was saved", Steps(a.Run), saved)
	}

	switch {
	case before.Outcome == Failed && a.Attempt == before.Attempt+1 && before.Attempt <= s.spec.Retries:
		c.report.Retries++
	case a.Attempt != before.Attempt:
		c.fail(BoundedRepeats, a, "is attempt %d, after attempt %d was %q", a.Attempt, before.Attempt, before.Outcome)
	case !a.Recovered:
		c.fail(BoundedRepeats, a, "was repeated without Recovered")
	case before.Outcome == Yielded:
		c.report.Yields++
	case s.spec.AtMostOnce:
		c.fail(BoundedRepeats, a, "was repeated, although it is at most once")
	case !allowance.spend(before.Process, before.Start, a.Start):
		c.fail(BoundedRepeats, a, "was repeated, with no crash, lapse or drain timeout of %s to account for it", before.Process)
	default:
		c.report.Repeats++
	}
}
