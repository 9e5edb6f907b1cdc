//go:build unix

package integration

import (
	"cmp"
	"flag"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/integration/ledger"
	"github.com/rota/rota/internal/store"
)

var (
	soakFaults = flag.Int("soak", 0, "run TestSoak with this many faults")
	seedFlag   = flag.Uint64("seed", 0, "seed of TestStorm and TestSoak (default random)")
)

func seed() uint64 { return cmp.Or(*seedFlag, rand.Uint64()) }

// busyFleets keeps the storm apart from the upgrade tests. Together they overload two cores,
// and then make work faster than they finish it.
var busyFleets sync.RWMutex

// TestStorm deals one round, which holds every kind of fault.
func TestStorm(t *testing.T) {
	t.Parallel()
	busyFleets.Lock()
	t.Cleanup(busyFleets.Unlock)
	s := newStorm(t, seed(), 400*time.Millisecond)
	s.rage(len(newRound()))
	s.rerunAll()
	s.finish()
}

func TestSoak(t *testing.T) {
	const phases = 5
	if *soakFaults <= 0 {
		t.Skip("needs -soak=<faults>")
	}
	began := time.Now()
	s := newStorm(t, seed(), 80*time.Millisecond)
	var sizes []size
	for phase := range phases {
		s.rage((*soakFaults + phase) / phases)
		s.rest()
		s.rerunAll()
		report := ledger.Check(s.history())
		if err := report.Err(); err != nil {
			t.Fatal(err)
		}
		sizes = append(sizes, s.measure())
		t.Logf("%v: %v; at rest %+v", time.Since(began).Round(time.Second), report, sizes[phase])
	}
	stacks := s.elder().ask(request{Measure: true}).Stacks
	s.finish()
	total := 0
	for _, f := range faults {
		t.Logf("%5d %s", s.dealt[f.name], f.name)
		total += s.dealt[f.name]
	}
	t.Logf("%5d faults in %v", total, time.Since(began).Round(time.Second))

	// The first phase warms pools and buffers up. The margins are far below what a
	// leak of one goroutine or key a fault, or of some bytes a run, would add.
	first, last := sizes[0], sizes[phases-1]
	assert.LessOrEqual(t, last.HeapKiB, first.HeapKiB+first.HeapKiB/4+512, "heap")
	assert.LessOrEqual(t, last.Goroutines, first.Goroutines+30, "goroutines:\n%s", stacks) // Leading takes about 18.
	assert.LessOrEqual(t, last.Keys, first.Keys+20, "live keys")                           // Recurring tasks come and go.
	assert.LessOrEqual(t, last.Notes, s.mostNotes(), "history keys")
}

// size is what must not grow: the elder's heap and goroutines, and the live keys.
type size struct {
	HeapKiB, Goroutines int
	// Notes are the keys of history and of the audit trail, which grow until their rings
	// are full, those of open and irregular windows, and sheets. So are the results of sub-tasks
	// that ended after their fire had been removed, which wait for the hourly sweep.
	Keys, Notes int
	// Dirs counts the keys of the last reading by directory.
	Dirs map[string]int
}

// measure takes the least of many readings, as runs and expiring leases add to each.
func (s *storm) measure() size {
	least := size{HeapKiB: math.MaxInt, Goroutines: math.MaxInt, Keys: math.MaxInt}
	for began := time.Now(); time.Since(began) < s.ttl; time.Sleep(150 * time.Millisecond) {
		// Follow-ups still need what their last round and all later ones have left.
		state, err := store.NewStore(s.direct, s.namespace, nil).State(s.t.Context(), "sum")
		require.NoError(s.t, err)
		require.WithinDuration(s.t, time.Now(), state.Last.At, patience, "the last round")
		needed := strings.Split(store.FirePrefix("sum", state.Last.Since), "/")[1]
		prefix := "/rota/" + s.namespace + "/"
		resp, err := s.direct.Get(s.t.Context(), prefix, clientv3.WithPrefix(), clientv3.WithKeysOnly())
		require.NoError(s.t, err)
		dirs, received := map[string]int{}, map[string]bool{}
		for _, kv := range resp.Kvs {
			key := string(kv.Key[len(prefix):])
			parts := strings.Split(key, "/")
			dir := parts[0]
			switch {
			case strings.Contains(key, "/+"):
				dir = "sheets"
			case (dir == "flow" || dir == "results") && parts[2] >= needed:
				dir = "newest rounds"
			case dir == "flow" && parts[1] == "source":
				received[parts[2]] = true
			case dir == "results" && !received[parts[2]] && !strings.HasSuffix(parts[3], ".submitted"):
				dir = "late results"
			}
			dirs[dir]++
		}
		notes := dirs["history"] + dirs["audit"] + dirs["audit-tasks"] + dirs["windows"] + dirs["irregular"] + dirs["sheets"] + dirs["late results"]
		require.Less(s.t, dirs["sheets"], 100, "those of former nodes go within a minute")
		elder := s.elder().ask(request{Measure: true})
		least = size{
			min(least.HeapKiB, int(elder.Heap>>10)), min(least.Goroutines, elder.Goroutines),
			min(least.Keys, len(resp.Kvs)-notes-dirs["newest rounds"]), notes, dirs,
		}
	}
	return least
}

// mostNotes is two generations of four full rings for each shard and nine of its irregular
// windows, with every job resized to double, and an audit trail that is about to be trimmed.
func (s *storm) mostNotes() (notes int) {
	for _, w := range s.jobs {
		notes += (2*4*store.NotesKept + 9) * 2 * w.Spec.Shards
	}
	return notes + 2*store.AuditKept
}
