package rota

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/registry"
)

// ErrNotFound means that there is no such job, shard or run.
var ErrNotFound = errors.New("not found")

// Client inspects and steers the jobs of one namespace. It runs nothing, and is
// safe for concurrent use.
//
// A call keeps trying until its context ends or, if that has no deadline, for 30
// seconds. A change that ends in a timeout may or may not have been made; it is
// safe to make again.
type Client struct {
	store     *registry.Store
	namespace string
	// checked means that the namespace's format is known to be this build's.
	checked atomic.Bool
}

// NewClient returns a client for the namespace, by default "default". The caller
// owns the etcd client.
func NewClient(client *clientv3.Client, namespace string) (*Client, error) {
	if client == nil {
		return nil, errNoClient
	}
	namespace = cmp.Or(namespace, defaultNamespace)
	if err := names.Check(namespace); err != nil {
		return nil, fmt.Errorf("rota: namespace %w", err)
	}
	return &Client{store: registry.NewStore(client, namespace, nil), namespace: namespace}, nil
}

// call runs one of the client's operations, with a deadline and in a known format.
func (c *Client) call(ctx context.Context, operation func(context.Context) error) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
	}
	if !c.checked.Load() {
		if err := c.store.CheckFormat(ctx); err != nil {
			return fmt.Errorf("rota: %w", err)
		}
		c.checked.Store(true)
	}
	if err := operation(ctx); err != nil {
		return fmt.Errorf("rota: %w", err)
	}
	return nil
}

// withJob calls operation with a job's entry, which exists.
func (c *Client) withJob(ctx context.Context, name string, operation func(context.Context, registry.Entry) error) error {
	return c.call(ctx, func(ctx context.Context) error {
		for {
			entry, err := c.store.Job(ctx, name)
			if err == nil && !entry.Exists() {
				err = ErrNotFound
			} else if err == nil {
				err = operation(ctx, entry)
			}
			if err == nil {
				return nil
			} else if !errors.Is(err, errConflict) {
				return fmt.Errorf("job %q: %w", name, err)
			}
		}
	})
}

// errConflict makes withJob start over.
var errConflict = errors.New("changed meanwhile")

func (c *Client) apply(ctx context.Context, edit registry.Edit) error {
	applied, err := c.store.Apply(ctx, edit)
	if err == nil && !applied {
		return errConflict
	}
	return err
}

func now() time.Time { return time.Now().UTC() }
