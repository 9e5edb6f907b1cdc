package registry

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
)

// idleStreamKept is how long a stream stays open without being needed.
const idleStreamKept = time.Minute

var errLoginsPending = errors.New("earlier logins to etcd are still unanswered")

// renewer sends keep-alives for a client with a password. Such a client logs in for each
// new stream, which costs etcd a bcrypt check and a raft write, so streams are used again.
//
// A stream carries one keep-alive at a time. So one stream serves while etcd answers promptly,
// and when it hangs, the next keep-alive opens another, to the next endpoint. Each has its
// own connection, as the client's balancer would send every stream to the same member
// whenever the calls in between add up to a full turn.
type renewer struct {
	client *clientv3.Client

	mu sync.Mutex
	// idle has the stream that was used last at its end.
	idle []*leaseStream
	// turn chooses the next endpoint.
	turn int
	// logins counts those that are unanswered, and lastLogin is when the latest began.
	logins    int
	lastLogin time.Time
	closed    bool
}

type leaseStream struct {
	etcdserverpb.Lease_LeaseKeepAliveClient
	conn *grpc.ClientConn
	used time.Time
}

func (l *leaseStream) close() { _ = l.conn.Close() }

func newRenewer(client *clientv3.Client) *renewer {
	return &renewer{client: client, turn: rand.IntN(1 << 16)}
}

// prepareRenewer returns the renewer for a session that is about to take its lease. For a node it
// opens a stream, as a login can take longer than a short lease lasts when many nodes start at once.
func (c *Conn) prepareRenewer(ctx context.Context, config SessionConfig) (*renewer, error) {
	r := newRenewer(c.client)
	if config.Dir == "" || !c.logsIn() {
		return r, nil
	}
	_, err := c.retry(ctx, activity{name: "log in to etcd", hedge: 2 * time.Second}, func(ctx context.Context) (*clientv3.LeaseKeepAliveResponse, error) {
		return r.renew(ctx, clientv3.NoLease)
	})
	if err != nil {
		r.close()
	}
	return r, err
}

// renew is the client's KeepAliveOnce. With NoLease it only makes sure that a stream is open.
func (r *renewer) renew(ctx context.Context, lease clientv3.LeaseID) (*clientv3.LeaseKeepAliveResponse, error) {
	stream, err := r.take()
	if err != nil {
		return nil, err
	}
	keepOpen := context.AfterFunc(ctx, stream.close)
	resp, err := r.exchange(ctx, stream, lease)
	if lease == clientv3.NoLease && errors.Is(err, rpctypes.ErrLeaseNotFound) {
		err = nil
	}
	// The stream is also closed after "not found", as only its member may believe that.
	if keepOpen() && err == nil {
		r.put(stream)
	} else {
		stream.close()
	}
	return resp, rpctypes.Error(err)
}

// take returns an idle stream, or a new one that is yet to be opened.
func (r *renewer) take() (*leaseStream, error) {
	// Closing the client does not close these connections.
	if err := r.client.Ctx().Err(); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.idle) > 1 && time.Since(r.idle[0].used) > idleStreamKept {
		r.idle[0].close()
		r.idle = r.idle[1:]
	}
	if last := len(r.idle) - 1; last >= 0 {
		stream := r.idle[last]
		r.idle = r.idle[:last]
		return stream, nil
	}
	endpoints := r.client.Endpoints()
	if len(endpoints) == 0 {
		return nil, clientv3.ErrNoAvailableEndpoints
	}
	r.turn++
	conn, err := r.client.Dial(endpoints[r.turn%len(endpoints)])
	return &leaseStream{conn: conn}, err
}

func (r *renewer) put(stream *leaseStream) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		stream.close()
		return
	}
	stream.used = time.Now()
	r.idle = append(r.idle, stream)
}

func (r *renewer) exchange(ctx context.Context, stream *leaseStream, lease clientv3.LeaseID) (*clientv3.LeaseKeepAliveResponse, error) {
	if stream.Lease_LeaseKeepAliveClient == nil {
		if err := r.open(ctx, stream); err != nil {
			return nil, err
		}
	}
	_ = stream.Send(&etcdserverpb.LeaseKeepAliveRequest{ID: int64(lease)}) // Recv returns the cause of a failure.
	resp, err := stream.Recv()
	if err != nil {
		return nil, err
	}
	if resp.TTL <= 0 {
		return nil, rpctypes.ErrLeaseNotFound
	}
	return &clientv3.LeaseKeepAliveResponse{ResponseHeader: resp.Header, ID: lease, TTL: resp.TTL}, nil
}

// open connects before it logs in, so that a member that is frozen or down costs no login.
func (r *renewer) open(ctx context.Context, stream *leaseStream) error {
	began := time.Now()
	stream.conn.Connect()
	for state := stream.conn.GetState(); state != connectivity.Ready; state = stream.conn.GetState() {
		if state == connectivity.TransientFailure || !stream.conn.WaitForStateChange(ctx, state) {
			return errors.New("cannot connect to etcd")
		}
	}
	if !r.beginLogin(time.Since(began)) {
		return errLoginsPending
	}
	defer r.endLogin()
	// The stream outlives this keep-alive and ends with its connection. The login uses
	// the client's own connection, so only the context can end that.
	streamCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, cancel)()
	var err error
	stream.Lease_LeaseKeepAliveClient, err = skipLearner(r.client, func() (etcdserverpb.Lease_LeaseKeepAliveClient, error) {
		return etcdserverpb.NewLeaseClient(stream.conn).LeaseKeepAlive(streamCtx)
	})
	return err
}

// beginLogin keeps nodes from overloading an etcd that is slow because of their logins. A few logins
// may be lost in an election. After those, or if even connecting is slow, it spaces the next ones out.
func (r *renewer) beginLogin(connecting time.Duration) bool {
	const lostInElection = 3
	r.mu.Lock()
	defer r.mu.Unlock()
	gap := max(4*connecting, time.Duration(r.logins-lostInElection+1)*keepAliveEvery)
	if r.logins > 0 && time.Since(r.lastLogin) < gap {
		return false
	}
	r.logins++
	r.lastLogin = time.Now()
	return true
}

func (r *renewer) endLogin() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.logins--
}

// close closes the idle streams. Those in use are closed when their keep-alives end.
func (r *renewer) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, stream := range r.idle {
		stream.close()
	}
	r.idle, r.closed = nil, true
}
