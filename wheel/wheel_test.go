package wheel

import (
	"bytes"
	"log"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m)
}

// inBubble runs test with a wheel on a fake clock. The bubble also fails the
// test if any goroutine outlives it.
func inBubble(t *testing.T, test func(*testing.T, *Wheel), opts ...Option) {
	synctest.Test(t, func(t *testing.T) {
		w := New(opts...)
		defer w.Close()
		test(t, w)
	})
}

// pass moves a bubble's clock on and lets everything that fell due run.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

type counter struct{ atomic.Int64 }

func (c *counter) inc() { c.Add(1) }

func TestFiresWithinATickOfAnyDelay(t *testing.T) {
	const longest = 1 << 61 // 73 years; the bubble's clock cannot go much further
	for _, tick := range []time.Duration{-1, 1, defaultTick, 7 * time.Millisecond, time.Hour, math.MaxInt64} {
		rng := newRand(t)
		inBubble(t, func(t *testing.T, w *Wheel) {
			delays := []time.Duration{math.MinInt64, -1, 0, 1, longest}
			for range 300 {
				delays = append(delays, time.Duration(anyScale(rng, 61)))
			}
			start := time.Now()
			var fired counter
			for _, d := range delays {
				check := func() {
					late := time.Since(start) - max(d, 0)
					assert.GreaterOrEqual(t, late, time.Duration(0), "tick %v, delay %v", tick, d)
					assert.Less(t, late, max(tick, defaultTick), "tick %v, delay %v", tick, d)
					fired.inc()
				}
				w.AfterFunc(d, check)
				w.AtFunc(start.Add(d), check)
			}
			pass(longest)
			require.EqualValues(t, 2*len(delays), fired.Load())
			require.Zero(t, w.Len())
		}, WithTick(tick))
	}
}

func TestExtremeTimesDoNotWrap(t *testing.T) {
	inBubble(t, func(t *testing.T, w *Wheel) {
		pass(time.Hour)
		var past, future counter
		w.AtFunc(time.Time{}, past.inc)
		w.AfterFunc(math.MaxInt64, future.inc)
		w.AfterFunc(time.Second, future.inc).Reset(math.MaxInt64)
		w.AtFunc(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC), future.inc)

		pass(200 * 365 * 24 * time.Hour)
		require.EqualValues(t, 1, past.Load())
		require.Zero(t, future.Load())
		require.Equal(t, 3, w.Close())
	}, WithTick(minTick))
}

func TestNeverEarlyOnTheRealClock(t *testing.T) {
	w := New()
	defer w.Close()
	rng := newRand(t)
	var wg sync.WaitGroup
	notBefore := func(deadline time.Time) func() {
		return func() {
			assert.False(t, time.Now().Before(deadline))
			wg.Done()
		}
	}
	for range 500 {
		d := time.Duration(rng.Int64N(int64(100 * time.Millisecond)))
		deadline := time.Now().Add(d)
		wallOnly := deadline.Round(0)
		wg.Add(3)
		w.AfterFunc(d, notBefore(deadline))
		w.AtFunc(deadline, notBefore(deadline))
		w.AtFunc(wallOnly, notBefore(wallOnly))
	}
	wg.Wait()
}

func TestRoundDeadlinesEndATick(t *testing.T) {
	now := time.Now()
	c := newClock(now, defaultTick)
	require.True(t, hasMonotonic(c.origin))

	round := now.Add(now.Truncate(time.Second).Add(time.Second).Sub(now))
	require.Equal(t, instant(defaultTick-tickOverhang), c.at(round)%instant(defaultTick))
}

func TestAnswersAsTimeTimerDoes(t *testing.T) {
	rng := newRand(t)
	inBubble(t, func(t *testing.T, w *Wheel) {
		type pair struct {
			ours                 Timer
			theirs               *time.Timer
			ourFires, theirFires counter
		}
		delay := func() time.Duration { return time.Duration(rng.IntN(200)-10) * time.Millisecond }
		pairs := make([]pair, 20)
		for i := range pairs {
			p, d := &pairs[i], delay()
			p.ours, p.theirs = w.AfterFunc(d, p.ourFires.inc), time.AfterFunc(d, p.theirFires.inc)
			defer p.theirs.Stop()
		}
		for range 3000 {
			pass(time.Duration(rng.IntN(10)) * time.Millisecond)
			p := &pairs[rng.IntN(len(pairs))]
			require.Equal(t, p.theirFires.Load(), p.ourFires.Load())
			if rng.IntN(3) == 0 {
				require.Equal(t, p.theirs.Stop(), p.ours.Stop())
			} else {
				d := delay()
				require.Equal(t, p.theirs.Reset(d), p.ours.Reset(d))
			}
		}
	})
}

func TestZeroTimer(t *testing.T) {
	require.False(t, Timer{}.Stop())
	require.False(t, Timer{}.Reset(0))
	require.NoError(t, Timer{}.Err())
}

func TestStaleHandleLeavesOthersAlone(t *testing.T) {
	inBubble(t, func(t *testing.T, w *Wheel) {
		stale := w.AfterFunc(0, func() {})
		pass(0)
		var others counter
		stale.shard.mu.Lock()
		heir := stale.shard.add(w.clock.after(time.Second), others.inc)
		require.Equal(t, stale.key.home, heir.key.home)

		require.False(t, stale.Stop())
		clone := stale
		require.False(t, clone.Reset(time.Hour))
		require.True(t, stale.Stop(), "a copy follows the timer through Reset")
		pass(time.Second)
		require.EqualValues(t, 1, others.Load())
	})
}

func TestStopRacesFire(t *testing.T) {
	w := New(WithTick(minTick))
	defer w.Close()

	// Every arming must end once: by firing, or by a call that answers true.
	var armed, callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			var recent [64]Timer
			for i := range 10_000 {
				timer := &recent[i%len(recent)]
				if timer.Stop() {
					armed.Done()
				}
				armed.Add(1)
				if d := time.Duration(i%100) * time.Microsecond; i < len(recent) || i%3 != 0 {
					*timer = w.AfterFunc(d, armed.Done)
				} else {
					assert.False(t, timer.Reset(d))
				}
				if i%16 == 0 {
					runtime.Gosched()
				}
			}
		})
	}
	callers.Wait()
	armed.Wait()
	require.Zero(t, w.Close())
}

func TestManyTimersResetThemselves(t *testing.T) {
	const crowd, rounds = 100_000, 2
	inBubble(t, func(t *testing.T, w *Wheel) {
		var fired counter
		var rearm func()
		rearm = func() {
			fired.inc()
			w.AtFunc(time.Now().Add(time.Second), rearm)
		}
		for range crowd {
			w.AfterFunc(time.Second, rearm)
		}
		pass(rounds * time.Second)
		require.EqualValues(t, crowd*rounds, fired.Load())
		require.Equal(t, crowd, w.Len())
	})
}

func TestBadCallbacksDisturbNoOther(t *testing.T) {
	const each = 2000
	var panics counter
	inBubble(t, func(t *testing.T, w *Wheel) {
		release := make(chan struct{})
		defer close(release)
		var blocked, good counter
		for range each {
			w.AfterFunc(time.Second, func() { blocked.inc(); <-release })
			w.AfterFunc(time.Second, func() { panic("boom") })
			w.AfterFunc(time.Second, runtime.Goexit)
			w.AfterFunc(time.Second, good.inc)
			w.AfterFunc(2*time.Second, good.inc)
		}
		pass(time.Second)
		require.EqualValues(t, each, blocked.Load())
		require.EqualValues(t, each, panics.Load())
		require.EqualValues(t, each, good.Load())
		pass(time.Second)
		require.EqualValues(t, 2*each, good.Load())
		require.Zero(t, w.Close(), "Close returns while callbacks are blocked")
	}, WithPanicHandler(func(Panic) { panics.inc() }))
}

func TestPanicIsLoggedByDefault(t *testing.T) {
	var out bytes.Buffer
	defer log.SetOutput(log.Writer())
	log.SetOutput(&out)
	inBubble(t, func(t *testing.T, w *Wheel) {
		w.AfterFunc(0, func() { panic("boom") })
		w.AfterFunc(0, nil)
		pass(0)
	}, nil, WithPanicHandler(nil))
	require.Contains(t, out.String(), "wheel: callback panicked: boom")
	require.Contains(t, out.String(), t.Name(), "the stack names the callback")
	require.Contains(t, out.String(), "nil pointer")
}

func TestClose(t *testing.T) {
	inBubble(t, func(t *testing.T, w *Wheel) {
		var fired counter
		before := w.AfterFunc(time.Hour, fired.inc)
		dropped := make(chan int)
		w.AfterFunc(time.Second, func() { dropped <- w.Close() })
		require.Equal(t, 1, <-dropped)

		for _, timer := range []Timer{before, w.AfterFunc(0, fired.inc), w.AtFunc(time.Now(), fired.inc)} {
			require.False(t, timer.Reset(0))
			require.False(t, timer.Stop())
		}
		require.NoError(t, before.Err())
		require.ErrorIs(t, w.AfterFunc(0, fired.inc).Err(), ErrClosed)
		pass(2 * time.Hour)
		require.Zero(t, fired.Load())
		require.Zero(t, w.Len())
		require.Equal(t, 1, w.Close())
	})
}

func TestCloseRacesFire(t *testing.T) {
	const timers = 2000
	for range 20 {
		w := New()
		var ended sync.WaitGroup
		ended.Add(timers)
		for i := range timers {
			w.AfterFunc(time.Duration(i)*time.Microsecond, ended.Done)
		}
		ended.Add(-w.Close())
		ended.Wait() // each timer either ran or was counted
	}
}

func TestSchedulingDoesNotAllocate(t *testing.T) {
	w := New()
	defer w.Close()
	require.Zero(t, testing.AllocsPerRun(1000, func() {
		timer := w.AfterFunc(time.Hour, func() {})
		timer.Reset(time.Minute)
		timer.Stop()
	}))
}
