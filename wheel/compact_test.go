package wheel

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func chunksHeld(w *Wheel) (n int) {
	w.lockAll()
	defer w.unlockAll(nil)
	for i := range w.shards {
		for _, c := range w.shards[i].queue.levels.chunks {
			if c.entries != nil {
				n++
			}
		}
	}
	return n
}

func TestRemainingTimersDoNotKeepPeakMemory(t *testing.T) {
	const peak = 2 * numShards * compactAbove * chunkSize
	rng := newRand(t)
	inBubble(t, func(t *testing.T, w *Wheel) {
		for range 2 { // a second peak must be noticed as the first was
			var fired counter
			var survivors []handle
			timers := make([]Timer, peak)
			for i := range timers {
				timers[i] = w.AfterFunc(time.Hour, fired.inc)
				if i%500 == 0 {
					survivors = append(survivors, mustRepeat(t, w, fixedRate, time.Hour, func(*Repeater) { fired.inc() }))
				}
			}
			pass(5 * time.Minute)
			for _, timer := range timers {
				if rng.IntN(100) == 0 {
					survivors = append(survivors, timer)
				} else {
					timer.Stop()
				}
			}
			require.GreaterOrEqual(t, chunksHeld(w), peak/chunkSize-numShards)
			pass(time.Minute)
			require.LessOrEqual(t, chunksHeld(w), 3*numShards)

			require.Equal(t, len(survivors), w.Len())
			want := 0
			for i, h := range survivors {
				switch i % 3 {
				case 0:
					require.True(t, h.Stop())
					continue
				case 1:
					require.True(t, h.Reset(30*time.Minute))
				}
				want++
			}
			pass(time.Hour)
			require.EqualValues(t, want, fired.Load())
			for _, h := range survivors {
				h.Stop()
			}
			require.Zero(t, w.Len())
			for i := range w.shards {
				require.Empty(t, w.shards[i].queue.moved)
				require.Equal(t, never, w.shards[i].compactAt, "a small wheel is left to sleep")
			}
		}
	})
}
