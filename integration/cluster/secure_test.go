package cluster

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/clustertest"
	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/job"
)

func TestTLSAndAUserWithRightsToItsPrefixOnly(t *testing.T) {
	t.Parallel()
	addresses, err := etcdtest.FreeAddresses(1)
	require.NoError(t, err)
	host, _, err := net.SplitHostPort(addresses[0])
	require.NoError(t, err)
	cert, err := transport.SelfCert(zap.NewNop(), filepath.Join(t.TempDir(), "certs"), []string{host + ":0"}, 1)
	require.NoError(t, err)
	pem, err := os.ReadFile(cert.CertFile)
	require.NoError(t, err)
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(pem))

	url := "https://" + addresses[0]
	etcd, err := etcdtest.Launch(1, "--listen-client-urls="+url, "--advertise-client-urls="+url,
		"--cert-file="+cert.CertFile, "--key-file="+cert.KeyFile, "--bcrypt-cost=4")
	require.NoError(t, err)
	t.Cleanup(etcd.Close)
	login := func(user string) *clientv3.Client {
		client, err := clientv3.New(clientv3.Config{
			Endpoints: []string{url}, TLS: &tls.Config{RootCAs: roots}, Logger: zap.NewNop(), Username: user, Password: user,
		})
		require.NoError(t, err)
		t.Cleanup(func() { _ = client.Close() })
		return client
	}

	ctx, cancel := context.WithTimeout(t.Context(), clustertest.WaitLimit)
	defer cancel()
	admin := login("")
	must := func(_ any, err error) { require.NoError(t, err) }
	for user, prefix := range map[string]string{"root": "/", "billing": "/rota/billing/"} {
		must(admin.RoleAdd(ctx, user))
		must(admin.RoleGrantPermission(ctx, user, prefix, clientv3.GetPrefixRangeEnd(prefix), clientv3.PermissionType(clientv3.PermReadWrite)))
		must(admin.UserAdd(ctx, user, user))
		must(admin.UserGrantRole(ctx, user, user))
	}
	must(admin.AuthEnable(ctx))

	c := &cluster{clustertest.Through(t, login("billing"), "billing")}
	a, b := c.NewNodeOn(login("billing"), "a"), c.NewNodeOn(login("billing"), "b")
	a.With(frequent("work", 2), nil).StartWithQueue(orders, nil)
	b.With(frequent("work", 2), nil).StartWithQueue(orders, nil).AwaitShards(3)
	c.submit(job.Task{ID: "order-7"})
	c.Await(1, task("order-7"))
	require.NoError(t, a.Stop())
	require.NoError(t, c.Override(ctx, "work", rota.Override{Shards: 3}))
	b.AwaitShards(7)
	require.NoError(t, c.DeleteJob(ctx, "work"))
	require.NoError(t, b.Health().Err())

	other, err := rota.NewClient(c.Etcd, "payroll")
	require.NoError(t, err)
	require.ErrorContains(t, other.Pause(ctx, "work"), "permission denied")
}
