package wheel

import (
	"log"
	"time"
)

const (
	defaultTick = time.Millisecond
	minTick     = time.Microsecond
)

// An Option configures a wheel in [New].
type Option func(*config)

type config struct {
	tick    time.Duration
	limit   int
	onPanic func(Panic)
}

// WithTick sets how late a timer may fire in order to share a wake-up with
// others. The default, also used if tick is not positive, is a millisecond.
// A tick under a microsecond is raised to that.
func WithTick(tick time.Duration) Option {
	return func(c *config) {
		if tick > 0 {
			c.tick = max(tick, minTick)
		}
	}
}

// WithMaxPending refuses new timers with [ErrFull] while n are pending. Check [Timer.Err] on a
// wheel that has this limit. The default, also used if n is not positive, is no limit.
//
// A timer that was accepted once is never refused, so the limit cannot break a renewal. A
// [Repeater] keeps its place, and Reset always takes effect, even if restarting a fired or stopped
// timer takes the wheel past n.
func WithMaxPending(n int) Option {
	return func(c *config) {
		if n > 0 {
			c.limit = n
		}
	}
}

// WithPanicHandler sets the function that is called when a callback panics. The default, also used
// if report is nil, writes to the standard logger. Calls to report may be concurrent, and a panic
// in report itself is not recovered.
func WithPanicHandler(report func(Panic)) Option {
	return func(c *config) {
		if report != nil {
			c.onPanic = report
		}
	}
}

// Panic describes a panic recovered from a callback.
type Panic struct {
	Value any    // what was passed to panic
	Stack []byte // the callback's stack, as runtime/debug.Stack formats it
}

func logPanic(p Panic) {
	log.Printf("wheel: callback panicked: %v\n%s", p.Value, p.Stack)
}
