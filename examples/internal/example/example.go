// Package example is the start-up that the examples share: an etcd, and Ctrl-C. A
// service of your own has clientv3.New and signal.NotifyContext in its place.
package example

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/rota/rota/internal/embedded"
)

// Main calls serve with a context that ends on Ctrl-C or SIGTERM, and exits if it fails.
// The client reaches the etcd at ROTA_ENDPOINTS or, without that, one inside the process.
func Main(serve func(context.Context, *clientv3.Client) error) {
	if err := run(serve); err != nil {
		log.Fatal(err)
	}
}

// MainWithData is Main for an example that keeps files. With an etcd inside the process, their
// folder is deleted on exit. Otherwise it stays, and all copies share it.
func MainWithData(serve func(ctx context.Context, etcd *clientv3.Client, dir string) error) {
	Main(func(ctx context.Context, etcd *clientv3.Client) error {
		if len(endpoints()) == 0 {
			return inTempDir(func(dir string) error { return serve(ctx, etcd, dir) })
		}
		cache, err := os.UserCacheDir()
		if err != nil {
			return err
		}
		dir := filepath.Join(cache, "rota-examples")
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		log.Printf("keeping data in %s", dir)
		return serve(ctx, etcd, dir)
	})
}

func endpoints() []string {
	return strings.Fields(strings.ReplaceAll(os.Getenv("ROTA_ENDPOINTS"), ",", " "))
}

func run(serve func(context.Context, *clientv3.Client) error) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second Ctrl-C does not wait.

	connect := func(endpoints ...string) error {
		etcd, err := clientv3.New(clientv3.Config{Endpoints: endpoints, Logger: zap.NewNop()})
		if err != nil {
			return fmt.Errorf("connect to etcd: %w", err)
		}
		defer func() { _ = etcd.Close() }()
		return serve(ctx, etcd)
	}
	if given := endpoints(); len(given) > 0 {
		return connect(given...)
	}
	return inTempDir(func(dir string) error {
		server, err := embedded.Start(embedded.Config{Dir: dir, NoSync: true})
		if err != nil {
			return err
		}
		defer server.Close()
		log.Printf("started an etcd on %s; Ctrl-C stops it and deletes its data", server.Endpoint())
		return connect(server.Endpoint())
	})
}

func inTempDir(use func(dir string) error) error {
	dir, err := os.MkdirTemp("", "rota-example-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	return use(dir)
}
