package rota

import (
	"cmp"
	"context"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/internal/admin"
	"github.com/rota/rota/internal/connection"
	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/inspect"
	"github.com/rota/rota/internal/names"
)

// Client inspects and controls the jobs of one namespace, and submits its tasks. It
// runs nothing. It is safe for concurrent use, and concurrent calls share etcd transactions.
//
// A call keeps trying until its context ends or, if that has no deadline, for 30
// seconds. A change that ends in [ErrUnavailable] may or may not have been made. It is
// safe to make again, unless it is a [Request] with no idempotency key.
type Client struct {
	conn  *connection.Conn
	read  inspect.Reader
	write admin.Writer
}

// NewClient returns a client for the namespace, by default "default". The caller
// owns the etcd client.
func NewClient(client *clientv3.Client, namespace string) (*Client, error) {
	if client == nil {
		return nil, errNoClient
	}
	namespace = cmp.Or(namespace, defaultNamespace)
	if err := names.Check(namespace); err != nil {
		return nil, errkind.Invalidf("rota: namespace %w", err)
	}
	return clientOn(connection.New(client, namespace)), nil
}

func clientOn(conn *connection.Conn) *Client {
	read := inspect.Reader{Conn: conn}
	return &Client{conn, read, admin.Writer{Reader: read}}
}

// WithClock returns a client that reads another wall clock, for a cluster whose
// nodes have a Config.Now. It judges what is overdue by that clock. Like any
// client, it takes the times that it stores from the nodes while any is running.
func (c *Client) WithClock(now func() time.Time) *Client { return clientOn(c.conn.WithClock(now)) }

// Namespace returns the client's namespace.
func (c *Client) Namespace() string { return c.conn.Namespace }

// Ping checks that etcd answers with a quorum, and that this client may read the namespace. It
// returns ErrUnavailable if not, and ErrCorrupt for a storage format that it cannot read. It
// needs no node and writes nothing. Like any call it keeps trying, so give it a short deadline.
func (c *Client) Ping(ctx context.Context) error { return c.conn.Ping(ctx) }

// Now returns the time by which the client judges state, with no I/O. That is the clock given to
// WithClock, or else the system's, corrected by what earlier calls have seen of the nodes' clocks.
func (c *Client) Now() time.Time { return c.conn.Now() }

// ClusterTime asks the nodes for the time. If none is running, it returns the client's own.
func (c *Client) ClusterTime(ctx context.Context) (time.Time, error) {
	now, err := c.conn.Get(ctx, c.conn.Clock.Ask)
	return now.Time, err
}

// Namespaces returns all namespaces in this etcd. It needs the right to read /rota/.
func (c *Client) Namespaces(ctx context.Context) ([]string, error) {
	return c.conn.Get(ctx, c.conn.Store.Namespaces)
}

// Dump calls each with every key of the namespace and its JSON, in order. It reads a
// page at a time, so it is not a backup. See docs/keys.md.
func (c *Client) Dump(ctx context.Context, each func(key string, value []byte)) error {
	return c.conn.Call(ctx, func(ctx context.Context) error { return c.conn.Store.Dump(ctx, each) })
}

// AuditEntry is one action of an operator.
type AuditEntry struct {
	At time.Time `json:"at"`
	// Actor is the name that the caller gave; etcd does not verify it.
	Actor  string `json:"actor"`
	Action string `json:"action"`
	// Target is a job, a queue or a node.
	Target string `json:"target"`
	Detail string `json:"detail,omitempty"`
}

// Audit reads the last 1,000 actions, newest first.
func (c *Client) Audit(ctx context.Context) (trail []AuditEntry, _ error) {
	stored, err := c.conn.Get(ctx, c.conn.Store.Audit)
	for _, entry := range slices.Backward(stored) {
		trail = append(trail, AuditEntry(entry))
	}
	return trail, err
}

// WithActor names, for the audit trail, who acts through this context. The default
// is the process's user and host. Submitting, rescheduling and cancelling tasks is a
// service's daily work, and is audited only if the context has an actor.
func WithActor(ctx context.Context, actor string) context.Context { return admin.WithActor(ctx, actor) }
