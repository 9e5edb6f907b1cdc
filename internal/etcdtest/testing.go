package etcdtest

import (
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
)

// Main runs a package's tests beside a one-member cluster, and fails them if they
// leave a goroutine behind. It returns the exit code.
func Main(m *testing.M, shared **Cluster) int {
	// These tests mostly wait for leases and timers, so more than one a core can run.
	_ = flag.Set("test.parallel", "8")
	var err error
	if *shared, err = Start(1); err == nil {
		defer (*shared).Close()
		if code := m.Run(); code != 0 {
			return code
		}
		err = goleak.Find()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// New starts a cluster that lasts as long as the test.
func New(t testing.TB, members int, flags ...string) *Cluster {
	c, err := Start(members, flags...)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

// Client returns a client that lasts as long as the test.
func Client(t testing.TB, endpoints []string, options ...grpc.DialOption) *clientv3.Client {
	client, err := Dial(endpoints, options...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}
