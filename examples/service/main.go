// Service is an HTTP service that embeds a node, with health checks, metrics and the
// console. The part to copy is service.go, and kubernetes.yaml deploys it.
//
//	go run ./examples/service
//
// LISTEN is the public address, and ADMIN_LISTEN that of the checks, metrics and console.
// Both default to a free port on loopback. CONSOLE_TOKEN defaults to a random one.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"log"
	"net"
	"os"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/examples/internal/example"
)

func main() { example.Main(serve) }

func serve(ctx context.Context, etcd *clientv3.Client) error {
	token, login := strings.TrimSpace(os.Getenv("CONSOLE_TOKEN")), ""
	if token == "" {
		token = rand.Text()
		login = "#token=" + token // Only a generated token is printed.
	}
	s, err := newService(etcd, token)
	if err != nil {
		return err
	}
	public, err := net.Listen("tcp", cmp.Or(os.Getenv("LISTEN"), "127.0.0.1:0"))
	if err != nil {
		return err
	}
	defer func() { _ = public.Close() }()
	admin, err := net.Listen("tcp", cmp.Or(os.Getenv("ADMIN_LISTEN"), "127.0.0.1:0"))
	if err != nil {
		return err
	}
	log.Printf("try: curl -X PUT 'http://%s/reminders/tea?in=3s'", public.Addr())
	log.Printf("metrics: http://%s/metrics", admin.Addr())
	log.Printf("console: http://%s/console/%s", admin.Addr(), login)
	return s.run(ctx, public, admin)
}
