package ledger

import (
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/job"
)

// layout is a stretch of a job's fires, (from, to], with one shard count.
type layout struct {
	shards int
	span
}

// layouts is P6, and returns the job's layouts in order.
func (c *checker) layouts(attempts []*Attempt) []layout {
	attempts = slices.Clone(attempts)
	slices.SortStableFunc(attempts, func(a, b *Attempt) int { return a.ScheduledAt.Compare(b.ScheduledAt) })
	var layouts []layout
	for _, a := range attempts {
		if a.Shard < 0 || a.Shard >= a.Shards {
			c.fail(OneShardCount, a, "is shard %d of %d", a.Shard, a.Shards)
		}
		if layouts == nil {
			layouts = []layout{{a.Shards, span{a.Since, a.ScheduledAt}}}
		}
		switch last := &layouts[len(layouts)-1]; {
		case a.Shards == last.shards:
			last.to = a.ScheduledAt
		case a.ScheduledAt.Equal(last.to):
			c.fail(OneShardCount, a, "saw %d shards, and another run of that fire saw %d", a.Shards, last.shards)
		default:
			layouts = append(layouts, layout{a.Shards, span{last.to, a.ScheduledAt}})
		}
	}
	return layouts
}

// checkWindows is P2: within each layout, every shard's windows cover it exactly once. Only
// the last layout may end at different times on its shards, which NotCaughtUp looks at.
func (c *checker) checkWindows(spec job.Spec, layouts []layout, shards map[int]*shard) {
	most := 0
	for _, l := range layouts {
		most = max(most, l.shards)
	}
	for index := range most {
		t := coverage{checker: c, spec: spec, index: index, losses: c.allowance()}
		if s := shards[index]; s != nil {
			t.runs = s.runs
		}
		for i, l := range layouts {
			if index < l.shards {
				t.cover(l, i == len(layouts)-1)
			}
		}
	}
}

// coverage walks through one shard's runs.
type coverage struct {
	*checker
	spec   job.Spec
	index  int
	runs   [][]*Attempt
	losses allowance
	// previous is when the last run that was walked through started.
	previous time.Time
}

func (t *coverage) cover(l layout, open bool) {
	covered := l.from
	for ; len(t.runs) > 0 && !t.runs[0][0].ScheduledAt.After(l.to); t.runs = t.runs[1:] {
		a := t.runs[0][0]
		switch {
		case !a.Since.Before(a.ScheduledAt):
			t.fail(NoGaps, a, "has an empty window")
		case a.Since.Before(covered):
			t.fail(NoGaps, a, "reaches back to %s, but time was covered up to %s", stamp(a.Since), stamp(covered))
		case a.Since.After(covered):
			t.gap(span{covered, a.Since})
		}
		covered, t.previous = a.ScheduledAt, a.Start
	}
	if !open && covered.Before(l.to) {
		t.gap(span{covered, l.to})
	}
}

// gap allows an at-most-once run to be lost before its handler could say so. Its
// owner may have started nothing at all, so any process's disruption will do.
func (t *coverage) gap(s span) {
	until := t.Events[len(t.Events)-1].At
	if len(t.runs) > 0 {
		until = t.runs[0][0].Start
	}
	if t.spec.AtMostOnce && t.losses.spend("", t.previous, until) {
		t.report.Lost++
		return
	}
	detail := fmt.Sprintf("no run covers (%s, %s]", stamp(s.from), stamp(s.to))
	t.report.Violations = append(t.report.Violations, Violation{NoGaps, t.spec.Name, t.index, "", s.to, detail})
}

// checkRuns is the rest of P2: a shard moves on only from a run that has made its last
// attempt, and under CatchUpAll only an operator can deny a fire its own run.
func (c *checker) checkRuns(s *shard) {
	c.report.Runs += len(s.runs)
	for i, run := range s.runs {
		first, last := run[0], run[len(run)-1]
		switch {
		case last.closed(s.spec.Retries) || i == len(s.runs)-1:
		case s.spec.AtMostOnce && c.allowance().spend(last.Process, last.Start, s.runs[i+1][0].Start):
			c.report.Lost++
		default:
			c.fail(NoGaps, last, "was left unfinished")
		}
		if s.spec.CatchUp == job.CatchUpAll && first.Folded > 0 && !c.hasAction(first.Job, first.Since, first.Start, Resume, Edit) {
			c.fail(NoGaps, first, "stands for %d scheduled times that should each have had a run", first.Folded)
		}
	}
}
