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
				if len(c.all(of("healthy"))) > 2 {
					return nil
				}
				return untilCancelled(ctx, run)
			}

			var n *node
			for crashes := 0; ; crashes++ {
				require.LessOrEqual(t, crashes, 5, "it is never stopped")
				n = c.node(fmt.Sprint("node-", crashes)).with(guilty, kill).with(healthy, work).start()
				if crashes < 2 {
					c.await(1, on(n.name), of("healthy"))
				}
				killing := func() bool { return len(c.all(on(n.name), of("guilty"))) > 0 }
				c.until("it runs or is parked", func() bool { return killing() || c.status("guilty").Health == rota.JobParked })
				if !killing() {
					require.GreaterOrEqual(t, crashes, 4)
					break
				}
				n.crash()
			}
			c.await(2, on(n.name), of("healthy"), ended)
			require.Empty(t, c.all(on(n.name), of("guilty")))

			fixed.Store(true)
			require.NoError(t, c.Resume(c.ctx, "guilty", 0))
			c.await(2, on(n.name), of("guilty"))
			require.Zero(t, c.keys("crashes/"))
		})
	}
}

func TestABroadcastThatIsInterruptedByACleanStopIsNoSuspect(t *testing.T) {
	c := newCluster(t)
	brief := func(config *rota.Config) { config.DrainTimeout = time.Millisecond }
	a := c.node("a", brief).with(job.Spec{Name: "cache", Schedule: "@every 100ms", Broadcast: true}, untilCancelled).start()
	c.await(1)
	require.NoError(t, a.stop())
	require.Zero(t, c.keys("crashes/"))
}

func TestABroadcastCountsACrashWhoseLeaseEndsAfterTheRestart(t *testing.T) {
	c := newCluster(t)
	spec := job.Spec{Name: "cache", Schedule: "@yearly", Broadcast: true}
	old := c.node("old").with(once("other"), nil).start()
	c.put("crashes/cache/"+old.Health().Lease, `{"crashes":3,"alone":true,"builds":"v1","started":"2020-01-01T00:00:00Z"}`)
	c.node("new", func(config *rota.Config) { config.Build = "v1" }).with(spec, nil).start()
	c.awaitState("cache", 0, rota.ShardIdle)
	old.crash()
	c.awaitState("cache", 0, rota.ShardParked)
	why, err := c.Why(c.ctx, "cache", rota.Question{})
	require.NoError(t, err)
	require.Contains(t, why.Reasons[0].Text, "its runs keep killing their node")

	require.NoError(t, c.Resume(c.ctx, "cache"))
	c.awaitState("cache", 0, rota.ShardIdle)
}
