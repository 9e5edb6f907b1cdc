package demo

import (
	"fmt"
	"slices"
	"time"
)

// window is the runs that are due: every shard, once a second. It is worked out
// from the clock alone, so it owes nothing to the code that it checks.
type window struct {
	first         time.Time
	fires, shards int
}

func (w window) fire(n int) time.Time { return w.first.Add(time.Duration(n) * time.Second) }

// ledger is what the handlers saw of each run.
type ledger map[runKey]entry

type runKey struct {
	fire  int64 // Unix nanoseconds
	shard int
}

type entry struct {
	// replica started the run first.
	replica string
	// unmarked counts the starts that did not have Recovered set.
	starts, unmarked int
	done             bool
}

func (l ledger) add(replica string, seen sighting) {
	key := runKey{seen.Fire.UnixNano(), seen.Shard}
	e := l[key]
	if seen.Done {
		e.done = true
	} else {
		if e.starts++; e.starts == 1 {
			e.replica = replica
		}
		if !seen.Recovered {
			e.unmarked++
		}
	}
	l[key] = e
}

// runners returns, by shard, who has started a fire's run, or "".
func (l ledger) runners(fire time.Time, shards int) []string {
	names := make([]string, shards)
	for shard := range names {
		names[shard] = l[runKey{fire.UnixNano(), shard}].replica
	}
	return names
}

func (l ledger) allStarted(fire time.Time, shards int) bool {
	return !slices.Contains(l.runners(fire, shards), "")
}

// tally is the final count.
type tally struct {
	due, done, lost int
	// repeated counts starts after a run's first, and doubled those of them that
	// came without the warning of Recovered.
	repeated, doubled int
}

func (l ledger) tally(due window) tally {
	t := tally{due: due.fires * due.shards}
	for n := range due.fires {
		for shard := range due.shards {
			e := l[runKey{due.fire(n).UnixNano(), shard}]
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

func (t tally) err() error {
	switch {
	case t.lost > 0:
		return fmt.Errorf("%d of %d runs were lost", t.lost, t.due)
	case t.doubled > 0:
		return fmt.Errorf("%d of %d runs were repeated without Recovered set", t.doubled, t.due)
	}
	return nil
}
