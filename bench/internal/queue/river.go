package queue

import (
	"context"
	"log/slog"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/rota/rota/bench/internal/store"
)

// riverArgs has no unique option, which spares River the cost of idempotent submits.
type riverArgs struct {
	N     int    `json:"n"`
	Param string `json:"param"`
}

func (riverArgs) Kind() string { return Name }

var riverLog = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))

type riverSubmitter struct {
	pool   *pgxpool.Pool
	client *river.Client[pgx.Tx]
}

// DialRiver also creates River's tables.
func DialRiver(ctx context.Context, address string) (_ Submitter, err error) {
	pool, err := pgxpool.New(ctx, store.PostgresURL(address)+"&pool_max_conns=64")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			pool.Close()
		}
	}()
	migrator, err := rivermigrate.New(riverpgxv5.New(pool), &rivermigrate.Config{Logger: riverLog})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	client, err := river.NewClient(riverpgxv5.New(pool), &river.Config{Logger: riverLog})
	return riverSubmitter{pool, client}, err
}

func (r riverSubmitter) Put(ctx context.Context, task Task) error {
	_, err := r.client.Insert(ctx, riverArgs{task.N, task.Param}, &river.InsertOpts{Queue: Name, ScheduledAt: task.At})
	return err
}

// PutBatch uses COPY, River's fastest way in.
func (r riverSubmitter) PutBatch(ctx context.Context, tasks []Task) error {
	params := make([]river.InsertManyParams, len(tasks))
	for i, task := range tasks {
		params[i] = river.InsertManyParams{
			Args: riverArgs{task.N, task.Param}, InsertOpts: &river.InsertOpts{Queue: Name, ScheduledAt: task.At},
		}
	}
	_, err := r.client.InsertManyFast(ctx, params)
	return err
}

// Analyze gives the planner the statistics that a long-lived database would have.
func (r riverSubmitter) Analyze(ctx context.Context) error {
	_, err := r.pool.Exec(ctx, "ANALYZE river_job")
	return err
}

func (r riverSubmitter) Close() { r.pool.Close() }

// WorkRiver starts workers that last as long as the process.
func WorkRiver(ctx context.Context, address string, workers int, handle Handler) error {
	pool, err := pgxpool.New(ctx, store.PostgresURL(address)+"&pool_max_conns=16")
	if err != nil {
		return err
	}
	kinds := river.NewWorkers()
	river.AddWorker(kinds, river.WorkFunc(func(_ context.Context, job *river.Job[riverArgs]) error {
		handle(job.Args.N)
		return nil
	}))
	client, err := river.NewClient(riverpgxv5.New(pool), &river.Config{
		Queues:  map[string]river.QueueConfig{Name: {MaxWorkers: workers}},
		Workers: kinds, Logger: riverLog,
		FetchCooldown: river.FetchCooldownMin, FetchPollInterval: peerPoll,
	})
	if err != nil {
		return err
	}
	return client.Start(ctx)
}
