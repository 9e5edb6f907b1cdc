package flow

import (
	"fmt"

	"github.com/rota/rota/internal/timeutil"
)

// A backfill under a new schedule can make windows that overlap those of the old one
// without lying within them. So can a backfill of missed fires, since the next scheduled
// run covers those too. Their results would count twice.

// dropBackfillsAcrossRuns leaves out a backfill whose time the shard's scheduled runs cover.
func (o *Output) dropBackfillsAcrossRuns() {
	runs, covered := o.sortedRuns(), map[int]Spans{}
	for _, run := range runs {
		if run.scheduled && !run.Failed {
			covered[run.Shard] = covered[run.Shard].with(Span{run.Since, run.Fire})
		}
	}
	for _, run := range runs {
		span := Span{timeutil.Latest(run.Since, o.Window.Since), run.Fire}
		if !run.scheduled && !span.IsTrigger() && len(covered[run.Shard].gaps(span)) == 0 {
			delete(o.runs, runKey{run.Fire, run.Shard})
		}
	}
}

// overlap finds two runs of a shard that have both left something for the same time.
func (o *Output) overlap(runs []*runOutput) string {
	last := map[int]*runOutput{}
	for _, run := range runs {
		if run.Failed || run.Result == nil && !run.fannedOut {
			continue
		}
		if before := last[run.Shard]; before != nil && o.Window.Holds(before.Fire) && before.Fire.After(run.Since) {
			return fmt.Sprintf("%s overlaps its run for %s, so some results would count twice", o.nameOf(run), stamp(before.Fire))
		}
		if run.coversBackfill && o.Window.Holds(run.Fire) && run.Since.Before(o.Window.Since) {
			return fmt.Sprintf("%s covers time that was backfilled and has had its own follow-up, so some results would count twice", o.nameOf(run))
		}
		last[run.Shard] = run
	}
	return ""
}
