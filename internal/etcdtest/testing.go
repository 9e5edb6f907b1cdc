package etcdtest

import (
	"flag"
	"fmt"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
)

// Main is Run with eight tests at a time.
func Main(m *testing.M, shared **Cluster) int { return Run(m, shared, 8) }

// Run runs a package's tests beside a one-member cluster, and fails them if they leave a
// goroutine behind. It returns the exit code. Such tests mostly wait for leases and timers, so
// parallel, the default of -parallel, can be more than the number of cores.
func Run(m *testing.M, shared **Cluster, parallel int) int {
	_ = flag.Set("test.parallel", strconv.Itoa(parallel))
	// The processes that tests start have small heaps, and CPU is what limits the tests.
	_ = os.Setenv("GOGC", "400")
	var err error
	if *shared, err = Start(1, "--unsafe-no-fsync"); err == nil {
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

// New starts a cluster in the default set-up that lasts as long as the test.
func New(t testing.TB, members int, flags ...string) *Cluster {
	return Default().New(t, members, cheapLogins(flags)...)
}

// New starts a cluster that lasts as long as the test.
func (s Setup) New(t testing.TB, members int, flags ...string) *Cluster {
	c, err := s.Start(members, flags...)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

// Client returns a client for the default set-up that lasts as long as the test.
func Client(t testing.TB, endpoints []string, options ...grpc.DialOption) *clientv3.Client {
	return Default().Client(t, endpoints, options...)
}

// Client returns a client that lasts as long as the test.
func (s Setup) Client(t testing.TB, endpoints []string, options ...grpc.DialOption) *clientv3.Client {
	client, err := s.Dial(endpoints, options...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// Root returns a client with all rights, for what a test does in an administrator's place.
func (c *Cluster) Root(t testing.TB) *clientv3.Client {
	client, err := c.Setup.dialRoot(c.Endpoints())
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// SkipWith skips a test that cannot apply if the default set-up has any of the features.
func SkipWith(t testing.TB, reason string, features ...Feature) {
	t.Helper()
	if Default().Has(features...) {
		t.Skipf("not with %s: %s", Default(), reason)
	}
}
