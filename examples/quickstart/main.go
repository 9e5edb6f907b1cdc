// Quickstart runs one job with two shards. Start an etcd, then this program in
// two terminals, and stop or kill either one to see its shard move:
//
//	go run ./cmd/rota dev
//	go run ./examples/quickstart
//
// For another etcd, set ROTA_ENDPOINTS to its addresses, separated by commas.
package main

import (
	"cmp"
	"context"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

func main() {
	if err := serve(); err != nil {
		log.Fatal(err)
	}
}

func serve() error {
	endpoints := cmp.Or(os.Getenv("ROTA_ENDPOINTS"), "127.0.0.1:2379")
	etcd, err := clientv3.New(clientv3.Config{Endpoints: strings.Split(endpoints, ",")})
	if err != nil {
		return err
	}
	defer func() { _ = etcd.Close() }()

	node, err := rota.NewNode(etcd, rota.Config{Namespace: "quickstart"})
	if err != nil {
		return err
	}
	err = node.Register(job.Spec{
		Name:        "settle",
		Schedule:    "0/2 * * * * ?", // every two seconds
		ShardParams: []string{"east", "west"},
	}, settle)
	if err != nil {
		return err
	}

	// On a signal, Run lets the runs in hand finish and hands its shards over.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return node.Run(ctx)
}

// settle is called once for each shard and fire, on the replica that owns the shard.
func settle(ctx context.Context, run job.Run) error {
	log.Printf("settling %s: orders after %s, up to %s",
		run.ShardParam, run.Since.Format(time.TimeOnly), run.ScheduledAt.Format(time.TimeOnly))
	select {
	case <-time.After(500 * time.Millisecond): // Your work goes here.
		log.Printf("settled %s", run.ShardParam)
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
