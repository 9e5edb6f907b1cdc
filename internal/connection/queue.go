package connection

import (
	"context"
	"fmt"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/store"
)

// WithQueue is Call for a write to a queue's tasks. To save a read it passes the queue as last
// seen, so the write must be conditional on that.
func (c *Conn) WithQueue(ctx context.Context, name string, operation func(context.Context, *store.Queue) error) error {
	cached, _ := c.queues.Load(name)
	q, _ := cached.(*store.Queue)
	return c.withQueue(ctx, name, q, operation)
}

// WithCurrentQueue is WithQueue, but reads the queue first.
func (c *Conn) WithCurrentQueue(ctx context.Context, name string, operation func(context.Context, *store.Queue) error) error {
	return c.withQueue(ctx, name, nil, operation)
}

func (c *Conn) withQueue(ctx context.Context, name string, q *store.Queue, operation func(context.Context, *store.Queue) error) error {
	return c.Call(ctx, func(ctx context.Context) error {
		return repeatOnConflict("queue", name, func() (err error) {
			if q == nil {
				q, err = c.loadQueue(ctx, name)
			}
			if err == nil {
				err = operation(ctx, q)
			}
			q = nil
			return err
		})
	})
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
	if _, err := c.Parse(entry); err != nil && entry.Exists() {
		return nil, err
	}
	return nil, fmt.Errorf("%w; a queue exists once a node that registers it has joined", errkind.ErrNotFound)
}
