package simulation

import (
	"flag"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

const defaultSeeds = 120

var (
	seedCount = flag.Uint64("seeds", defaultSeeds, "how many seeds to simulate")
	firstSeed = flag.Uint64("seed", 1, "the first seed to simulate")
)

// totals counts the kinds of case that the seeds have reached.
type totals struct {
	Faults, Runs, Repeats, Retries, Lost, GivenUp, Skips, Parked, Checkpoints        int
	Writes, Refused, Receipts, RecentEntries, PackedRecords, PackedRecoveries        int
	Resizes, Postponed, Deletes, Disputes, Requests, RequestedRuns, Cancels, Cleared int
	TaskRuns, TaskRepeats, TaskRetries, TaskCheckpoints, TasksStopped                int
	TaskCancelsWon, TaskCancelsLost, RefusedClaims, RecurringRuns, TaskOverlaps      int
}

// TestSimulation runs nodes under faults and then without, and judges the promises by what the handlers saw.
func TestSimulation(t *testing.T) {
	t.Parallel()
	var sum totals
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		if w := simulate(t, seed, &sum, false); w.broken != "" {
			t.Fatalf("%s\n\nseed %d: %s\nreplay: go test ./internal/simulation -run Simulation -seed %d -seeds 1",
				strings.Join(simulate(t, seed, &totals{}, true).trace, "\n"), seed, w.broken, seed)
		}
	}
	t.Logf("%+v", sum)
	if *seedCount >= defaultSeeds {
		for field, count := range reflect.ValueOf(sum).Fields() {
			require.NotZero(t, count.Int(), "no seed reached a case of %s", field.Name)
		}
	}
}

func TestSeedsReplayExactly(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		require.Equal(t, simulate(t, seed, &totals{}, true).trace, simulate(t, seed, &totals{}, true).trace, "seed %d", seed)
	}
}

func simulate(t *testing.T, seed uint64, sum *totals, tracing bool) (w *world) {
	synctest.Test(t, func(*testing.T) {
		w = newWorld(seed, sum, tracing)
		w.begin()
		w.run()
	})
	return w
}
