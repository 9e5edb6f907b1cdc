package wheel

import (
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

// numShards is how many locks the timers are spread over.
const numShards = 4

// maxBatch is about how many callbacks the driver gathers before it lets any start.
const maxBatch = 4 * stepBudget

// A Wheel schedules callbacks. Make one with [New]. Its methods are safe for
// concurrent use, including from callbacks.
type Wheel struct {
	clock  clock
	alarm  *alarm
	runner runner
	limit  int // the cap on pending timers
	// routes holds the shard for each hash of a goroutine.
	routes [256]atomic.Uint32
	shards [numShards]shard

	driver    sync.WaitGroup
	closeOnce sync.Once
	dropped   int // written once, under closeOnce
}

// New starts a wheel. The caller must Close it.
func New(opts ...Option) *Wheel {
	cfg := config{tick: defaultTick, limit: math.MaxInt, onPanic: logPanic}
	for _, opt := range opts {
		if opt != nil {
			opt(&cfg)
		}
	}
	w := &Wheel{
		clock:  newClock(time.Now(), cfg.tick),
		alarm:  newAlarm(),
		runner: runner{onPanic: cfg.onPanic},
		limit:  cfg.limit,
	}
	for i := range w.shards {
		w.shards[i].init(w, cfg.tick)
	}
	w.driver.Go(w.drive)
	return w
}

// AfterFunc calls f on another goroutine once d has passed. A negative d
// counts as zero. If the wheel is closed or at its cap, f is never called and
// [Timer.Err] says why.
func (w *Wheel) AfterFunc(d time.Duration, f func()) Timer {
	return w.add(w.clock.after(d), f)
}

// AtFunc calls f on another goroutine once deadline has come. A deadline that
// derives from [time.Now] carries a monotonic reading, and AtFunc then reads no
// clock. Any other is taken as the delay that [time.Until] gives. It can be
// refused as [Wheel.AfterFunc] can.
func (w *Wheel) AtFunc(deadline time.Time, f func()) Timer {
	return w.add(w.clock.at(deadline), f)
}

// Len returns the number of timers that have neither fired nor been stopped. A
// [Repeater] counts as one until it is stopped.
func (w *Wheel) Len() int {
	w.lockAll()
	defer w.unlockAll(nil)
	return w.pending()
}

// Close stops the wheel and returns how many timers were still pending, as
// [Wheel.Len] counts them; these never fire, nor does any scheduled later.
// Further calls return the same count.
//
// The callbacks of timers that have already fired run to their end, and Close
// does not wait for them, so a callback may call it.
func (w *Wheel) Close() int {
	w.closeOnce.Do(func() {
		w.alarm.cancel()
		w.driver.Wait()
		w.lockAll()
		defer w.unlockAll(nil)
		w.dropped = w.pending()
		for i := range w.shards {
			s := &w.shards[i]
			s.closed, s.quota, s.queue = true, 0, queue{}
		}
	})
	return w.dropped
}

func (w *Wheel) add(when instant, f func()) Timer {
	return w.lockShard().add(when, f)
}

// lockShard returns a locked shard. A goroutine keeps using the same shard, whose memory then stays
// in its core's cache, and switches when it finds that shard locked. Goroutines are told apart by
// stack address; if that changes or collides, only speed is lost.
func (w *Wheel) lockShard() *shard {
	var onStack byte
	route := &w.routes[uint64(uintptr(unsafe.Pointer(&onStack))>>11)*0x9E3779B97F4A7C15>>56]
	s := &w.shards[route.Load()%numShards]
	if !s.mu.TryLock() {
		n := rand.Uint32()
		route.Store(n)
		s = &w.shards[n%numShards]
		s.mu.Lock()
	}
	return s
}

func (w *Wheel) lockAll() {
	for i := range w.shards {
		w.shards[i].mu.Lock()
	}
}

func (w *Wheel) unlockAll(except *shard) {
	for i := range w.shards {
		if s := &w.shards[i]; s != except {
			s.mu.Unlock()
		}
	}
}

// pending needs every shard's lock.
func (w *Wheel) pending() int {
	n := 0
	for i := range w.shards {
		n += w.shards[i].queue.pending
	}
	return n
}

// drive is the driver: the one goroutine that advances the shards. It runs no callback itself, so
// no callback can block it.
func (w *Wheel) drive() {
	defer w.alarm.close()
	b := w.runner.newBatch()
	for {
		now, next := w.clock.now(), never
		for i := range w.shards {
			// A batch costs a wake-up of another thread, so consecutive steps that only fire timers share a
			// batch.
			var at instant
			for more := true; more; {
				before := len(b.callbacks)
				b.callbacks, at = w.shards[i].advance(now, b.callbacks)
				more = len(b.callbacks) == before+stepBudget && len(b.callbacks) < maxBatch
			}
			next = min(next, at)
		}
		if len(b.callbacks) > 0 {
			b.addWorker()
			b = w.runner.newBatch()
		}
		if !w.alarm.sleep(w.clock, next) {
			return
		}
	}
}
