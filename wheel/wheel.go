package wheel

import (
	"math/rand/v2"
	"sync"
	"time"
)

// numShards is how many locks the timers are spread over.
const numShards = 4

// A Wheel schedules callbacks. Make one with [New]. Its methods are safe for
// concurrent use, including from callbacks.
type Wheel struct {
	clock  clock
	alarm  *alarm
	runner runner
	shards [numShards]shard

	driver    sync.WaitGroup
	closeOnce sync.Once
	dropped   int // written once, under closeOnce
}

// New starts a wheel. The caller must Close it.
func New(opts ...Option) *Wheel {
	cfg := config{tick: defaultTick, onPanic: logPanic}
	for _, opt := range opts {
		if opt != nil {
			opt(&cfg)
		}
	}
	w := &Wheel{
		clock:  newClock(time.Now(), cfg.tick),
		alarm:  newAlarm(),
		runner: runner{onPanic: cfg.onPanic},
	}
	for i := range w.shards {
		w.shards[i] = shard{wheel: w, wakeAt: never, queue: newQueue(cfg.tick)}
	}
	w.driver.Go(w.drive)
	return w
}

// AfterFunc calls f on another goroutine once d has passed. A negative d
// counts as zero.
func (w *Wheel) AfterFunc(d time.Duration, f func()) Timer {
	return w.add(w.clock.after(d), f)
}

// AtFunc calls f on another goroutine once deadline has come. A deadline that
// derives from [time.Now] carries a monotonic reading, and AtFunc then reads no
// clock. Any other is taken as the delay that [time.Until] gives.
func (w *Wheel) AtFunc(deadline time.Time, f func()) Timer {
	return w.add(w.clock.at(deadline), f)
}

// Len returns the number of timers that have neither fired nor been stopped.
func (w *Wheel) Len() int {
	n := 0
	for i := range w.shards {
		n += w.shards[i].len()
	}
	return n
}

// Close stops the wheel and returns how many timers were still pending; these
// never fire, nor does any scheduled later. Further calls return the same
// count.
//
// The callbacks of timers that have already fired run to their end, and Close
// does not wait for them, so a callback may call it.
func (w *Wheel) Close() int {
	w.closeOnce.Do(func() {
		w.alarm.cancel()
		w.driver.Wait()
		for i := range w.shards {
			w.dropped += w.shards[i].close()
		}
	})
	return w.dropped
}

func (w *Wheel) add(when instant, f func()) Timer {
	return w.shards[rand.Uint32()%numShards].add(when, f)
}

// drive is the driver: the one goroutine that advances the shards. It runs no
// callback itself, so none can hold it up.
func (w *Wheel) drive() {
	defer w.alarm.close()
	b := w.runner.newBatch()
	for {
		now, next := w.clock.now(), never
		for i := range w.shards {
			var at instant
			b.callbacks, at = w.shards[i].advance(now, b.callbacks)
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
