//go:build unix

package integration

import (
	"cmp"
	"flag"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota/integration/ledger"
)

var (
	soakFaults = flag.Int("soak", 0, "run TestSoak with this many faults")
	soakUnit   = flag.Duration("unit", 80*time.Millisecond, "the period of TestSoak's most frequent job, from 40ms to 1.6s")
	seedFlag   = flag.Uint64("seed", 0, "seed of TestStorm and TestSoak (default random)")
)

func seed() uint64 { return cmp.Or(*seedFlag, rand.Uint64()) }

// heavyTests keeps the storm apart from the upgrade tests. Together they overload two cores,
// and then make work faster than they finish it.
var heavyTests sync.RWMutex

// TestStorm injects each kind of fault, as often as its weight says. TestSoak is its long form.
func TestStorm(t *testing.T) {
	t.Parallel()
	heavyTests.Lock()
	t.Cleanup(heavyTests.Unlock)
	s := newStorm(t, seed(), 800*time.Millisecond)
	s.inject(len(newRound()))
	s.rerunAll()
	s.finish()
}

// TestSoak goes idle before the first fault and after each fifth of them. Each time, etcd must hold
// no key without a reason, and the survivor must have no more goroutines than the first time.
func TestSoak(t *testing.T) {
	const phases = 5
	if *soakFaults <= 0 {
		t.Skip("needs -soak=<faults>")
	}
	began := time.Now()
	s := newStorm(t, seed(), *soakUnit)
	var used []usage
	for phase := range phases + 1 {
		if phase > 0 {
			s.inject((*soakFaults + phase - 1) / phases)
			s.rest()
			s.rerunAll()
		}
		report := ledger.Check(s.history())
		if err := report.Err(); err != nil {
			t.Fatal(err)
		}
		resume := s.goIdle()
		keys := s.requireNoStrayKeys()
		if phase > 0 {
			s.requireGoroutinesAtMost(used[0].Goroutines)
		}
		used = append(used, s.measure())
		t.Logf("%v: %v; when idle %+v, keys %v", time.Since(began).Round(time.Second), report, used[phase], keys)
		resume()
	}
	s.finish()
	total := 0
	for _, f := range faults {
		t.Logf("%5d %s", s.injected[f.name], f.name)
		total += s.injected[f.name]
	}
	t.Logf("%5d faults in %v", total, time.Since(began).Round(time.Second))

	// The heap has no exact size. The first faults fill pools and buffers, and the margin is far
	// below what a leak of a few bytes for each run would add.
	first, last := used[1].HeapKiB, used[phases].HeapKiB
	assert.LessOrEqual(t, last, first+first/4+512, "heap")
}
