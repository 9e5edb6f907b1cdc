package jobstate

import (
	"slices"
	"time"

	"github.com/rota/rota/failover"
)

// InFuture reports whether no working node's clock can have shown t yet.
func InFuture(t, now time.Time) bool { return t.After(now.Add(failover.SkewAllowance)) }

// NotInFuture returns the timeline with the edits and pauses that lie in the future moved to
// the present, and whether there were any. A wrong clock stored them, and until their time
// the job would keep its former schedule, or not run at all.
func (t Timeline) NotInFuture(now time.Time) (_ Timeline, changed bool) {
	correct := func(times ...*time.Time) {
		for _, at := range times {
			if InFuture(*at, now) {
				*at, changed = now, true
			}
		}
	}
	correct(&t.Edited, &t.Forgotten, &t.ResizeBegan)
	t.Former, t.Pauses, t.ShardPauses = slices.Clone(t.Former), slices.Clone(t.Pauses), slices.Clone(t.ShardPauses)
	for i := range t.Former {
		correct(&t.Former[i].Until)
	}
	for _, pauses := range [][]Pause{t.Pauses, t.ShardPauses} {
		for i := range pauses {
			correct(&pauses[i].From, &pauses[i].To)
		}
	}
	return t, changed
}
