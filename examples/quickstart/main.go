// Quickstart runs one job with two shards:
//
//	go run ./examples/quickstart
//
// To see a shard move, start an etcd, then this program in two terminals, and stop
// or kill either one:
//
//	go run ./cmd/rota dev
//	ROTA_ENDPOINTS=127.0.0.1:2379 go run ./examples/quickstart
package main

import (
	"context"
	"log"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota"
	"github.com/rota/rota/examples/internal/example"
	"github.com/rota/rota/job"
)

func main() { example.Main(serve) }

func serve(ctx context.Context, etcd *clientv3.Client) error {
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
	// When ctx ends, Run lets the runs in progress finish and hands its shards over.
	return node.Run(ctx)
}

// settle is called once for each shard and scheduled time, on the replica that owns the shard.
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
