package ledger

import (
	"slices"
	"time"
)

// disruption is a crash, a lease lapse or a drain timeout: what P3 allows a repeat for.
type disruption struct {
	process string
	lapse   bool
	// span is when a run must have been in progress to be hit by it.
	span
}

// processHistory is what happened to one process.
type processHistory struct {
	// stopped is when it was told to drain, and died when it was killed.
	stopped, died time.Time
	freezes       []span
	steps         []Event
}

func (c *checker) processHistory(process string) *processHistory {
	if c.processes[process] == nil {
		c.processes[process] = &processHistory{}
	}
	return c.processes[process]
}

// addFreeze merges the harness's and the process's own records of one freeze.
func (f *processHistory) addFreeze(s span) {
	for i := range f.freezes {
		if known := &f.freezes[i]; known.overlaps(s.from, s.to) {
			known.from = slices.MinFunc([]time.Time{known.from, s.from}, time.Time.Compare)
			known.to = slices.MaxFunc([]time.Time{known.to, s.to}, time.Time.Compare)
			return
		}
	}
	f.freezes = append(f.freezes, s)
}

func (c *checker) gatherDisruptions() {
	crash := func(process string, s span) {
		c.disruptions = append(c.disruptions, disruption{process: process, span: s})
	}
	for _, action := range c.Actions {
		switch action.Kind {
		case Kill:
			c.processHistory(action.Target).died = action.From
			crash(action.Target, action.span())
		case Stop:
			c.processHistory(action.Target).stopped = action.From
			if timeout := action.From.Add(c.DrainTimeout); !action.To.Before(timeout) {
				crash(action.Target, span{timeout, action.To})
			}
		case Freeze:
			c.processHistory(action.Target).addFreeze(action.span())
		case Revoke:
			c.revocations = append(c.revocations, action.span().widen(0, c.LeaseTTL+noticeDelay))
		}
	}
	lapses := map[string][]time.Time{}
	for i := range c.Events {
		switch e := &c.Events[i]; {
		case e.Outcome == Fatal:
			c.processHistory(e.Process).died = e.At
			// Other handlers may start before the kill takes effect.
			crash(e.Process, span{e.At, e.At.Add(noticeDelay)})
		case e.Kind == Stalled:
			c.processHistory(e.Process).addFreeze(span{e.Began, e.At})
		case e.Kind == Stepped:
			c.processHistory(e.Process).steps = append(c.processHistory(e.Process).steps, *e)
		case e.Kind == Lapsed:
			c.processHistory(e.Process)
			lapses[e.Process] = append(lapses[e.Process], e.At)
		}
	}
	for process, f := range c.processes {
		c.gatherLapses(process, f.freezes, lapses[process])
	}
	slices.SortFunc(c.disruptions, func(a, b disruption) int { return a.to.Compare(b.to) })
}

// gatherLapses counts a long freeze and the report that follows it as one lapse.
func (c *checker) gatherLapses(process string, freezes []span, reports []time.Time) {
	for _, freeze := range freezes {
		if freeze.to.Sub(freeze.from) < c.LeaseTTL/2 {
			continue
		}
		freeze = freeze.widen(0, noticeDelay)
		if i := slices.IndexFunc(reports, freeze.holds); i >= 0 {
			reports = slices.Delete(reports, i, i+1)
		}
		c.disruptions = append(c.disruptions, disruption{process, true, freeze})
	}
	for _, at := range reports {
		lapse := span{at, at}.widen(noticeDelay, noticeDelay)
		// A node is slow to learn of a revocation, or to give up on a hand-over.
		if stopped := c.processHistory(process).stopped; c.revoked(at) || !stopped.IsZero() && at.After(stopped) {
			lapse = lapse.widen(c.LeaseTTL, 0)
		}
		c.disruptions = append(c.disruptions, disruption{process, true, lapse})
	}
}

func (c *checker) revoked(at time.Time) bool {
	return slices.ContainsFunc(c.revocations, func(s span) bool { return s.holds(at) })
}

// allowance hands out each disruption at most once, for one shard.
type allowance struct {
	disruptions []disruption
	spent       map[int]bool
}

func (c *checker) allowance() allowance { return allowance{c.disruptions, map[int]bool{}} }

// spend takes the earliest disruption between two times. A process of "" stands for any.
func (a allowance) spend(process string, from, to time.Time) bool {
	for i, m := range a.disruptions {
		if !a.spent[i] && (process == "" || m.process == process) && m.overlaps(from, to) {
			a.spent[i] = true
			return true
		}
	}
	return false
}

// hasAction reports whether the harness did one of these to the target between two times.
func (c *checker) hasAction(target string, from, to time.Time, kinds ...ActionKind) bool {
	return slices.ContainsFunc(c.Actions, func(action Action) bool {
		return action.Target == target && slices.Contains(kinds, action.Kind) && action.span().overlaps(from, to)
	})
}
