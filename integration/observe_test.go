//go:build unix

package integration

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/integration/ledger"
)

// attempts are in the order of their starts.
type attempts []*ledger.Attempt

func (f *fleet) attempts(job string) attempts {
	return attempts(ledger.Attempts(f.events())).where(func(a *ledger.Attempt) bool { return a.Job == job })
}

func (as attempts) where(keep func(*ledger.Attempt) bool) attempts {
	return slices.DeleteFunc(slices.Clone(as), func(a *ledger.Attempt) bool { return !keep(a) })
}

func (as attempts) on(r *replica) attempts {
	return as.where(func(a *ledger.Attempt) bool { return a.Process == r.name })
}

func (as attempts) between(from, to time.Time) attempts {
	return as.where(func(a *ledger.Attempt) bool { return a.Start.After(from) && a.Start.Before(to) })
}

// latest returns each shard's last attempt.
func (as attempts) latest() map[int]*ledger.Attempt {
	latest := map[int]*ledger.Attempt{}
	for _, a := range as {
		latest[a.Shard] = a
	}
	return latest
}

// lateness sums up how late the attempts started.
func (as attempts) lateness() string {
	if len(as) == 0 {
		return "no runs"
	}
	var late []time.Duration
	for _, a := range as {
		late = append(late, a.Lateness().Round(10*time.Microsecond))
	}
	slices.Sort(late)
	return fmt.Sprintf("median %v, worst %v over %d runs", late[len(late)/2], late[len(late)-1], len(late))
}

// holdRuns closes the gate, and returns once every shard of the job is in mid-run.
func (f *fleet) holdRuns(w testJob) (held attempts, open func()) {
	open = f.turnOn(gateClosed)
	shut := time.Now()
	f.await("every shard to be in mid-run", func() bool {
		latest := attempts(slices.Collect(maps.Values(f.attempts(w.Spec.Name).latest())))
		// A run from before the gate was shut may be past it, but then soon ends.
		held = latest.where(func(a *ledger.Attempt) bool {
			return a.End.IsZero() && a.Shard < w.Spec.Shards && (a.Start.After(shut) || time.Since(shut) > 2*time.Second)
		})
		return len(held) == w.Spec.Shards
	})
	return held, open
}

// awaitRecovery returns the next attempt at the same run.
func (f *fleet) awaitRecovery(of *ledger.Attempt) *ledger.Attempt {
	var again attempts
	f.await("the recovery of "+of.ID, func() bool {
		again = f.attempts(of.Job).where(func(a *ledger.Attempt) bool { return a.ID == of.ID && a.Start.After(of.Start) })
		return len(again) > 0
	})
	require.True(f.T, again[0].Recovered)
	return again[0]
}

// awaitFires returns once a run has started that fell due so long from now.
func (f *fleet) awaitFires(job string, d time.Duration) {
	until := time.Now().Add(d)
	f.await("more fires", func() bool {
		return slices.ContainsFunc(f.attempts(job), func(a *ledger.Attempt) bool { return a.ScheduledAt.After(until) })
	})
}

// lapsed returns the processes that have reported a lost lease.
func (f *fleet) lapsed() map[string]bool {
	lapsed := map[string]bool{}
	for _, e := range f.events() {
		if e.Kind == ledger.Lapsed {
			lapsed[e.Process] = true
		}
	}
	return lapsed
}

// finishUndisturbed is finish for a fleet that should have noticed nothing.
func (f *fleet) finishUndisturbed() {
	f.Helper()
	report := f.finish()
	require.Empty(f.T, f.lapsed(), "leases lost")
	require.Zero(f.T, report.Cancelled, "runs cancelled")
	require.Zero(f.T, report.Repeats, "runs repeated")
}
