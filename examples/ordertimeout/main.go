// Ordertimeout expires orders that are not paid in time, with one delayed task for each. The part
// to copy is shop.go; this file simulates the customers.
//
//	go run ./examples/ordertimeout
package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"log"
	"path/filepath"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	_ "modernc.org/sqlite"

	"github.com/rota/rota"
	"github.com/rota/rota/examples/internal/example"
)

const (
	namespace = "ordertimeout"
	timeToPay = time.Second
)

func main() { example.MainWithData(serve) }

func serve(ctx context.Context, etcd *clientv3.Client, dir string) error {
	db, err := open(dir)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	client, err := rota.NewClient(etcd, namespace)
	if err != nil {
		return err
	}
	node, err := rota.NewNode(etcd, rota.Config{Namespace: namespace})
	if err != nil {
		return err
	}
	s := shop{db, client}
	if err := s.register(node); err != nil {
		return err
	}

	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// One customer pays early, one at the last moment and one too late.
	for _, delay := range []time.Duration{timeToPay / 2, timeToPay, timeToPay * 3 / 2} {
		wg.Go(func() { customer(ctx, s, delay) })
	}
	return node.Run(ctx)
}

func open(dir string) (*sql.DB, error) {
	return example.OpenSQLite(filepath.Join(dir, "orders.db")+"?_pragma=busy_timeout(10000)", schema)
}

// customer places one order after another, and pays for each after the delay.
func customer(ctx context.Context, s shop, delay time.Duration) {
	for sleep(ctx, 300*time.Millisecond) {
		id, placed := "order-"+rand.Text()[:8], time.Now()
		err := s.place(ctx, id, placed.Add(timeToPay))
		if err == nil && sleep(ctx, time.Until(placed.Add(delay))) {
			err = s.pay(ctx, id)
		}
		switch {
		case ctx.Err() != nil:
		case errors.Is(err, rota.ErrNotFound): // The queue exists once a node has joined.
		case errors.Is(err, errNotPayable):
			log.Printf("%s is refunded: the payment came after %v", id, delay)
		case err != nil:
			log.Printf("%s: %v", id, err)
		default:
			log.Printf("%s is paid, after %v", id, delay)
		}
	}
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
