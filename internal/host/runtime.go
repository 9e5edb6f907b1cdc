package host

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/rota/rota/wheel"
)

// Runtime starts timers and goroutines. It never calls a function before it has returned,
// so the caller may hold a lock that the function takes.
type Runtime interface {
	// SetTimer stops the timer, and sets it to call f at the deadline unless that is zero.
	// f may block. Calls for one timer must not be concurrent.
	SetTimer(timer *wheel.Timer, deadline time.Time, f func())
	// Go runs f on a goroutine that the node waits for when it stops.
	Go(f func())
	// GoHandler is Go for a function that calls a user's handler, and so may never return.
	// The drain waits for it, up to a timeout, through Host.Running.
	GoHandler(f func())
	// Sleep reports false if ctx ended first.
	Sleep(ctx context.Context, d time.Duration) bool
	// Random returns a number in [0, 1).
	Random() float64
}

// System is the real Runtime. It can be used between Open and Close.
type System struct {
	wheel *wheel.Wheel
	// A sync.WaitGroup would not do: a handler that outlived the drain may still cause a
	// call of Go while Close waits.
	goroutines atomic.Int64
	idle       Signal
}

// Open starts the timing wheel.
func (s *System) Open() { s.wheel, s.idle = wheel.New(), NewSignal() }

// Close waits for the goroutines, and drops the timers.
func (s *System) Close() {
	for s.goroutines.Load() > 0 {
		<-s.idle
	}
	s.wheel.Close()
}

// SetTimer implements Runtime.
func (s *System) SetTimer(timer *wheel.Timer, deadline time.Time, f func()) {
	timer.Stop()
	*timer = wheel.Timer{}
	if !deadline.IsZero() {
		*timer = s.wheel.AtFunc(deadline, f)
	}
}

// Go implements Runtime.
func (s *System) Go(f func()) {
	s.goroutines.Add(1)
	go func() {
		f()
		if s.goroutines.Add(-1) == 0 {
			s.idle.Raise()
		}
	}()
}

// GoHandler implements Runtime.
func (*System) GoHandler(f func()) { go f() }

// Sleep implements Runtime.
func (*System) Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Random implements Runtime.
func (*System) Random() float64 { return rand.Float64() }
