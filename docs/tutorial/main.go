// This is the program that docs/tutorial.md builds.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: billing NODE-NAME")
	}
	if err := serve(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func serve(name string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{"127.0.0.1:2379"}})
	if err != nil {
		return err
	}
	defer func() { _ = etcd.Close() }()

	node, err := rota.NewNode(etcd, rota.Config{Namespace: "billing", NodeID: name})
	if err != nil {
		return err
	}
	err = node.Register(job.Spec{
		Name:        "settle",
		Schedule:    "@every 5s",
		ShardParams: []string{"east", "west"}, // one shard for each
	}, settle)
	if err != nil {
		return err
	}
	return node.Run(ctx)
}

// settle is called once for each shard and scheduled time.
func settle(_ context.Context, run job.Run) error {
	if _, err := os.Stat(run.ShardParam + ".locked"); err == nil {
		return fmt.Errorf("the %s ledger is locked", run.ShardParam)
	}
	fmt.Printf("settled %s from %s to %s, recovered=%t\n", run.ShardParam,
		run.Since.Format(time.TimeOnly), run.ScheduledAt.Format(time.TimeOnly), run.Recovered)
	return nil
}
