// Deliveries sends each tenant a report on the tenant's own cron and in its own zone, with one
// recurring task for each. The part to copy is deliveries.go; this file simulates the tenants.
//
//	go run ./examples/deliveries
package main

import (
	"context"
	"errors"
	"log"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota"
	"github.com/rota/rota/examples/internal/example"
)

const namespace = "deliveries"

var subscriptions = []subscription{
	{tenant: "bakery", address: "bakery@example.com", cron: "0/2 * * * * ?", zone: "Europe/Paris"},
	{tenant: "florist", address: "florist@example.com", cron: "1/4 * * * * ?", zone: "Asia/Tokyo"},
	{tenant: "grocer", address: "grocer@example.com", cron: "0 8 * * MON-FRI", zone: "America/New_York"},
}

func main() { example.Main(serve) }

func serve(ctx context.Context, etcd *clientv3.Client) error {
	client, err := rota.NewClient(etcd, namespace)
	if err != nil {
		return err
	}
	node, err := rota.NewNode(etcd, rota.Config{Namespace: namespace})
	if err != nil {
		return err
	}
	d := deliveries{client, send}
	if err := d.register(node); err != nil {
		return err
	}

	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, s := range subscriptions {
		wg.Go(func() { signUp(ctx, d, s) })
	}
	return node.Run(ctx)
}

// signUp retries until the queue exists, which it does once a node has joined.
func signUp(ctx context.Context, d deliveries, s subscription) {
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		switch err := d.subscribe(ctx, s); {
		case err == nil:
			log.Printf("%s subscribed for %q in %s", s.tenant, s.cron, s.zone)
			return
		case ctx.Err() == nil && !errors.Is(err, rota.ErrNotFound):
			log.Printf("%s could not subscribe: %v", s.tenant, err)
			return
		}
	}
}

// send stands for a mail service, which would take r.key as its idempotency key.
func send(_ context.Context, r report) error {
	log.Printf("sent %s the report for %s to %s", r.address, r.since.Format(time.TimeOnly), r.until.Format("15:04:05 MST"))
	return nil
}
