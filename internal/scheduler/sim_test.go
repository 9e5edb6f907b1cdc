package scheduler_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	seedCount = flag.Int("seeds", 0, "how many seeds to simulate; 0 means as many as fit in 5 s")
	firstSeed = flag.Uint64("seed", 1, "the first seed to simulate")
)

// TestSimulation runs nodes against a model etcd, under faults and then without,
// and judges the promises by what the handlers saw. A seed decides everything.
func TestSimulation(t *testing.T) {
	budget := 5 * time.Second
	if testing.Short() {
		budget = time.Second
	}
	var sum totals
	for began := time.Now(); sum.Seeds < *seedCount || *seedCount == 0 && time.Since(began) < budget; sum.Seeds++ {
		seed := *firstSeed + uint64(sum.Seeds)
		if w := simulate(seed, &sum, false); w.broken != "" {
			trace := simulate(seed, &totals{}, true).trace
			t.Fatalf("%s\n\nseed %d: %s\nreplay: go test ./internal/scheduler -run Simulation -seed %d -seeds 1",
				strings.Join(trace, "\n"), seed, w.broken, seed)
		}
	}
	t.Logf("%+v", sum)
}

func TestSeedsReplayExactly(t *testing.T) {
	for seed := range uint64(10) {
		if !slices.Equal(simulate(seed, &totals{}, true).trace, simulate(seed, &totals{}, true).trace) {
			t.Fatalf("seed %d gave two traces", seed)
		}
	}
}

// totals shows that the seeds reach the cases that they are meant to.
type totals struct {
	Seeds, Faults, Runs, Repeats, Retries, Lost, Skips, Parked, Writes, Refused, Resizes, Deletes int
	Requests, Errands, Cancels, Cleared, Receipts, Tallies, Postponed, GivenUp                    int
}

// world is one simulation: true time, and the events that are to come.
type world struct {
	scenario
	rand   *rand.Rand
	now    time.Duration
	events []event // latest first
	totals *totals

	etcd   etcd
	nodes  []*node // those that are up
	booted int
	ledger *ledger
	calm   bool // the faults have stopped

	broken  string
	tracing bool
	trace   []string
}

type event struct {
	at time.Duration
	// node, if set, takes the event with it when it dies and delays it while frozen.
	node *node
	do   func()
}

var origin = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)

func simulate(seed uint64, sum *totals, tracing bool) *world {
	w := &world{rand: rand.New(rand.NewPCG(seed, 0)), totals: sum, tracing: tracing}
	w.etcd.world, w.etcd.expiries = w, map[string]time.Duration{}
	w.begin()
	for len(w.events) > 0 && w.broken == "" {
		e := w.events[len(w.events)-1]
		w.events = w.events[:len(w.events)-1]
		switch w.now = e.at; {
		case e.node != nil && e.node.dead:
		case e.node != nil && e.node.frozenUntil > w.now:
			w.after(e.node.frozenUntil-w.now, e.node, e.do)
		default:
			e.do()
		}
	}
	return w
}

func (w *world) after(d time.Duration, n *node, do func()) {
	e := event{w.now + max(d, 0), n, do}
	i, _ := slices.BinarySearchFunc(w.events, e.at, func(e event, at time.Duration) int { return cmp.Compare(at, e.at) })
	w.events = slices.Insert(w.events, i, e)
}

func (w *world) time() time.Time { return origin.Add(w.now) }

func (w *world) oneIn(n int) bool { return w.rand.IntN(n) == 0 }

// upTo returns whole milliseconds, so that events often coincide with fires.
func (w *world) upTo(most time.Duration) time.Duration {
	return time.Duration(w.rand.Int64N(most.Milliseconds()+1)) * time.Millisecond
}

func pick[T any](w *world, choices ...T) T { return choices[w.rand.IntN(len(choices))] }

func (w *world) logf(format string, args ...any) {
	if w.tracing {
		w.trace = append(w.trace, fmt.Sprintf("%8.3f ", w.now.Seconds())+fmt.Sprintf(format, args...))
	}
}

func (w *world) failf(format string, args ...any) {
	w.broken = cmp.Or(w.broken, fmt.Sprintf(format, args...))
}
