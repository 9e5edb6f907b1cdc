package cluster

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

func TestAJobWhoseRunsAreNotRecoveredIsParkedIfItKeepsKillingItsNode(t *testing.T) {
	for name, spec := range map[string]job.Spec{"at most once": {AtMostOnce: true}, "broadcast": {Broadcast: true}} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			spec.Schedule = "@every 200ms"
			guilty, healthy := spec, spec
			guilty.Name, healthy.Name = "guilty", "healthy"
			var fixed atomic.Bool
			kill := func(ctx context.Context, run job.Run) error {
				if fixed.Load() {
					return nil
				}
				return untilCancelled(ctx, run)
			}
			// It is in progress during the first two crashes, and so is a suspect too.
			work := func(ctx context.Context, run job.Run) error {
				if len(c.Attempts(of("healthy"))) > 2 {
					return nil
				}
				return untilCancelled(ctx, run)
			}

			var n *node
			for crashes := 0; ; crashes++ {
				require.LessOrEqual(t, crashes, 5, "it is never stopped")
				n = c.NewNode(fmt.Sprint("node-", crashes)).With(guilty, kill).With(healthy, work).Start()
				if crashes < 2 {
					c.Await(1, on(n.Name), of("healthy"))
				}
				killing := func() bool { return len(c.Attempts(on(n.Name), of("guilty"))) > 0 }
				c.Until("it runs or is parked", func() bool { return killing() || c.Status("guilty").Health == rota.JobParked })
				if !killing() {
					require.GreaterOrEqual(t, crashes, 4)
					break
				}
				n.Crash()
			}
			c.Await(2, on(n.Name), of("healthy"), ended)
			require.Empty(t, c.Attempts(on(n.Name), of("guilty")))

			fixed.Store(true)
			require.NoError(t, c.Resume(c.Ctx, "guilty", 0))
			c.Await(2, on(n.Name), of("guilty"))
			require.Zero(t, c.CountKeys("crashes/"))
		})
	}
}

func TestACleanStopDoesNotCountAsABroadcastsCrash(t *testing.T) {
	c := newCluster(t)
	brief := func(config *rota.Config) { config.DrainTimeout = time.Millisecond }
	a := c.NewNode("a", brief).With(job.Spec{Name: "cache", Schedule: "@every 100ms", Broadcast: true}, untilCancelled).Start()
	c.Await(1)
	require.NoError(t, a.Stop())
	require.Zero(t, c.CountKeys("crashes/"))
}

func TestABroadcastCountsACrashWhoseLeaseEndsAfterTheRestart(t *testing.T) {
	c := newCluster(t)
	spec := job.Spec{Name: "cache", Schedule: "@yearly", Broadcast: true}
	old := c.NewNode("old").With(once("other"), nil).Start()
	c.Put("crashes/cache/"+old.Health().Lease, `{"crashes":3,"alone":true,"builds":"v1","started":"2020-01-01T00:00:00Z"}`)
	c.NewNode("new", func(config *rota.Config) { config.Build = "v1" }).With(spec, nil).Start()
	c.AwaitState("cache", 0, rota.ShardIdle)
	old.Crash()
	c.AwaitState("cache", 0, rota.ShardParked)
	why, err := c.Why(c.Ctx, "cache", rota.Question{})
	require.NoError(t, err)
	require.Contains(t, why.Reasons[0].Text, "its runs keep killing their node")

	require.NoError(t, c.Resume(c.Ctx, "cache"))
	c.AwaitState("cache", 0, rota.ShardIdle)
}
