package simulation

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing/synctest"
	"time"
)

var origin = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)

// world is one simulation: true time, and the events that are to come.
//
// Real code blocks and starts goroutines. To keep that deterministic, each event starts or wakes
// one goroutine, and the next event waits until all are blocked again.
type world struct {
	scenario
	rand   *rand.Rand
	now    time.Duration
	events []event // latest first
	totals *totals
	// over is closed at the end, when the goroutines that are left exit in any order.
	over chan struct{}
	// mu is for goroutines that wait for checkpoints, as one event can wake several.
	mu sync.Mutex

	etcd    etcd
	nodes   []*node // those that are up
	booted  int
	checker *checker
	tasks   map[string]*taskAccount
	// rotation shifts the plan, and requestCount numbers the requests.
	rotation     int
	requestCount int64
	calm         bool // the faults have stopped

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

func newWorld(seed uint64, sum *totals, tracing bool) *world {
	w := &world{rand: rand.New(rand.NewPCG(seed, 0)), totals: sum, tracing: tracing, over: make(chan struct{}), tasks: map[string]*taskAccount{}}
	w.etcd = newEtcd(w)
	return w
}

func (w *world) run() {
	defer close(w.over)
	for len(w.events) > 0 && w.broken == "" {
		e := w.events[len(w.events)-1]
		w.events = w.events[:len(w.events)-1]
		if e.node != nil && e.node.dead {
			continue
		}
		if e.at > w.now {
			time.Sleep(e.at - w.now)
			synctest.Wait()
			w.now = e.at
		}
		if e.node != nil && e.node.frozenUntil > w.now {
			w.after(e.node.frozenUntil-w.now, e.node, e.do)
			continue
		}
		e.do()
		synctest.Wait()
		if e.node != nil {
			e.node.watchHandlers()
		}
	}
}

func (w *world) after(d time.Duration, n *node, do func()) {
	e := event{w.now + max(d, 0), n, do}
	i, _ := slices.BinarySearchFunc(w.events, e.at, func(e event, at time.Duration) int { return cmp.Compare(at, e.at) })
	w.events = slices.Insert(w.events, i, e)
}

func (w *world) ended() bool { return closed(w.over) }

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// receive blocks a goroutine of the real code until an event sends to it, or ends it with the simulation.
func receive[T any](w *world, c <-chan T) (value T) {
	select {
	case value = <-c:
	case <-w.over:
		runtime.Goexit()
	}
	return value
}

func (w *world) time() time.Time { return origin.Add(w.now) }

func (w *world) oneIn(n int) bool { return w.rand.IntN(n) == 0 }

// upTo returns whole milliseconds, so that events often coincide with scheduled times.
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

// next is after for an event that must come before all others.
func (w *world) next(n *node, do func()) { w.events = append(w.events, event{w.now, n, do}) }
