// Settlement credits merchants with each day's payments, in SQLite, with a shard for each region
// and a summary after them. The parts to copy are settle.go and books.go; this file generates
// sample payments, and settles last night's at once so that you need not wait for 02:00.
//
//	go run ./examples/settlement
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"path/filepath"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	_ "modernc.org/sqlite"

	"github.com/rota/rota"
	"github.com/rota/rota/examples/internal/example"
)

const namespace = "settlement"

func main() { example.MainWithData(serve) }

func serve(ctx context.Context, etcd *clientv3.Client, dir string) error {
	db, err := open(dir)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	if err := generatePayments(db, time.Now().Add(-48*time.Hour), time.Now()); err != nil {
		return err
	}
	client, err := rota.NewClient(etcd, namespace)
	if err != nil {
		return err
	}
	node, err := rota.NewNode(etcd, rota.Config{Namespace: namespace})
	if err != nil {
		return err
	}
	if err := (books{db}).register(node); err != nil {
		return err
	}

	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	wg.Go(func() {
		if err := settleLastNight(ctx, client); err != nil && ctx.Err() == nil {
			log.Printf("cannot settle last night's payments: %v", err)
		}
	})
	return node.Run(ctx)
}

func open(dir string) (*sql.DB, error) {
	return example.OpenSQLite(filepath.Join(dir, "books.db")+"?_pragma=busy_timeout(10000)&_txlock=immediate", schema)
}

// generatePayments adds one for each minute. Every copy of the program makes the same ones.
func generatePayments(db *sql.DB, from, to time.Time) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	for minute := from.Unix()/60 + 1; minute <= to.Unix()/60; minute++ {
		_, err := tx.Exec(`INSERT INTO payments VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING`,
			minute, regions[minute%int64(len(regions))], fmt.Sprint("merchant-", minute%20), 100+minute*7919%9900, minute*60_000)
		if err != nil {
			return err
		}
	}
	return tx.Commit()
}

// settleLastNight is safe to repeat, as the settlement is.
func settleLastNight(ctx context.Context, client *rota.Client) error {
	for {
		_, err := client.Job(ctx, "summary")
		if err == nil {
			_, err = client.Backfill(ctx, "settle", rota.Backfill{From: time.Now().Add(-24 * time.Hour), To: time.Now()})
		}
		if !errors.Is(err, rota.ErrNotFound) { // The jobs exist once a node has joined.
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
}
