package main

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/examples/internal/exampletest"
	"github.com/rota/rota/job"
	"github.com/rota/rota/rotatest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestTheProgramSettlesLastNight(t *testing.T) {
	t.Parallel()
	exampletest.Run(t, "", "shanghai is settled", "the books balance")
}

func TestTheBooksBalanceThroughACrashAndAFreeze(t *testing.T) {
	overpaid, overstated := settleWithFaults(t, ``)
	require.Zero(t, overpaid)
	require.Zero(t, overstated)
}

func TestWithoutIdempotenceMerchantsArePaidTwice(t *testing.T) {
	overpaid, overstated := settleWithFaults(t, `CREATE TRIGGER forget AFTER INSERT ON settled BEGIN DELETE FROM settled; END`)
	require.Positive(t, overpaid)
	require.Zero(t, overstated)
}

func TestWithoutFencingAStatementFallsShort(t *testing.T) {
	overpaid, overstated := settleWithFaults(t, `CREATE TRIGGER forget AFTER INSERT ON fence BEGIN DELETE FROM fence; END`)
	require.Zero(t, overpaid)
	require.Negative(t, overstated)
}

// settleWithFaults settles a day, of five pages a region. Shard 0's first node dies between a
// page and its checkpoint; its second freezes, and wakes after the third has finished.
// It returns by how much the balances and the statements exceed the payments.
func settleWithFaults(t *testing.T, sabotage string) (overpaid, overstated int64) {
	t.Parallel()
	db, err := open(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	_, err = db.Exec(`PRAGMA synchronous = OFF;` + sabotage)
	require.NoError(t, err)
	start := time.Date(2030, 1, 1, 18, 30, 0, 0, time.UTC)
	require.NoError(t, generatePayments(db, start.Add(time.Hour), start.Add(23*time.Hour)))
	cluster := rotatest.Options{Time: start}.Start(t, 0, books{db}.register)

	var saves atomic.Int64
	first := cluster.AddWith(books{db}.register, aroundCheckpoints(func(ctx context.Context, value string) error {
		if saves.Add(1) == 2 {
			<-ctx.Done()
			return ctx.Err()
		}
		return job.SaveCheckpoint(ctx, value)
	}))
	cluster.AdvanceToFire("settle")
	cluster.WaitUntil("a page has no checkpoint", func() bool { return saves.Load() == 2 })
	first.Crash()

	var frozen atomic.Bool
	asleep, wake := context.WithCancel(t.Context())
	defer wake()
	second := cluster.AddWith(books{db}.register, aroundCheckpoints(func(ctx context.Context, value string) error {
		if frozen.Load() {
			return job.ErrLeaseLost
		}
		err := job.SaveCheckpoint(ctx, value)
		frozen.Store(true)
		<-asleep.Done()
		return err
	}))
	cluster.WaitUntil("the second node is frozen", frozen.Load)
	second.Partition()
	second.ExpireLease()

	third := cluster.Add()
	require.NoError(t, cluster.WaitEnded(1, rotatest.Job("summary"))[0].Err)
	require.NotEmpty(t, cluster.Runs(rotatest.On(third), rotatest.Job("settle"), rotatest.Shard(0))[0].Checkpoint)
	wake()
	cluster.WaitUntil("the second node has had its go", func() bool {
		return cluster.Runs(rotatest.On(second), rotatest.Job("settle"), rotatest.Shard(0))[0].Ended
	})
	require.NoError(t, db.QueryRow(`SELECT (SELECT sum(cents) FROM balances) - sum(cents), (SELECT sum(cents) FROM statements) - sum(cents)
		FROM payments`).Scan(&overpaid, &overstated))
	return overpaid, overstated
}

// aroundCheckpoints puts save in place of shard 0's SaveCheckpoint. Like a frozen process, the
// handler then sees no cancellation.
func aroundCheckpoints(save func(ctx context.Context, value string) error) func(*rota.Config) {
	return func(config *rota.Config) {
		config.Middleware = append(config.Middleware, func(next job.Handler) job.Handler {
			return func(ctx context.Context, run job.Run) error {
				if run.Shard != 0 {
					return next(ctx, run)
				}
				return next(job.WithControl(context.WithoutCancel(ctx), control(func(value string) error { return save(ctx, value) })), run)
			}
		})
	}
}

type control func(value string) error

func (c control) SaveCheckpoint(value string) error { return c(value) }
func (control) Yielding() <-chan struct{}           { return nil }
