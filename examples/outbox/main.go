// Outbox drains a transactional outbox in SQLite, in four shards. The part to copy is outbox.go;
// this file simulates a bank and its message broker.
//
//	go run ./examples/outbox
package main

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	_ "modernc.org/sqlite"

	"github.com/rota/rota"
	"github.com/rota/rota/examples/internal/example"
)

const accountsSchema = `CREATE TABLE IF NOT EXISTS accounts (id TEXT PRIMARY KEY, balance INTEGER NOT NULL)`

func main() { example.MainWithData(serve) }

func serve(ctx context.Context, etcd *clientv3.Client, dir string) error {
	db, err := open(dir)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	node, err := rota.NewNode(etcd, rota.Config{Namespace: "outbox"})
	if err != nil {
		return err
	}
	if err := (outbox{db, publish}).register(node); err != nil {
		return err
	}

	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	wg.Go(func() { customers(ctx, db) })
	return node.Run(ctx)
}

func open(dir string) (*sql.DB, error) {
	return example.OpenSQLite(filepath.Join(dir, "bank.db")+"?_pragma=busy_timeout(10000)&_txlock=immediate", accountsSchema+";"+outboxSchema)
}

func customers(ctx context.Context, db *sql.DB) {
	for tick := time.Tick(250 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if err := deposit(ctx, db, fmt.Sprint("account-", rand.N(8)), 1+rand.N(100)); err != nil && ctx.Err() == nil {
			log.Printf("a deposit failed: %v", err)
		}
	}
}

// deposit changes a balance and adds a message about it to the outbox, in one transaction.
func deposit(ctx context.Context, db *sql.DB, account string, amount int) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	var balance int
	err = tx.QueryRowContext(ctx, `INSERT INTO accounts VALUES (?, ?)
		ON CONFLICT (id) DO UPDATE SET balance = balance + excluded.balance RETURNING balance`, account, amount).Scan(&balance)
	if err != nil {
		return err
	}
	if err := enqueue(ctx, tx, account, fmt.Sprint("balance ", balance)); err != nil {
		return err
	}
	return tx.Commit()
}

// publish stands for a broker's client.
func publish(_ context.Context, m message) error {
	log.Printf("published message %d: %s has %s", m.id, m.key, m.body)
	return nil
}
