// Package embedded runs an etcd member inside the process, on loopback, for the
// demo, development and tests. Package rota does not link it.
package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
)

// Config sets up a one-member cluster.
type Config struct {
	// Dir holds the data. It is required, and is reused by a later Start.
	Dir string
	// Listen is the client address. Default a free port on 127.0.0.1.
	Listen string
	// NoSync trades durability for speed, for tests.
	NoSync bool
	// Adjust, if set, has the last word on etcd's own configuration.
	Adjust func(*embed.Config)
}

// Server is a running etcd.
type Server struct{ etcd *embed.Etcd }

// Start returns once the server takes requests.
func Start(config Config) (*Server, error) {
	c := embed.NewConfig()
	c.Dir, c.UnsafeNoFsync = config.Dir, config.NoSync
	c.ListenClientUrls = []url.URL{{Scheme: "http", Host: cmp.Or(config.Listen, "127.0.0.1:0")}}
	c.AdvertiseClientUrls = c.ListenClientUrls
	c.ListenPeerUrls = []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	c.AdvertisePeerUrls = c.ListenPeerUrls
	c.InitialCluster = c.InitialClusterFromName(c.Name)
	// A lone member has nobody to wait for before it elects itself.
	c.TickMs, c.ElectionMs = 10, 100
	c.EnableGRPCGateway = false
	c.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	if config.Adjust != nil {
		config.Adjust(c)
	}
	etcd, err := embed.StartEtcd(c)
	if err != nil {
		return nil, fmt.Errorf("start etcd: %w", err)
	}
	select {
	case <-etcd.Server.ReadyNotify():
		return &Server{etcd}, nil
	case err = <-etcd.Err():
	case <-time.After(time.Minute):
		err = errors.New("not ready after a minute")
	}
	etcd.Close()
	return nil, fmt.Errorf("start etcd: %w", err)
}

// Endpoint returns the address for clients, as host:port.
func (s *Server) Endpoint() string { return s.etcd.Clients[0].Addr().String() }

// Close stops the server.
func (s *Server) Close() { s.etcd.Close() }
