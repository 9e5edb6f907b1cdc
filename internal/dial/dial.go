// Package dial connects the rota command to etcd, and finds out why if that fails.
package dial

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/store"
)

// ErrLoginRequired means that etcd has authentication on, and the config has no user.
var ErrLoginRequired = rpctypes.ErrUserEmpty

// Etcd returns a client that etcd has answered. If there is no answer within the DialTimeout,
// the error is an ErrUnavailable that gives the reason.
func Etcd(ctx context.Context, config clientv3.Config) (*clientv3.Client, error) {
	var cause lastFailure
	config.DialOptions = []grpc.DialOption{grpc.WithChainUnaryInterceptor(cause.intercept)}
	etcd, err := connectAndRead(ctx, config)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, errkind.Mark(errkind.ErrUnavailable, errors.New(cause.String()))
	}
	return etcd, err
}

// connectAndRead makes one read, since clientv3.New does not wait for a connection.
func connectAndRead(ctx context.Context, config clientv3.Config) (*clientv3.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, config.DialTimeout)
	defer cancel()
	etcd, err := clientv3.New(config)
	// The login goes to any endpoint, and fails if that is a learner older than 3.6.
	for store.FromLearner(err) && len(config.Endpoints) > 1 && ctx.Err() == nil {
		etcd, err = clientv3.New(config)
	}
	if err != nil {
		return nil, err
	}
	// A user with rights to one namespace is refused this key, which also shows that etcd is
	// reachable.
	_, err = etcd.Get(ctx, "/rota", clientv3.WithSerializable())
	if err != nil && !errors.Is(err, rpctypes.ErrPermissionDenied) {
		_ = etcd.Close()
		return nil, err
	}
	return etcd, nil
}

// lastFailure keeps gRPC's reason, such as a refused connection or a bad
// certificate, which the etcd client replaces with "context deadline exceeded".
type lastFailure struct{ status atomic.Pointer[status.Status] }

func (l *lastFailure) intercept(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	err := invoke(ctx, method, request, reply, conn, options...)
	if err != nil {
		l.status.Store(status.Convert(err))
	}
	return err
}

func (l *lastFailure) String() string {
	return cmp.Or(strings.TrimPrefix(l.status.Load().Message(), "latest balancer error: "), "no answer")
}
