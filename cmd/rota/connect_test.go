package main

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/etcdtest"
)

func connectionFrom(t *testing.T, args ...string) *connection {
	cmd := &cobra.Command{}
	c := connectionFlags(cmd)
	require.NoError(t, cmd.ParseFlags(args))
	return c
}

func TestConnectionFlagsWinOverVariables(t *testing.T) {
	t.Setenv("ROTA_ENDPOINTS", "127.0.0.1:1, 127.0.0.1:2,")
	t.Setenv("ROTA_NAMESPACE", "billing")
	t.Setenv("ROTA_USER", "ann:se:cret")
	c := connectionFrom(t, "--namespace", "payroll")
	require.NotContains(t, c.cmd.UsageString(), "cret")
	config, err := c.config()
	require.NoError(t, err)
	require.Equal(t, []string{"127.0.0.1:1", "127.0.0.1:2"}, config.Endpoints)
	require.Equal(t, []string{"payroll", "ann", "se:cret"}, []string{c.namespace, config.Username, config.Password})
	require.Nil(t, config.TLS)

	t.Setenv("ROTA_DIAL_TIMEOUT", "soon")
	_, err = connectionFrom(t).config()
	require.ErrorContains(t, err, "ROTA_DIAL_TIMEOUT")
}

func TestConnectionRefusesBadFlags(t *testing.T) {
	t.Parallel()
	for flag, reason := range map[string]string{
		"--endpoints=,": "is empty", "--user=ann": "both", "--password=x": "both", "--dial-timeout=0": "not positive",
		"--cacert=missing.pem": "missing.pem",
	} {
		_, err := connectionFrom(t, flag).config()
		require.ErrorContains(t, err, reason)
	}
}

func TestConnectionNamesAnUnreachableEtcd(t *testing.T) {
	t.Parallel()
	free, err := etcdtest.FreeAddresses(1)
	require.NoError(t, err)
	for _, login := range []string{"", "ann:secret"} {
		_, err := connectionFrom(t, "--endpoints", free[0], "--dial-timeout=200ms", "--user", login).dial(t.Context())
		require.ErrorContains(t, err, "cannot reach etcd at "+free[0])
	}
}

func TestConnectionWithTLSAndALogin(t *testing.T) {
	t.Parallel()
	free, err := etcdtest.FreeAddresses(1)
	require.NoError(t, err)
	host, _, err := net.SplitHostPort(free[0])
	require.NoError(t, err)
	cert, err := transport.SelfCert(zap.NewNop(), t.TempDir()+"/certs", []string{host + ":0"}, 1)
	require.NoError(t, err)
	url := "https://" + free[0]
	etcd, err := etcdtest.Launch(1, "--listen-client-urls="+url, "--advertise-client-urls="+url,
		"--cert-file="+cert.CertFile, "--key-file="+cert.KeyFile, "--bcrypt-cost=4")
	require.NoError(t, err)
	t.Cleanup(etcd.Close)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	with := func(args ...string) *connection {
		return connectionFrom(t, append([]string{"--endpoints", url, "--dial-timeout=1m"}, args...)...)
	}

	admin, err := with("--insecure-skip-tls-verify").dial(ctx)
	require.NoError(t, err)
	defer func() { _ = admin.Close() }()
	must := func(_ any, err error) { require.NoError(t, err) }
	for user, prefix := range map[string]string{"root": "/", "billing": "/rota/billing/"} {
		must(admin.RoleAdd(ctx, user))
		must(admin.RoleGrantPermission(ctx, user, prefix, clientv3.GetPrefixRangeEnd(prefix), clientv3.PermissionType(clientv3.PermReadWrite)))
		must(admin.UserAdd(ctx, user, user))
		must(admin.UserGrantRole(ctx, user, user))
	}
	must(admin.AuthEnable(ctx))

	client, closeClient, err := with("--cacert", cert.CertFile, "--user=billing:billing", "--namespace=billing").client(ctx)
	require.NoError(t, err)
	defer closeClient()
	require.ErrorIs(t, client.Pause(ctx, "absent"), rota.ErrNotFound)

	_, err = with("--cacert", cert.CertFile).dial(ctx)
	require.ErrorContains(t, err, "requires a login")
	_, err = with("--cacert", cert.CertFile, "--user=billing", "--password=wrong").dial(ctx)
	require.ErrorContains(t, err, "authentication failed")
	// A dial that ends before the handshake has failed cannot know the reason.
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		_, err := with("--dial-timeout=500ms").dial(ctx)
		assert.ErrorContains(t, err, "certificate")
	}, time.Minute, 10*time.Millisecond)
}
