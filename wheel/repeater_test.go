package wheel

import (
	"math"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type repeatFunc func(*Wheel, time.Duration, func(*Repeater)) (*Repeater, error)

var fixedRate, fixedDelay repeatFunc = (*Wheel).FixedRate, (*Wheel).FixedDelay

func mustRepeat(t *testing.T, w *Wheel, repeat repeatFunc, period time.Duration, f func(*Repeater)) *Repeater {
	r, err := repeat(w, period, f)
	require.NoError(t, err)
	return r
}

func TestWhenRunsStart(t *testing.T) {
	const s = time.Second
	takes := func(d time.Duration) func(*Repeater) { return func(*Repeater) { time.Sleep(d) } }
	for name, c := range map[string]struct {
		first       func(*Repeater) // the first run; the others are instant
		rate, delay []int           // seconds at which runs start, with a period of 10
	}{
		"slow":           {takes(3 * s), []int{10, 20, 30, 40, 50}, []int{10, 23, 33, 43}},
		"takes a period": {takes(10 * s), []int{10, 20, 30, 40, 50}, []int{10, 30, 40, 50}},
		"overruns":       {takes(25 * s), []int{10, 35, 40, 50}, []int{10, 45}},
		"panics":         {func(*Repeater) { panic("boom") }, []int{10, 20, 30, 40, 50}, []int{10, 20, 30, 40, 50}},
		"calls Goexit":   {func(*Repeater) { runtime.Goexit() }, []int{10, 20, 30, 40, 50}, []int{10, 20, 30, 40, 50}},
		"stops":          {func(r *Repeater) { assert.True(t, r.Stop()) }, []int{10}, []int{10}},
		"stops, panics":  {func(r *Repeater) { r.Stop(); panic("boom") }, []int{10}, []int{10}},
		"resets":         {func(r *Repeater) { assert.True(t, r.Reset(14*s)) }, []int{10, 24, 34, 44}, []int{10, 24, 34, 44}},
		"stops, resets, overruns": {
			func(r *Repeater) { r.Stop(); assert.False(t, r.Reset(s)); time.Sleep(15 * s) },
			[]int{10, 25, 31, 41}, []int{10, 25, 35, 45},
		},
	} {
		t.Run(name, func(t *testing.T) {
			check := func(repeat repeatFunc, want []int) {
				inBubble(t, func(t *testing.T, w *Wheel) {
					var got []int
					start := time.Now()
					mustRepeat(t, w, repeat, 10*s, func(r *Repeater) {
						got = append(got, int(time.Since(start)/s))
						if len(got) == 1 {
							c.first(r)
						}
					})
					pass(50 * s)
					require.Equal(t, want, got)
				}, WithPanicHandler(func(p Panic) { assert.Equal(t, "boom", p.Value) }))
			}
			check(fixedRate, c.rate)
			check(fixedDelay, c.delay)
		})
	}
}

func TestFixedRateDoesNotDrift(t *testing.T) {
	const period, beats = 7_777_777 * time.Nanosecond, 2000
	inBubble(t, func(t *testing.T, w *Wheel) {
		var runs, lateRuns time.Duration
		start := time.Now()
		mustRepeat(t, w, fixedRate, period, func(r *Repeater) {
			runs++
			late := time.Since(start) - runs*period
			assert.True(t, late >= 0 && late < defaultTick, "run %d is %v late", runs, late)
			lateRuns += min(late, 1)
			// A neighbour in the same slot holds up the next run.
			r.shard.mu.Lock()
			r.shard.add(w.clock.at(start.Add((runs+1)*period+time.Microsecond)), func() {})
		})
		pass(beats*period + defaultTick)
		require.EqualValues(t, beats, runs)
		require.Greater(t, int(lateRuns), beats/2, "there was lateness to add up")
	})
}

func TestRepeaterStopResetAndClose(t *testing.T) {
	inBubble(t, func(t *testing.T, w *Wheel) {
		var runs counter
		r := mustRepeat(t, w, fixedRate, time.Second, func(*Repeater) { runs.inc(); time.Sleep(time.Second / 2) })
		require.True(t, r.Reset(time.Minute))
		pass(time.Minute - 1)
		require.True(t, r.Stop())
		require.False(t, r.Stop())
		pass(time.Hour)
		require.Zero(t, runs.Load())
		require.Zero(t, w.Len())

		require.False(t, r.Reset(-1))
		pass(time.Second)
		require.EqualValues(t, 2, runs.Load())
		require.Equal(t, 1, w.Close(), "it is pending during a run")
		require.False(t, r.Reset(0))
		require.False(t, r.Stop())
		pass(time.Hour)
		require.EqualValues(t, 2, runs.Load())

		_, err := w.FixedDelay(time.Second, func(*Repeater) {})
		require.ErrorIs(t, err, ErrClosed)
	})
}

func TestExtremePeriods(t *testing.T) {
	for _, repeat := range []repeatFunc{fixedRate, fixedDelay} {
		inBubble(t, func(t *testing.T, w *Wheel) {
			var runs counter
			count := func(*Repeater) { runs.inc() }
			for _, period := range []time.Duration{math.MinInt64, 0} {
				_, err := repeat(w, period, count)
				require.ErrorContains(t, err, "period must be positive")
			}
			_, err := repeat(w, time.Second, nil)
			require.ErrorContains(t, err, "callback is nil")

			mustRepeat(t, w, repeat, math.MaxInt64, count).Reset(time.Hour)
			pass(200 * 365 * 24 * time.Hour)
			require.EqualValues(t, 1, runs.Load())
			require.Equal(t, 1, w.Len())
		})
	}
}

func TestRepeaterRacesItsCallers(t *testing.T) {
	w := New(WithTick(minTick))
	defer w.Close()
	var running counter
	ran := make(chan struct{})
	r := mustRepeat(t, w, fixedRate, time.Microsecond, func(*Repeater) {
		assert.EqualValues(t, 1, running.Add(1), "runs overlap")
		runtime.Gosched()
		running.Add(-1)
		select {
		case ran <- struct{}{}:
		default:
		}
	})

	var stops, restarts counter
	var callers sync.WaitGroup
	for range 3 {
		callers.Go(func() {
			for i := range 3000 {
				if i%2 == 0 && r.Stop() {
					stops.inc()
				}
				if !r.Reset(0) {
					restarts.inc()
				}
				runtime.Gosched()
			}
		})
	}
	callers.Wait()
	require.Equal(t, stops.Load(), restarts.Load())
	<-ran
	<-ran // it still repeats
	require.Equal(t, 1, w.Len())
	require.True(t, r.Stop())
	require.Zero(t, w.Len())
}
