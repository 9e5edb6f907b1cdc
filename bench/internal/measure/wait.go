package measure

import (
	"context"
	"errors"
	"time"
)

// ErrTimeout means that Poll ran out of patience.
var ErrTimeout = errors.New("timed out")

// SleepUntil returns early, with an error, if ctx ends.
func SleepUntil(ctx context.Context, t time.Time) error {
	select {
	case <-time.After(time.Until(t)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Poll calls done until it is true or fails.
func Poll(ctx context.Context, every, patience time.Duration, done func() (bool, error)) error {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := SleepUntil(ctx, time.Now().Add(every)); err != nil {
			return err
		}
	}
	return ErrTimeout
}

// SecondAfter returns the first whole second that is more than d from now.
func SecondAfter(d time.Duration) time.Time {
	return time.Now().Add(d).Truncate(time.Second).Add(time.Second)
}
