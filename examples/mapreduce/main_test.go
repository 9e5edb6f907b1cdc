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

func TestTheProgramRunsUntilCtrlC(t *testing.T) {
	t.Parallel()
	exampletest.Run(t, "", "found 2262 primes below 20000")
}

func TestEachChunkCountsOnceThroughACrash(t *testing.T) {
	t.Parallel()
	totals := make(chan int, 10)
	setup := func(node *rota.Node) error {
		return register(node, "@manual", func(_ time.Time, primes int) { totals <- primes })
	}
	cluster := rotatest.Start(t, 0, setup)
	// On the first node, split and all tasks past the fifth do their work and never return.
	var tasks atomic.Int64
	doomed := cluster.AddWith(setup, func(config *rota.Config) {
		config.Middleware = []job.Middleware{func(next job.Handler) job.Handler {
			return func(ctx context.Context, run job.Run) error {
				err := next(ctx, run)
				if run.Job == "split" || tasks.Add(1) > 5 {
					<-ctx.Done()
				}
				return err
			}
		}}
	})
	_, err := cluster.Client.Trigger(t.Context(), "split", rota.Trigger{})
	require.NoError(t, err)
	cluster.WaitUntil("some tasks are done, and some in progress", func() bool { return tasks.Load() > 5 })
	doomed.Crash()
	cluster.Add()
	cluster.Add()

	cluster.WaitEnded(1, rotatest.Job("total"), rotatest.Succeeded)
	require.NotEmpty(t, cluster.Runs(rotatest.Job("split"), rotatest.Recovered))
	require.Len(t, totals, 1)
	require.Equal(t, 2262, <-totals)
}
