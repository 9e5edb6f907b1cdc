package cluster

import (
	"context"
	"flag"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/clustertest"
	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/job"
)

var full = flag.Bool("full", false, "run the tests of bounded space and memory at full size, which takes minutes")

func usage() (goroutines int, heap int64) {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return runtime.NumGoroutine(), int64(stats.HeapAlloc)
}

// This and the next test count the whole process, so they do not run in parallel.
func TestJobsThatComeAndGoLeaveNothing(t *testing.T) {
	const workers = 20
	cycles := 160
	if *full {
		cycles = 10_000
	}
	c := clusterOn(t, clustertest.Shared())
	a := c.NewNode("a", func(c *rota.Config) { c.Logger = nil }).Start()
	cycle := func(name string) {
		runs := make(chan job.Run, 1)
		handler := func(_ context.Context, run job.Run) error {
			select {
			case runs <- run:
			default:
			}
			return nil
		}
		assert.NoError(t, a.Register(job.Spec{Name: name, Schedule: "@every 100ms", Shards: 2}, handler))
		<-runs
		assert.NoError(t, c.Override(c.Ctx, name, rota.Override{Shards: 3}))
		for (<-runs).Shards != 3 {
			continue
		}
		assert.NoError(t, a.Unregister(name))
		assert.NoError(t, c.DeleteJob(c.Ctx, name))
	}
	churn := func(round, cycles int) {
		var wg sync.WaitGroup
		for w := range workers {
			wg.Go(func() {
				for i := range cycles / workers {
					cycle(fmt.Sprint(round, "-", w, "-", i))
				}
			})
		}
		wg.Wait()
		a.AwaitShards(0)
	}

	churn(0, 2*workers)
	// The node's own keys, and the keys "format", "released" and "token-base".
	keys := c.CountKeys("nodes/") + c.CountKeys("declared/") + c.CountKeys("leader") + 3
	goroutines, heap := usage()
	churn(1, cycles)
	// A plan that was written as its job was deleted is removed only in the leader's next round.
	c.Until("the keys are as before", func() bool {
		return c.CountKeys("")-c.CountKeys("seq/")-c.CountKeys("audit/")-c.CountKeys("space")-c.CountKeys("pulse/") == keys
	})
	require.LessOrEqual(t, c.CountKeys("audit/"), 1000)
	c.Until("goroutines are back", func() bool { return runtime.NumGoroutine() <= goroutines })
	_, after := usage()
	t.Logf("after %d cycles the heap has grown by %d bytes", cycles, after-heap)
	// The runtime keeps what the peak of goroutines took: up to 150 KB, whatever the cycles.
	require.Less(t, after-heap, int64(300<<10))
	require.Empty(t, a.Health().Warnings)
}

func TestIdleShardsCostNoGoroutineAndNoEtcdCall(t *testing.T) {
	etcdtest.SkipWith(t, "where etcd hides its size, the leader counts its own after each write", etcdtest.PrefixUser)
	c := clusterOn(t, clustertest.Shared())
	a := c.NewNode("a", func(c *rota.Config) { c.NoCompaction = true }).With(once("first"), nil).Start()
	c.Await(1) // By now the leader's goroutines have started too.
	before, _ := usage()
	for i := range 500 {
		a.With(job.Spec{Name: fmt.Sprint("job-", i), Schedule: "0 0 1 1 *", Shards: 4}, nil)
	}
	a.AwaitShards(2001)
	c.Until("the goroutines are as before", func() bool { return runtime.NumGoroutine() <= before+10 })

	calls := a.Link.Calls.Load()
	time.Sleep(3 * time.Second) // Longer than a watch may stay silent.
	require.LessOrEqual(t, a.Link.Calls.Load()-calls, int64(1), "the node publishes its clock every 15 s, and does nothing else")
}
