package ledger

import (
	"slices"
	"time"
)

// mishap is a crash, a lease lapse or a drain timeout: what P3 allows a repeat for.
type mishap struct {
	process string
	lapse   bool
	// span is when a run must have been in hand to be hit by it.
	span
}

// fate is what befell one process.
type fate struct {
	// stopped is when it was told to drain, and died when it was killed.
	stopped, died time.Time
	freezes       []span
	steps         []Event
}

func (c *checker) fate(process string) *fate {
	if c.fates[process] == nil {
		c.fates[process] = &fate{}
	}
	return c.fates[process]
}

// addFreeze merges the harness's and the process's own accounts of one freeze.
func (f *fate) addFreeze(s span) {
	for i := range f.freezes {
		if known := &f.freezes[i]; known.meets(s.from, s.to) {
			known.from = slices.MinFunc([]time.Time{known.from, s.from}, time.Time.Compare)
			known.to = slices.MaxFunc([]time.Time{known.to, s.to}, time.Time.Compare)
			return
		}
	}
	f.freezes = append(f.freezes, s)
}

func (c *checker) gatherMishaps() {
	crash := func(process string, s span) {
		c.mishaps = append(c.mishaps, mishap{process: process, span: s})
	}
	for _, act := range c.Acts {
		switch act.Kind {
		case Kill:
			c.fate(act.Target).died = act.From
			crash(act.Target, act.span())
		case Stop:
			c.fate(act.Target).stopped = act.From
			if timeout := act.From.Add(c.DrainTimeout); !act.To.Before(timeout) {
				crash(act.Target, span{timeout, act.To})
			}
		case Freeze:
			c.fate(act.Target).addFreeze(act.span())
		case Revoke:
			c.unguarded = append(c.unguarded, act.span().widen(0, c.LeaseTTL+slack))
		}
	}
	lapses := map[string][]time.Time{}
	for i := range c.Events {
		switch e := &c.Events[i]; {
		case e.Outcome == Fatal:
			c.fate(e.Process).died = e.At
			// Other handlers may start before the kill takes effect.
			crash(e.Process, span{e.At, e.At.Add(slack)})
		case e.Kind == Stalled:
			c.fate(e.Process).addFreeze(span{e.Began, e.At})
		case e.Kind == Stepped:
			c.fate(e.Process).steps = append(c.fate(e.Process).steps, *e)
		case e.Kind == Lapsed:
			c.fate(e.Process)
			lapses[e.Process] = append(lapses[e.Process], e.At)
		}
	}
	for process, f := range c.fates {
		c.gatherLapses(process, f.freezes, lapses[process])
	}
	slices.SortFunc(c.mishaps, func(a, b mishap) int { return a.to.Compare(b.to) })
}

// gatherLapses counts a long freeze and the report that follows it as one lapse.
func (c *checker) gatherLapses(process string, freezes []span, reports []time.Time) {
	for _, freeze := range freezes {
		if freeze.to.Sub(freeze.from) < c.LeaseTTL/2 {
			continue
		}
		freeze = freeze.widen(0, slack)
		if i := slices.IndexFunc(reports, freeze.holds); i >= 0 {
			reports = slices.Delete(reports, i, i+1)
		}
		c.mishaps = append(c.mishaps, mishap{process, true, freeze})
	}
	for _, at := range reports {
		lapse := span{at, at}.widen(slack, slack)
		// A node is slow to learn of a revocation, or to give up on a hand-over.
		if stopped := c.fate(process).stopped; c.revoked(at) || !stopped.IsZero() && at.After(stopped) {
			lapse = lapse.widen(c.LeaseTTL, 0)
		}
		c.mishaps = append(c.mishaps, mishap{process, true, lapse})
	}
}

func (c *checker) revoked(at time.Time) bool {
	return slices.ContainsFunc(c.unguarded, func(s span) bool { return s.holds(at) })
}

// allowance hands out each mishap at most once, for one shard.
type allowance struct {
	mishaps []mishap
	spent   map[int]bool
}

func (c *checker) allowance() allowance { return allowance{c.mishaps, map[int]bool{}} }

// spend takes the earliest mishap between two times. A process of "" stands for any.
func (a allowance) spend(process string, from, to time.Time) bool {
	for i, m := range a.mishaps {
		if !a.spent[i] && (process == "" || m.process == process) && m.meets(from, to) {
			a.spent[i] = true
			return true
		}
	}
	return false
}

// acted reports whether the harness did one of these to the target between two times.
func (c *checker) acted(target string, from, to time.Time, kinds ...ActKind) bool {
	return slices.ContainsFunc(c.Acts, func(act Act) bool {
		return act.Target == target && slices.Contains(kinds, act.Kind) && act.span().meets(from, to)
	})
}
