package job

import (
	"cmp"
	"fmt"
	"math"
	"time"
)

// Backoff is a wait that doubles with each failure.
type Backoff struct {
	// Min is the longest wait after the first failure. Default 1 s, or Max if less.
	Min time.Duration `json:"min,omitempty"`
	// Max is the longest wait after any failure. Default 10 min, or Min if more.
	Max time.Duration `json:"max,omitempty"`
}

// Wait returns the wait after the given number of failures, from 1. The random
// value, in [0, 1), picks a point between half the full wait and all of it.
func (b Backoff) Wait(failures int, random float64) time.Duration {
	first := cmp.Or(b.Min, time.Second)
	limit := cmp.Or(b.Max, max(first, 10*time.Minute))
	full := min(math.Ldexp(float64(first), min(failures, 64)-1), float64(limit))
	return time.Duration(full * (1 + random) / 2)
}

func (b Backoff) check() error {
	if b.Max > 0 && b.Min > b.Max {
		return fmt.Errorf("Backoff: Min %v is more than Max %v", b.Min, b.Max)
	}
	return cmp.Or(checkSpan("Backoff.Min", b.Min), checkSpan("Backoff.Max", b.Max))
}
