package job

import (
	"context"
	"errors"
	"fmt"
)

// MaxCheckpoint is the longest checkpoint, in bytes.
const MaxCheckpoint = 4 << 10

// Control is how a running handler talks to its node. A unit test can supply its own with
// WithControl.
type Control interface {
	SaveCheckpoint(value string) error
	Yielding() <-chan struct{}
}

type controlKey struct{}

// WithControl returns a context on which SaveCheckpoint and Yielding reach c.
func WithControl(ctx context.Context, c Control) context.Context {
	return context.WithValue(ctx, controlKey{}, c)
}

// SaveCheckpoint stores the run's progress, and returns once that is durable. After a retry, drain
// or crash the run gets the value back, byte for byte, as Run.Checkpoint. It is cleared when the
// run ends.
//
// It works on a cancelled context, so a handler can save before it returns. It returns ErrLeaseLost
// if the node may no longer own the shard.
func SaveCheckpoint(ctx context.Context, value string) error {
	if len(value) > MaxCheckpoint {
		return fmt.Errorf("job: checkpoint is %d bytes long; the limit is %d", len(value), MaxCheckpoint)
	}
	c, ok := ctx.Value(controlKey{}).(Control)
	if !ok {
		return errors.New("job: SaveCheckpoint needs the context that was given to the handler")
	}
	return c.SaveCheckpoint(value)
}

// Yielding returns a channel that is closed when the shard is asked to move or pause. It is only a
// request: the handler may run to the end, or save a checkpoint and return ErrYield. Outside a run
// the channel is nil.
func Yielding(ctx context.Context) <-chan struct{} {
	if c, ok := ctx.Value(controlKey{}).(Control); ok {
		return c.Yielding()
	}
	return nil
}
