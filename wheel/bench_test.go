package wheel_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rota/rota/wheel"
)

func nothing() {}

// farOff returns a delay that no benchmark outlasts.
func farOff() time.Duration {
	return time.Hour + rand.N(time.Hour)
}

type timer interface {
	Stop() bool
	Reset(time.Duration) bool
}

// An api is a timer implementation. Its type parameter avoids boxing handles.
type api[T timer] struct {
	after func(time.Duration, func()) T
	at    func(time.Time, func()) T
}

func BenchmarkWheel(b *testing.B) {
	w := wheel.New()
	defer w.Close()
	api[wheel.Timer]{after: w.AfterFunc, at: w.AtFunc}.run(b)
}

func BenchmarkTime(b *testing.B) {
	at := func(deadline time.Time, f func()) *time.Timer { return time.AfterFunc(time.Until(deadline), f) }
	api[*time.Timer]{after: time.AfterFunc, at: at}.run(b)
}

func (a api[T]) run(b *testing.B) {
	for _, n := range []int{20_000, 1_000_000} {
		b.Run(fmt.Sprintf("pending=%d", n), func(b *testing.B) { a.withPending(b, n) })
	}
	b.Run("Burst", a.burst)
	b.Run("Lateness", a.lateness)
}

func (a api[T]) withPending(b *testing.B, n int) {
	pending := make([]T, n)
	for i := range pending {
		pending[i] = a.after(farOff(), nothing)
	}
	b.Run("AfterStop", func(b *testing.B) {
		for b.Loop() {
			a.after(farOff(), nothing).Stop()
		}
	})
	b.Run("AtStop", func(b *testing.B) {
		now := time.Now()
		for b.Loop() {
			a.at(now.Add(farOff()), nothing).Stop()
		}
	})
	b.Run("AfterStopParallel", func(b *testing.B) {
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				a.after(farOff(), nothing).Stop()
			}
		})
	})
	b.Run("ResetRandom", func(b *testing.B) {
		for b.Loop() {
			pending[rand.N(n)].Reset(farOff())
		}
	})
	for _, t := range pending {
		t.Stop()
	}
}

// burst measures how long after their common deadline 100,000 timers are done.
func (a api[T]) burst(b *testing.B) {
	const n = 100_000
	var wg sync.WaitGroup
	var total time.Duration
	done := wg.Done
	for b.Loop() {
		deadline := wholeMillisecondAfter(200 * time.Millisecond)
		wg.Add(n)
		for range n {
			a.at(deadline, done)
		}
		wg.Wait()
		total += time.Since(deadline)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(total.Seconds()*1e3/float64(b.N), "ms/burst")
}

// lateness measures lone timers on whole wall-clock milliseconds.
func (a api[T]) lateness(b *testing.B) {
	var late []time.Duration
	firedAt := make(chan time.Time, 1)
	report := func() { firedAt <- time.Now() }
	for b.Loop() {
		deadline := wholeMillisecondAfter(2 * time.Millisecond)
		a.at(deadline, report)
		late = append(late, (<-firedAt).Sub(deadline))
	}
	slices.Sort(late)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(late[len(late)/2].Microseconds()), "p50-µs")
	b.ReportMetric(float64(late[len(late)*99/100].Microseconds()), "p99-µs")
}

// wholeMillisecondAfter keeps the monotonic reading that Truncate would drop.
func wholeMillisecondAfter(d time.Duration) time.Time {
	now := time.Now()
	return now.Add(now.Add(d + time.Millisecond).Truncate(time.Millisecond).Sub(now))
}
