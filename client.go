package rota

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/internal/admin"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
)

var (
	// ErrNotFound means that there is no such job, queue, shard, run, node or task.
	ErrNotFound = errors.New("not found")
	// ErrTooLate means that a task's handler has started, or may have.
	ErrTooLate = task.ErrTooLate
	// ErrFull means that etcd has no room for the work and what it may grow to.
	ErrFull = store.ErrFull
	// ErrTooLarge means that a change passes etcd's limit on one request, so repeating it is no use.
	ErrTooLarge = store.ErrTooLarge
)

// Client inspects and steers the jobs of one namespace, and submits its tasks. It
// runs nothing. It is safe for concurrent use, and callers that share one share
// etcd transactions.
//
// A call keeps trying until its context ends or, if that has no deadline, for 30
// seconds. A change that ends in a timeout may or may not have been made; unless
// it is a [Request] with no idempotency key, it is safe to make again.
type Client struct {
	*connection
	// clock gives the time for all that is stored.
	clock *admin.Clock
	// clockGiven means that the caller chose the clock by which state is judged.
	clockGiven bool
}

// connection is what a client shares with its copies.
type connection struct {
	store     *store.Store
	namespace string
	// checked means that the namespace's format is one that this build knows, and
	// current that it needs no migration.
	checked, current atomic.Bool

	guest     *store.Guest
	admission store.Admission
	// queues holds those last seen; each write checks that its own is unchanged.
	mu     sync.Mutex
	queues map[string]*store.Queue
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
	conn := &connection{namespace: namespace, queues: map[string]*store.Queue{}}
	store := conn.withFormat1Windows(store.NewStore(client, namespace, nil))
	conn.store, conn.guest = store, store.NewGuest()
	return &Client{connection: conn, clock: admin.NewClock(store, conn.guest, time.Now)}, nil
}

// WithClock returns a client that reads another wall clock, for a cluster whose
// nodes have a Config.Now. It judges what is overdue by that clock. Like any
// client, it takes the times that it stores from the nodes while any is running.
func (c *Client) WithClock(now func() time.Time) *Client {
	return &Client{connection: c.connection, clock: admin.NewClock(c.store, c.guest, now), clockGiven: true}
}

// Namespace returns the client's namespace.
func (c *Client) Namespace() string { return c.namespace }

// Now returns the time by which the client judges state, with no I/O: the clock given to
// WithClock, or else the system's, corrected by what earlier calls have seen of the nodes'.
func (c *Client) Now() time.Time {
	if c.clockGiven {
		return c.clock.Own()
	}
	return c.clock.Estimate()
}

// ClusterTime asks the nodes for the time. If none is running, it is the client's own.
func (c *Client) ClusterTime(ctx context.Context) (now time.Time, err error) {
	err = c.call(ctx, func(ctx context.Context) error {
		answer, err := c.clock.Ask(ctx)
		now = answer.Time
		return err
	})
	return now, err
}

// liveNodes reads the nodes for a verdict, and corrects Now by the clocks that they show.
func (c *Client) liveNodes(ctx context.Context) (map[string]store.NodeInfo, error) {
	nodes, err := c.store.Nodes(ctx)
	if err == nil && len(nodes) > 0 && !c.clockGiven {
		err = c.clock.Observe(ctx)
	}
	return nodes, err
}

// call runs one of the client's operations, with a deadline and in a known format.
func (c *Client) call(ctx context.Context, operation func(context.Context) error) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
	}
	if !c.checked.Load() {
		if _, err := c.migrated(ctx); err != nil {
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
func (c *Client) withJob(ctx context.Context, name string, operation func(context.Context, store.Entry) error) error {
	return c.call(ctx, func(ctx context.Context) error {
		for {
			entry, err := c.store.Job(ctx, name)
			if err == nil && !entry.Exists() {
				err = c.whyAbsent(ctx, name)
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

// whyAbsent returns ErrNotFound, with the reason if the job is declared but cannot be stored.
func (c *Client) whyAbsent(ctx context.Context, name string) error {
	if refusal, err := c.store.Refusal(ctx, name, store.Entry{}); err == nil && refusal != "" {
		return fmt.Errorf("%w; a node registers it, but %s", ErrNotFound, refusal)
	}
	return ErrNotFound
}

// errConflict makes withJob start over.
var errConflict = errors.New("changed meanwhile")

func (c *Client) apply(ctx context.Context, edit store.Edit) error {
	return landed(c.store.Apply(ctx, edit))
}

func landed(applied bool, err error) error {
	if err == nil && !applied {
		return errConflict
	}
	return err
}
