package demo

import (
	"fmt"
	"slices"
	"time"
)

// expectedRuns is the runs that are due: every shard, once a second. It is worked out from the
// clock alone, so it does not depend on the code that it checks.
type expectedRuns struct {
	first           time.Time
	seconds, shards int
}

func (w expectedRuns) scheduledAt(n int) time.Time {
	return w.first.Add(time.Duration(n) * time.Second)
}

// ledger is what the handlers saw of each run.
type ledger map[runKey]entry

type runKey struct {
	scheduledAt int64 // Unix nanoseconds
	shard       int
}

type entry struct {
	// replica started the run first.
	replica string
	// unmarked counts the starts that did not have Recovered set.
	starts, unmarked int
	done             bool
}

func (l ledger) add(replica string, seen runEvent) {
	key := runKey{seen.ScheduledAt.UnixNano(), seen.Shard}
	e := l[key]
	if seen.Done {
		e.done = true
	} else {
		e.starts++
		if e.starts == 1 {
			e.replica = replica
		}
		if !seen.Recovered {
			e.unmarked++
		}
	}
	l[key] = e
}

// runners returns, by shard, the replica that started the run for this time, or "".
func (l ledger) runners(scheduledAt time.Time, shards int) []string {
	names := make([]string, shards)
	for shard := range names {
		names[shard] = l[runKey{scheduledAt.UnixNano(), shard}].replica
	}
	return names
}

func (l ledger) allStarted(scheduledAt time.Time, shards int) bool {
	return !slices.Contains(l.runners(scheduledAt, shards), "")
}

// totals is the final count.
type totals struct {
	due, done, lost int
	// repeated counts starts after a run's first, and doubled those of them that did not have
	// Recovered set.
	repeated, doubled int
}

func (l ledger) totals(due expectedRuns) totals {
	t := totals{due: due.seconds * due.shards}
	for n := range due.seconds {
		for shard := range due.shards {
			e := l[runKey{due.scheduledAt(n).UnixNano(), shard}]
			if e.done {
				t.done++
			}
			t.repeated += max(0, e.starts-1)
			t.doubled += max(0, e.unmarked-1)
		}
	}
	t.lost = t.due - t.done
	return t
}

func (t totals) err() error {
	switch {
	case t.lost > 0:
		return fmt.Errorf("%d of %d runs were lost", t.lost, t.due)
	case t.doubled > 0:
		return fmt.Errorf("%d of %d runs were repeated without Recovered set", t.doubled, t.due)
	}
	return nil
}
