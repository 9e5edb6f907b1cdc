package etcdtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
)

// The environment variables that choose the server, its set-up, and the etcdutl that restores it.
const (
	BinaryVariable  = "ROTA_TEST_ETCD"
	SetupVariable   = "ROTA_TEST_SETUP"
	UtilityVariable = "ROTA_TEST_ETCDUTL"
)

// Feature is one way in which a cluster differs from a private, open one.
type Feature string

const (
	// Password turns authentication on. Clients are root.
	Password Feature = "password"
	// PrefixUser is Password with clients that have rights to /rota/ only.
	PrefixUser Feature = "prefix-user"
	// TLS secures the clients' connections.
	TLS Feature = "tls"
	// Learner adds a learner to the cluster, and to the clients' endpoints.
	Learner Feature = "learner"
	// Proxy puts an etcd grpc-proxy in front of each member.
	Proxy Feature = "proxy"
)

// Setup says how a cluster is set up, and so how clients reach it.
type Setup []Feature

// Default is the set-up that SetupVariable lists, with commas between its features.
// Child processes inherit it.
var Default = sync.OnceValue(func() (s Setup) {
	for name := range strings.FieldsFuncSeq(os.Getenv(SetupVariable), func(r rune) bool { return r == ',' || r == ' ' }) {
		s = append(s, Feature(name))
	}
	return s
})

// Has reports whether the set-up has any of the features.
func (s Setup) Has(features ...Feature) bool {
	return slices.ContainsFunc(s, func(f Feature) bool { return slices.Contains(features, f) })
}

func (s Setup) String() string {
	names := make([]string, len(s))
	for i, f := range s {
		names[i] = string(f)
	}
	return strings.Join(names, ",")
}

func (s Setup) validate() error {
	known := Setup{Password, PrefixUser, TLS, Learner, Proxy}
	for _, f := range s {
		if !known.Has(f) {
			return fmt.Errorf("the etcd set-up %q is none of %s", f, known)
		}
	}
	if s.Has(Proxy) && s.Has(TLS) {
		return errors.New("the etcd set-ups proxy and tls cannot be combined")
	}
	return nil
}

// Each user's password is its name.
const rootUser, prefixUser = "root", "rota"

// Dial returns a client for a cluster in the default set-up. It logs nothing.
func Dial(endpoints []string, options ...grpc.DialOption) (*clientv3.Client, error) {
	return Default().Dial(endpoints, options...)
}

// Dial returns a client that logs nothing.
func (s Setup) Dial(endpoints []string, options ...grpc.DialOption) (*clientv3.Client, error) {
	if s.Has(PrefixUser) {
		return s.dialAs(prefixUser, endpoints, options...)
	}
	return s.dialRoot(endpoints, options...)
}

func (s Setup) dialRoot(endpoints []string, options ...grpc.DialOption) (*clientv3.Client, error) {
	if s.Has(Password, PrefixUser) {
		return s.dialAs(rootUser, endpoints, options...)
	}
	return s.dialAs("", endpoints, options...)
}

func (s Setup) dialAs(user string, endpoints []string, options ...grpc.DialOption) (*clientv3.Client, error) {
	secure, err := s.TLSConfig()
	if err != nil {
		return nil, err
	}
	config := clientv3.Config{Endpoints: endpoints, TLS: secure, Logger: zap.NewNop(), DialOptions: options, Username: user, Password: user}
	client, err := clientv3.New(config)
	if err != nil && s.Has(Learner) {
		// The client's first login went to a learner older than 3.6, whose refusal it does not pass on.
		config.Endpoints = endpoints[:1]
		if client, err = clientv3.New(config); err == nil {
			client.SetEndpoints(endpoints...)
		}
	}
	return client, err
}

// enableAuth creates both users.
func enableAuth(ctx context.Context, client *clientv3.Client) error {
	for user, prefix := range map[string]string{rootUser: "/", prefixUser: "/rota/"} {
		_, roleErr := client.RoleAdd(ctx, user)
		_, rightsErr := client.RoleGrantPermission(ctx, user, prefix, clientv3.GetPrefixRangeEnd(prefix), clientv3.PermissionType(clientv3.PermReadWrite))
		_, userErr := client.UserAdd(ctx, user, user)
		_, grantErr := client.UserGrantRole(ctx, user, user)
		if err := errors.Join(roleErr, rightsErr, userErr, grantErr); err != nil {
			return err
		}
	}
	_, err := client.AuthEnable(ctx)
	return err
}
