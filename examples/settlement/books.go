package main

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/rota/rota/job"
)

// Times are Unix milliseconds. A payment must be stored before its window is settled; if
// yours can arrive late, move both ends of the window back by a margin.
const schema = `
CREATE TABLE IF NOT EXISTS payments (
	id INTEGER PRIMARY KEY, region TEXT NOT NULL, merchant TEXT NOT NULL, cents INTEGER NOT NULL, at INTEGER NOT NULL);
CREATE INDEX IF NOT EXISTS payments_by_time ON payments (at);
CREATE TABLE IF NOT EXISTS settled (payment INTEGER PRIMARY KEY);
CREATE TABLE IF NOT EXISTS balances (merchant TEXT PRIMARY KEY, cents INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS statements (run TEXT PRIMARY KEY, region TEXT NOT NULL, cents INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS fence (region TEXT PRIMARY KEY, token INTEGER NOT NULL)`

const pageSize = 100

// Tokens from different etcd clusters are not comparable, so switching clusters can also cause this
// error.
var errFenced = errors.New("the database has seen a higher token: the shard has a newer owner, or this is another etcd")

type books struct{ db *sql.DB }

type payment struct {
	id, cents int64
	merchant  string
}

func (b books) page(ctx context.Context, run job.Run, afterID int64) ([]payment, error) {
	rows, err := b.db.QueryContext(ctx, `SELECT id, cents, merchant FROM payments
		WHERE region = ? AND at > ? AND at <= ? AND id > ? ORDER BY id LIMIT ?`,
		run.ShardParam, run.Since.UnixMilli(), run.ScheduledAt.UnixMilli(), afterID, pageSize)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	var page []payment
	for rows.Next() {
		var p payment
		if err := rows.Scan(&p.id, &p.cents, &p.merchant); err != nil {
			return nil, err
		}
		page = append(page, p)
	}
	return page, rows.Err()
}

// post credits a page of payments and sets the run's statement to total, all or nothing.
func (b books) post(ctx context.Context, run job.Run, page []payment, total int64) error {
	tx, err := b.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()

	// Fencing: a former owner that wakes from a freeze would put an old total on the statement.
	owner, err := changes(ctx, tx, `INSERT INTO fence VALUES (?, ?)
		ON CONFLICT (region) DO UPDATE SET token = excluded.token WHERE token <= excluded.token`, run.ShardParam, run.Token)
	if err != nil {
		return err
	} else if !owner {
		return errFenced
	}
	for _, p := range page {
		if err := credit(ctx, tx, p); err != nil {
			return err
		}
	}
	_, err = tx.ExecContext(ctx, `INSERT INTO statements VALUES (?, ?, ?)
		ON CONFLICT (run) DO UPDATE SET cents = excluded.cents`, run.ID, run.ShardParam, total)
	if err != nil {
		return err
	}
	return tx.Commit()
}

// credit is idempotent: a page that is posted again pays nobody twice.
func credit(ctx context.Context, tx *sql.Tx, p payment) error {
	first, err := changes(ctx, tx, `INSERT INTO settled VALUES (?) ON CONFLICT DO NOTHING`, p.id)
	if err != nil || !first {
		return err
	}
	_, err = tx.ExecContext(ctx, `INSERT INTO balances VALUES (?, ?)
		ON CONFLICT (merchant) DO UPDATE SET cents = cents + excluded.cents`, p.merchant, p.cents)
	return err
}

// changes reports whether a statement changed a row.
func changes(ctx context.Context, tx *sql.Tx, statement string, args ...any) (bool, error) {
	result, err := tx.ExecContext(ctx, statement, args...)
	if err != nil {
		return false, err
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}

func (b books) paid(ctx context.Context, since, until time.Time) (cents int64, err error) {
	err = b.db.QueryRowContext(ctx, `SELECT coalesce(sum(cents), 0) FROM payments WHERE at > ? AND at <= ?`,
		since.UnixMilli(), until.UnixMilli()).Scan(&cents)
	return cents, err
}
