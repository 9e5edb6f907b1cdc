package cluster

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

func TestATriggerWithAKeyRunsOnce(t *testing.T) {
	c := newCluster(t)
	a := c.NewNode("a").With(job.Spec{Name: "export", Schedule: "@manual", Shards: 3}, nil).Start()
	a.AwaitShards(3)
	trigger := rota.Trigger{Shards: []int{2, 0}, Param: new("full"), IdempotencyKey: "order/7"}
	var wg sync.WaitGroup
	requests := make([]rota.Request, 4)
	for i := range requests {
		wg.Go(func() {
			client, err := rota.NewClient(c.Etcd, c.Namespace)
			if assert.NoError(t, err) {
				requests[i], err = client.Trigger(c.Ctx, "export", trigger)
				assert.NoError(t, err)
			}
		})
	}
	wg.Wait()
	c.Until("it is served and cleared away", func() bool { return c.CountKeys("pending/") == 0 })
	trigger.Shards = []int{0, 2}
	again, err := c.clientWithSkew(30*24*time.Hour).Trigger(c.Ctx, "export", trigger)
	require.NoError(t, err)
	for _, request := range requests {
		require.Equal(t, again, request)
	}
	require.Zero(t, c.CountKeys("pending/"))
	require.Len(t, c.Attempts(), 2)

	for _, other := range []rota.Trigger{{Shards: []int{0}, Param: new("full")}, {Shards: []int{0, 2}}, {Shards: []int{0, 2}, Param: new("")}} {
		other.IdempotencyKey = trigger.IdempotencyKey
		_, err = c.Trigger(c.Ctx, "export", other)
		require.ErrorIs(t, err, rota.ErrKeyReused)
	}

	a.Skew.Store(int64(8 * 24 * time.Hour))
	later, err := c.Trigger(c.Ctx, "export", trigger)
	require.NoError(t, err)
	require.NotEqual(t, again.ID, later.ID, "the key has expired")
	require.NoError(t, a.Stop())
	require.NoError(t, c.DeleteJob(c.Ctx, "export"))
	require.Zero(t, c.CountKeys("triggers/"))
}

func TestAnEmptyListOfShardsIsRefused(t *testing.T) {
	c := newCluster(t)
	c.NewNode("a").With(frequent("work", 2), nil).Start()
	c.Await(1, shard(0))
	at, none := c.Await(2, shard(1))[0].ScheduledAt, []int{}
	errorOf := func(_ rota.Request, err error) error { return err }
	for _, err := range []error{
		c.Pause(c.Ctx, "work", none...),
		c.Resume(c.Ctx, "work", none...),
		c.ResumeAndCatchUp(c.Ctx, "work", none...),
		errorOf(c.Trigger(c.Ctx, "work", rota.Trigger{Shards: none})),
		errorOf(c.Rerun(c.Ctx, "work", rota.Rerun{At: at, Shards: none})),
		errorOf(c.Backfill(c.Ctx, "work", rota.Backfill{From: at, To: at, Shards: none})),
	} {
		assert.ErrorContains(t, err, "the list of shards is empty")
	}
	require.Zero(t, c.CountKeys("audit/"))
}

func TestAKillThatNamesItsRunSparesTheNext(t *testing.T) {
	c := newCluster(t)
	c.NewNode("a").With(frequent("work", 1), untilCancelled).Start()
	first := c.Await(1)[0]
	require.NoError(t, c.KillRunAt(c.Ctx, "work", 0, first.ScheduledAt))
	second := c.Await(2)[1]
	require.ErrorIs(t, c.KillRunAt(c.Ctx, "work", 0, first.ScheduledAt), rota.ErrNotFound)
	require.Error(t, c.KillRunAt(c.Ctx, "work", 0, time.Time{}))
	require.Zero(t, c.CountKeys("orders/"))
	require.Len(t, c.Attempts(cancelled), 1)
	require.NoError(t, c.KillRunAt(c.Ctx, "work", 0, second.ScheduledAt))
	c.Await(2, cancelled)
}
