// Package embedded runs an etcd member inside the process, on loopback, for the
// demo, development and tests. Package rota does not link it.
package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Config sets up a one-member cluster.
type Config struct {
	// Dir holds the data. It is required, and is reused by a later Start.
	Dir string
	// Listen is the client address, which must be on loopback. Default a free
	// port on 127.0.0.1.
	Listen string
	// NoSync trades durability for speed, for tests.
	NoSync bool
	// Adjust, if set, has the last word on etcd's own configuration.
	Adjust func(*embed.Config)
}

// Server is a running etcd.
type Server struct {
	etcd *embed.Etcd
	lock *fileutil.LockedFile
}

// Start returns once the server takes requests. It fails at once if the address
// or the folder is in use.
func Start(config Config) (*Server, error) {
	address, err := loopback(cmp.Or(config.Listen, "127.0.0.1:0"))
	if err != nil {
		return nil, err
	}
	if err := checkFree(address); err != nil {
		return nil, err
	}
	lock, err := lockFolder(config.Dir)
	if err != nil {
		return nil, err
	}
	etcd, err := start(config.forEtcd(address))
	if err != nil {
		_ = lock.Close()
		return nil, fmt.Errorf("start etcd: %w", err)
	}
	return &Server{etcd, lock}, nil
}

func (config Config) forEtcd(address string) *embed.Config {
	c := embed.NewConfig()
	c.Dir, c.UnsafeNoFsync = config.Dir, config.NoSync
	c.ListenClientUrls = []url.URL{{Scheme: "http", Host: address}}
	c.AdvertiseClientUrls = c.ListenClientUrls
	c.ListenPeerUrls = []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	c.AdvertisePeerUrls = c.ListenPeerUrls
	c.InitialCluster = c.InitialClusterFromName(c.Name)
	// A lone member has nobody to wait for before it elects itself.
	c.TickMs, c.ElectionMs = 10, 100
	c.EnableGRPCGateway = false
	// etcd ends the process through its logger, so only its last words get through.
	encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
	c.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), zap.PanicLevel)))
	if config.Adjust != nil {
		config.Adjust(c)
	}
	return c
}

func start(c *embed.Config) (*embed.Etcd, error) {
	etcd, err := embed.StartEtcd(c)
	if err != nil {
		return nil, err
	}
	select {
	case <-etcd.Server.ReadyNotify():
		return etcd, nil
	case err = <-etcd.Err():
	case <-time.After(time.Minute):
		err = errors.New("not ready after a minute")
	}
	etcd.Close()
	return nil, err
}

// Endpoint returns the address for clients, as host:port.
func (s *Server) Endpoint() string { return s.etcd.Clients[0].Addr().String() }

// Stopped is closed once the server has stopped, by Close or by itself.
func (s *Server) Stopped() <-chan struct{} { return s.etcd.Server.StopNotify() }

// Close stops the server.
func (s *Server) Close() {
	s.etcd.Close()
	_ = s.lock.Close()
}
