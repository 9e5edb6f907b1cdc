package wheel

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type handle interface {
	Stop() bool
	Reset(time.Duration) bool
}

func TestCapAgainstACount(t *testing.T) {
	for _, limit := range []int{1, 3, 4, 30} {
		rng := newRand(t)
		inBubble(t, func(t *testing.T, w *Wheel) {
			var handles []handle
			pending := 0
			for range 3000 {
				switch op := rng.IntN(10); {
				case op < 3 || len(handles) == 0:
					timer := w.AfterFunc(time.Hour, func() {})
					h, err := handle(timer), timer.Err()
					if op == 0 {
						timer.Stop()
						h, err = w.FixedRate(time.Hour, func(*Repeater) {})
					}
					if pending >= limit {
						require.ErrorIs(t, err, ErrFull)
						continue
					}
					require.NoError(t, err)
					handles = append(handles, h)
					pending++
				case op < 4:
					if !handles[rng.IntN(len(handles))].Reset(time.Hour) {
						pending++
					}
				default:
					if i := rng.IntN(len(handles)); handles[i].Stop() {
						pending--
					} else {
						handles = append(handles[:i], handles[i+1:]...)
					}
				}
				require.Equal(t, pending, w.Len())
			}
		}, WithMaxPending(limit))
	}
}

func TestRefusedTimerCannotBeReset(t *testing.T) {
	inBubble(t, func(t *testing.T, w *Wheel) {
		var fired counter
		require.NoError(t, w.AfterFunc(time.Second, func() {}).Err())
		refused := w.AtFunc(time.Now(), fired.inc)
		require.False(t, refused.Stop())
		pass(time.Second)
		require.False(t, refused.Reset(0))
		require.ErrorIs(t, refused.Err(), ErrFull)
		require.NoError(t, w.AfterFunc(time.Hour, fired.inc).Err(), "firing makes room")
		pass(time.Second)
		require.Zero(t, fired.Load())
	}, WithMaxPending(1))
}

func TestRenewalsOutliveAFullWheel(t *testing.T) {
	inBubble(t, func(t *testing.T, w *Wheel) {
		var repeats, resets counter
		mustRepeat(t, w, fixedDelay, time.Second, func(*Repeater) {
			assert.ErrorIs(t, w.AfterFunc(time.Hour, func() {}).Err(), ErrFull, "its place is not free during a run")
			repeats.inc()
		})
		var timer Timer
		timer = w.AfterFunc(time.Hour, func() {
			w.AfterFunc(time.Hour, func() {}) // takes the place that this timer left
			resets.inc()
			timer.Reset(time.Second)
		})
		timer.Reset(time.Second / 2)
		pass(10 * time.Second)
		require.EqualValues(t, 10, repeats.Load())
		require.EqualValues(t, 10, resets.Load())
		require.Equal(t, 3, w.Len())
	}, WithMaxPending(2))
}

func TestCapIsExactUnderContention(t *testing.T) {
	const callers, each = 4, 5
	w := New(WithMaxPending(callers * each))
	defer w.Close()
	together := func(f func()) {
		var wg sync.WaitGroup
		for range callers {
			wg.Go(f)
		}
		wg.Wait()
	}
	together(func() {
		var held [each]Timer
		for i := range 3000 {
			held[i%each].Stop()
			held[i%each] = w.AfterFunc(time.Hour, func() {})
			assert.NoError(t, held[i%each].Err(), "refused below the cap")
		}
		for _, timer := range held {
			timer.Stop()
		}
	})
	together(func() {
		for range 100 {
			w.AfterFunc(time.Hour, func() {})
		}
	})
	require.Equal(t, callers*each, w.Len())
}
