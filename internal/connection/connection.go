// Package connection is a Client's link to one namespace. Packages inspect and admin read and
// write through it.
//
// Every operation of a Client runs inside [Conn.Call]. That sets the default deadline, refuses an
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
	"github.com/rota/rota/internal/jobstate"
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
	c.Clock = NewClock(c.Store, c.Session, time.Now)
	return c
}

// WithClock returns a connection that judges state by another clock.
func (c *Conn) WithClock(now func() time.Time) *Conn {
	return &Conn{shared: c.shared, Clock: NewClock(c.Store, c.Session, now), clockGiven: true}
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

// Call runs one of a Client's operations. It must not be nested.
func (c *Conn) Call(ctx context.Context, operation func(context.Context) error) (err error) {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultTimeout)
		defer cancel()
	}
	if !c.formatKnown.Load() {
		_, err = c.Migrated(ctx)
	}
	if err == nil {
		err = operation(ctx)
	}
	return classify(ctx, err)
}

// Get is Call for an operation that returns a value.
func (c *Conn) Get[T any](ctx context.Context, operation func(context.Context) (T, error)) (value T, err error) {
	err = c.Call(ctx, func(ctx context.Context) (err error) {
		value, err = operation(ctx)
		return err
	})
	return value, err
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

// Wrap adds the prefix of all a Client's errors. It is for a refusal that needs no Call.
func Wrap(err error) error { return fmt.Errorf("rota: %w", err) }

// ErrConflict makes WithJob or WithQueue read again and repeat the operation.
var ErrConflict = errors.New("changed meanwhile")

// CheckApplied turns a write whose conditions did not hold into ErrConflict.
func CheckApplied(applied bool, err error) error {
	if err == nil && !applied {
		return ErrConflict
	}
	return err
}

// WithJob is Call for an operation on a job or queue that must exist.
func (c *Conn) WithJob(ctx context.Context, name string, operation func(context.Context, store.Entry) error) error {
	return c.Call(ctx, func(ctx context.Context) error {
		return repeatOnConflict("job", name, func() error {
			entry, err := c.Store.Job(ctx, name)
			if err != nil {
				return err
			}
			if entry.Exists() {
				return operation(ctx, entry)
			}
			if refusal, err := c.Store.Refusal(ctx, name, entry); err == nil && refusal != "" {
				return fmt.Errorf("%w; a node registers it, but %s", errkind.ErrNotFound, refusal)
			}
			return errkind.ErrNotFound
		})
	})
}

// Parse parses a job's record. Its error is an ErrCorrupt.
func (c *Conn) Parse(entry store.Entry) (*jobstate.Parsed, error) {
	parsed, err := jobstate.Parse(c.Namespace, entry.Value, entry.Revision)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errkind.ErrCorrupt, err)
	}
	return parsed, nil
}

func repeatOnConflict(noun, name string, try func() error) error {
	for {
		switch err := try(); {
		case err == nil:
			return nil
		case !errors.Is(err, ErrConflict):
			return fmt.Errorf("%s %q: %w", noun, name, err)
		}
	}
}
