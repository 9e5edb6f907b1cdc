package connection

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/store"
)

// ErrConflict makes an operation on a job or queue start over, with a new reading of its record.
var ErrConflict = errors.New("changed meanwhile")

// CheckApplied turns a write whose conditions did not hold into ErrConflict.
func CheckApplied(applied bool, err error) error {
	if err == nil && !applied {
		return ErrConflict
	}
	return err
}

// repeat runs an operation on what load returns, until that ends with no conflict. Its error names the job or queue.
func (c *Conn) repeat[R, T any](ctx context.Context, noun, name string,
	load func(context.Context, string) (R, error), operation func(context.Context, R) (T, error),
) (T, error) {
	return c.Get(ctx, func(ctx context.Context) (value T, _ error) {
		for {
			record, err := load(ctx, name)
			if err == nil {
				value, err = operation(ctx, record)
			}
			if err == nil {
				return value, nil
			}
			if !errors.Is(err, ErrConflict) {
				return value, fmt.Errorf("%s %q: %w", noun, name, err)
			}
		}
	})
}

// FromJob is Get for an operation on a job or queue that must exist.
func (c *Conn) FromJob[T any](ctx context.Context, name string, operation func(context.Context, store.Entry) (T, error)) (T, error) {
	return c.repeat(ctx, "job", name, c.loadJob, operation)
}

// WithJob is FromJob for an operation that returns no value.
func (c *Conn) WithJob(ctx context.Context, name string, operation func(context.Context, store.Entry) error) error {
	_, err := c.FromJob(ctx, name, func(ctx context.Context, entry store.Entry) (struct{}, error) {
		return struct{}{}, operation(ctx, entry)
	})
	return err
}

func (c *Conn) loadJob(ctx context.Context, name string) (store.Entry, error) {
	entry, err := c.Store.Job(ctx, name)
	if err != nil || entry.Exists() {
		return entry, err
	}
	if refusal, err := c.Store.Refusal(ctx, name, entry); err == nil && refusal != "" {
		return entry, fmt.Errorf("%w; a node registers it, but %s", errkind.ErrNotFound, refusal)
	}
	return entry, errkind.ErrNotFound
}

// Parse parses a job's record. Its error is an ErrCorrupt.
func (c *Conn) Parse(stored *store.StoredJob) (*jobstate.Parsed, error) {
	parsed, err := stored.Job.Parse(c.Namespace)
	if err = cmp.Or(stored.DecodeError, err); err != nil {
		return nil, fmt.Errorf("%w: %w", errkind.ErrCorrupt, err)
	}
	return parsed, nil
}

// FromQueue is Get for an operation on a queue that must exist.
func (c *Conn) FromQueue[T any](ctx context.Context, name string, operation func(context.Context, *store.Queue) (T, error)) (T, error) {
	return c.repeat(ctx, "queue", name, c.loadQueue, operation)
}

// WithCachedQueue is Call for a write to a queue's tasks. To save a read, its first try gets the queue
// as last seen, so the write must be conditional on that.
func (c *Conn) WithCachedQueue(ctx context.Context, name string, operation func(context.Context, *store.Queue) error) error {
	cached, useCached := c.queues.Load(name)
	load := func(ctx context.Context, name string) (*store.Queue, error) {
		if useCached {
			useCached = false
			return cached.(*store.Queue), nil
		}
		return c.loadQueue(ctx, name)
	}
	_, err := c.repeat(ctx, "queue", name, load, func(ctx context.Context, q *store.Queue) (struct{}, error) { return struct{}{}, operation(ctx, q) })
	return err
}

// ReloadQueue reads a queue again. It returns ErrConflict if the queue was deleted and created again.
func (c *Conn) ReloadQueue(ctx context.Context, was *store.Queue) (*store.Queue, error) {
	q, err := c.loadQueue(ctx, was.Spec.Name)
	if err == nil && !q.Created.Equal(was.Created) {
		return nil, ErrConflict
	}
	return q, err
}

// ErrQueueDeleting refuses work on a queue that is being deleted. Its tasks are as good as gone,
// so this is also an ErrNotFound.
var ErrQueueDeleting = errkind.Mark(errkind.ErrNotFound, errkind.Busyf("it is being deleted"))

func (c *Conn) loadQueue(ctx context.Context, name string) (*store.Queue, error) {
	entry, err := c.Store.Job(ctx, name)
	if err != nil {
		return nil, err
	}
	q, isQueue := store.DecodeQueue(entry)
	if isQueue && !q.Deleting {
		c.queues.Store(name, &q)
		return &q, nil
	}
	c.queues.Delete(name)
	if isQueue {
		return nil, ErrQueueDeleting
	}
	if _, err := c.Parse(store.NewStoredJob(entry)); err != nil && entry.Exists() {
		return nil, err
	}
	return nil, fmt.Errorf("%w; a queue exists once a node that registers it has joined", errkind.ErrNotFound)
}
