package main

import (
	"context"
	"database/sql"
	"errors"
	"log"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

// An order goes from unpaid to paid or to expired, and then never changes.
const schema = `CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, state TEXT NOT NULL)`

const timeouts = "order-timeouts"

var errNotPayable = errors.New("the order has expired, or was never placed")

// shop expires orders that are not paid in time. A payment and a timeout can come at
// the same moment on different replicas, so the database decides between them: each
// changes the order only if the other has not.
type shop struct {
	db    *sql.DB
	tasks *rota.Client
}

func (s shop) register(node *rota.Node) error {
	return node.RegisterQueue(job.Queue{Name: timeouts}, s.expire)
}

// place stores the timeout first. A crash in between then leaves a timeout with no order,
// which does no harm. The other way round, it would leave an order that never expires.
func (s shop) place(ctx context.Context, id string, payBy time.Time) error {
	if err := s.tasks.PutTask(ctx, timeouts, job.Task{ID: id, At: payBy}); err != nil {
		return err
	}
	_, err := s.db.ExecContext(ctx, `INSERT INTO orders VALUES (?, 'unpaid')`, id)
	return err
}

// pay can be called again, as payment providers do. On errNotPayable, refund the money.
func (s shop) pay(ctx context.Context, id string) error {
	paid, err := s.change(ctx, `UPDATE orders SET state = 'paid' WHERE id = ? AND state != 'expired'`, id)
	if err != nil {
		return err
	} else if !paid {
		return errNotPayable
	}
	// This only saves work, so it may fail: a timeout that still comes finds the order paid.
	// To cancel first would be wrong, as a crash could then leave it unpaid for ever.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = s.tasks.CancelTask(ctx, timeouts, id)
	return nil
}

// expire may run twice after a crash, and then changes nothing. If the order is not there, it
// inserts the order as expired, so that a call of place that is still in progress fails.
func (s shop) expire(ctx context.Context, run job.Run) error {
	expired, err := s.change(ctx, `INSERT INTO orders VALUES (?, 'expired')
		ON CONFLICT (id) DO UPDATE SET state = 'expired' WHERE orders.state = 'unpaid'`, run.TaskID)
	if expired {
		log.Printf("%s has expired", run.TaskID) // Release its stock in the same transaction.
	}
	return err // An error is retried.
}

// change reports whether the statement changed the order.
func (s shop) change(ctx context.Context, statement, id string) (bool, error) {
	result, err := s.db.ExecContext(ctx, statement, id)
	if err != nil {
		return false, err
	}
	rows, err := result.RowsAffected()
	return rows == 1, err
}
