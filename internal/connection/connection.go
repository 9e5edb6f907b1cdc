// Package connection is a Client's link to one namespace. Packages inspect and admin read and
// write through it.
//
// Every operation of a Client runs inside [Conn.Get]. That sets the default deadline, refuses an
// unknown storage format, and makes sure that each error has a kind. [Clock] gives the time
// that may be stored.
package connection

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/migrate"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
)

const defaultTimeout = 30 * time.Second

// Conn is safe for concurrent use.
type Conn struct {
	*shared
	Clock *Clock
	// clockGiven means that the caller chose the clock by which state is judged.
	clockGiven bool
}

// shared is what a Conn has in common with those that WithClock makes of it.
type shared struct {
	Namespace string
	Store     *store.Store
	Session   *store.ClientSession
	// formatKnown means that this build can read the namespace, and migrated that it needs no migration.
	formatKnown, migrated atomic.Bool
	// queues holds the *store.Queue last read under each name. Each write checks that its queue is unchanged.
	queues sync.Map
}

// New returns a connection that has not yet touched etcd.
func New(client *clientv3.Client, namespace string) *Conn {
	c := &Conn{shared: &shared{Namespace: namespace}}
	c.Store = c.withFormat1Windows(store.NewStore(client, namespace, nil))
	c.Session = c.Store.NewClientSession()
	c.Clock = c.newClock(time.Now)
	return c
}

// WithClock returns a connection that judges state by another clock.
func (c *Conn) WithClock(now func() time.Time) *Conn {
	return &Conn{shared: c.shared, Clock: c.newClock(now), clockGiven: true}
}

// Now returns the time by which state is judged, with no I/O.
func (c *Conn) Now() time.Time {
	if c.clockGiven {
		return c.Clock.Own()
	}
	return c.Clock.Estimate()
}

// CorrectNow adjusts Now by the clock samples that the nodes have stored.
func (c *Conn) CorrectNow(ctx context.Context) error {
	if c.clockGiven {
		return nil
	}
	return c.Clock.Observe(ctx)
}

// Get runs one of a Client's operations. It must not be nested.
func (c *Conn) Get[T any](ctx context.Context, operation func(context.Context) (T, error)) (value T, err error) {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultTimeout)
		defer cancel()
	}
	if !c.formatKnown.Load() {
		_, err = c.Migrated(ctx)
	}
	if err == nil {
		value, err = operation(ctx)
	}
	return value, classify(ctx, err)
}

// Call is Get for an operation that returns no value.
func (c *Conn) Call(ctx context.Context, operation func(context.Context) error) error {
	_, err := c.Get(ctx, func(ctx context.Context) (struct{}, error) { return struct{}{}, operation(ctx) })
	return err
}

// refusals are the kinds of error for which Rota knows the cause.
var refusals = []error{
	errkind.ErrInvalid, errkind.ErrNotFound, errkind.ErrBusy, errkind.ErrCorrupt,
	task.ErrTooLate, store.ErrFull, store.ErrTooLarge, store.ErrNotMigrated,
}

// classify marks an error as ErrUnavailable, unless it is a refusal or the caller has cancelled.
// Rota's refusals can be listed, and the ways in which etcd and gRPC fail cannot.
func classify(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	cancelled := errors.Is(ctx.Err(), context.Canceled)
	if !cancelled && !slices.ContainsFunc(refusals, func(kind error) bool { return errors.Is(err, kind) }) {
		err = errkind.Mark(errkind.ErrUnavailable, err)
	}
	return Wrap(err)
}

// Wrap adds the prefix of all a Client's errors. It is for a refusal that needs no call to etcd.
func Wrap(err error) error { return fmt.Errorf("rota: %w", err) }

// Ping reads the namespace's format, which needs a quorum.
func (c *Conn) Ping(ctx context.Context) error {
	_, err := c.Get(ctx, c.Store.ReadFormat)
	return err
}

// Migrated reports whether the namespace is in this build's format. It reads etcd until that is so.
func (c *Conn) Migrated(ctx context.Context) (bool, error) {
	if c.migrated.Load() {
		return true, nil
	}
	format, err := c.Store.ReadFormat(ctx)
	if err != nil {
		return false, err
	}
	c.formatKnown.Store(true)
	if format.Current() {
		c.migrated.Store(true)
	}
	return format.Current(), nil
}

// RequireMigrated refuses an action that old nodes would misread, while there may be any.
func (c *Conn) RequireMigrated(ctx context.Context, action string) error {
	migrated, err := c.Migrated(ctx)
	if err != nil || migrated {
		return err
	}
	return fmt.Errorf("%w: %s needs storage format %d, which begins when a node of this release is running and all older nodes have stopped",
		store.ErrNotMigrated, action, store.Format)
}

// withFormat1Windows returns a store that derives open windows from history until the
// migration has stored them. Otherwise a job that has failed would look ok.
func (c *Conn) withFormat1Windows(s *store.Store) *store.Store {
	return s.WithWindows(func(ctx context.Context, job string, each func(store.StoredWindows)) error {
		switch migrated, err := c.Migrated(ctx); {
		case err != nil:
			return err
		case migrated:
			return s.Windows(ctx, job, each)
		}
		return migrate.PreviewWindows(ctx, s, job, each)
	})
}
