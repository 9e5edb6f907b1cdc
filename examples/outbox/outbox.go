package main

import (
	"context"
	"database/sql"
	"hash/crc32"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

// A row keeps its key's hash and not a shard, so the number of shards can change.
// AUTOINCREMENT keeps SQLite from using an ID again once the table is empty.
const outboxSchema = `CREATE TABLE IF NOT EXISTS outbox (
	id INTEGER PRIMARY KEY AUTOINCREMENT, hash INTEGER NOT NULL, key TEXT NOT NULL, body TEXT NOT NULL)`

type message struct {
	id        int64
	key, body string
}

// enqueue adds a message to the transaction that makes the change, so both happen or neither.
func enqueue(ctx context.Context, tx *sql.Tx, key, body string) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO outbox (hash, key, body) VALUES (?, ?, ?)`, crc32.ChecksumIEEE([]byte(key)), key, body)
	return err
}

// outbox publishes each message at least once. A key belongs to one shard, and a shard's
// runs do not overlap, so a key's messages first arrive in order, with no row locks.
type outbox struct {
	db      *sql.DB
	publish func(context.Context, message) error
}

func (o outbox) register(node *rota.Node) error {
	drain := job.Dataflow[message]{Fetch: o.fetch, Process: o.process, Streaming: true}
	// It needs no Retries: the next run picks up whatever a failed run left in the table.
	return node.Register(job.Spec{Name: "drain", Schedule: "@every 1s", Shards: 4}, drain.Handle)
}

func (o outbox) fetch(ctx context.Context, run job.Run) ([]message, error) {
	rows, err := o.db.QueryContext(ctx, `SELECT id, key, body FROM outbox WHERE hash % ? = ? ORDER BY id LIMIT 100`, run.Shards, run.Shard)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	var batch []message
	for rows.Next() {
		var m message
		if err := rows.Scan(&m.id, &m.key, &m.body); err != nil {
			return nil, err
		}
		batch = append(batch, m)
	}
	return batch, rows.Err()
}

// process stops at the first error, so that no message overtakes one that failed.
func (o outbox) process(ctx context.Context, _ job.Run, batch []message) error {
	for _, m := range batch {
		if err := o.forward(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

func (o outbox) forward(ctx context.Context, m message) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := o.publish(ctx, m); err != nil {
		return err
	}
	// A crash here publishes the message again, so consumers drop an ID that they have seen.
	_, err := o.db.ExecContext(ctx, `DELETE FROM outbox WHERE id = ?`, m.id)
	return err
}
