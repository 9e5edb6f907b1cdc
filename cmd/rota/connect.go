package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/dial"
)

// connection holds the flags of every command that talks to etcd.
type connection struct {
	cmd *cobra.Command
	// namespace is final once dial or client has been called.
	namespace      string
	endpoints      string
	user, password string
	secure         clientv3.SecureConfig
	dialTimeout    time.Duration
}

var connectionFlagNames = []string{
	"endpoints", "namespace", "cacert", "cert", "key", "user", "password", "insecure-skip-tls-verify", "dial-timeout",
}

// connectionFlags adds the flags to cmd and its subcommands.
func connectionFlags(cmd *cobra.Command) *connection {
	c := &connection{cmd: cmd, secure: clientv3.SecureConfig{InsecureTransport: true}}
	flags := cmd.PersistentFlags()
	flags.StringVar(&c.endpoints, "endpoints", "127.0.0.1:2379", "etcd's addresses, separated by commas")
	flags.StringVar(&c.namespace, "namespace", "default", "Rota namespace")
	flags.StringVar(&c.secure.Cacert, "cacert", "", "CA bundle `file` that verifies etcd")
	flags.StringVar(&c.secure.Cert, "cert", "", "TLS client certificate `file`")
	flags.StringVar(&c.secure.Key, "key", "", "TLS client key `file`")
	flags.StringVar(&c.user, "user", "", "etcd user, as `name[:password]`")
	flags.StringVar(&c.password, "password", "", "etcd password")
	flags.BoolVar(&c.secure.InsecureSkipVerify, "insecure-skip-tls-verify", false, "do not verify etcd's certificate")
	flags.DurationVar(&c.dialTimeout, "dial-timeout", 3*time.Second, "how long to wait for etcd's first answer")
	for _, name := range connectionFlagNames {
		flags.Lookup(name).Usage += " [$" + variableFor(name) + "]"
	}
	return c
}

func variableFor(flag string) string {
	return "ROTA_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// readEnvironment fills the flags that were not given. Variables are not made
// the flags' defaults, since --help would print a password.
func (c *connection) readEnvironment() error {
	for _, name := range connectionFlagNames {
		flag, value := c.cmd.PersistentFlags().Lookup(name), os.Getenv(variableFor(name))
		if flag.Changed || value == "" {
			continue
		}
		if err := flag.Value.Set(value); err != nil {
			return fmt.Errorf("%s: %w", variableFor(name), err)
		}
	}
	return nil
}

func (c *connection) config() (*clientv3.Config, error) {
	if err := c.readEnvironment(); err != nil {
		return nil, err
	}
	auth := clientv3.AuthConfig{Username: c.user, Password: c.password}
	if c.password == "" {
		auth.Username, auth.Password, _ = strings.Cut(c.user, ":")
	}
	endpoints := strings.Fields(strings.ReplaceAll(c.endpoints, ",", " "))
	switch {
	case len(endpoints) == 0:
		return nil, errors.New("--endpoints is empty")
	case c.dialTimeout <= 0:
		return nil, fmt.Errorf("--dial-timeout %v is not positive", c.dialTimeout)
	case (auth.Username == "") != (auth.Password == ""):
		return nil, errors.New("a login needs both --user and --password (or ROTA_USER and ROTA_PASSWORD)")
	}
	config, err := clientv3.NewClientConfig(&clientv3.ConfigSpec{
		Endpoints: endpoints, DialTimeout: c.dialTimeout, Secure: &c.secure, Auth: &auth,
		KeepAliveTime: 10 * time.Second, KeepAliveTimeout: 5 * time.Second,
	}, zap.NewNop())
	if err != nil {
		return nil, fmt.Errorf("--cacert, --cert or --key: %w", err)
	}
	config.Logger = zap.NewNop()
	return config, nil
}

// dial returns a client that etcd has answered. The caller closes it.
func (c *connection) dial(ctx context.Context) (*clientv3.Client, error) {
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	etcd, err := dial.Etcd(ctx, *config)
	switch {
	case err == nil:
		return etcd, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(err, rota.ErrUnavailable):
		return nil, fmt.Errorf("cannot reach etcd at %s within %v (see --endpoints): %w", c.endpoints, c.dialTimeout, err)
	case errors.Is(err, dial.ErrLoginRequired):
		return nil, fmt.Errorf("etcd at %s requires a login (see --user)", c.endpoints)
	}
	return nil, fmt.Errorf("etcd at %s: %w", c.endpoints, err)
}

// client returns a client for the namespace, and the function that closes it.
func (c *connection) client(ctx context.Context) (*rota.Client, func(), error) {
	etcd, err := c.dial(ctx)
	if err != nil {
		return nil, nil, err
	}
	closeEtcd := func() { _ = etcd.Close() }
	client, err := rota.NewClient(etcd, c.namespace)
	if err != nil {
		closeEtcd()
		return nil, nil, err
	}
	return client, closeEtcd, nil
}
