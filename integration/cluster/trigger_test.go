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
	a := c.node("a").with(job.Spec{Name: "export", Schedule: "@manual", Shards: 3}, nil).start()
	a.owns(3)
	trigger := rota.Trigger{Shards: []int{2, 0}, Param: new("full"), IdempotencyKey: "order/7"}
	var wg sync.WaitGroup
	requests := make([]rota.Request, 4)
	for i := range requests {
		wg.Go(func() {
			client, err := rota.NewClient(c.etcd, c.namespace)
			if assert.NoError(t, err) {
				requests[i], err = client.Trigger(c.ctx, "export", trigger)
				assert.NoError(t, err)
			}
		})
	}
	wg.Wait()
	c.until("it is served and cleared away", func() bool { return c.keys("pending/") == 0 })
	trigger.Shards = []int{0, 2}
	again, err := c.laptop(30*24*time.Hour).Trigger(c.ctx, "export", trigger)
	require.NoError(t, err)
	for _, request := range requests {
		require.Equal(t, again, request)
	}
	require.Zero(t, c.keys("pending/"))
	require.Len(t, c.all(), 2)

	for _, other := range []rota.Trigger{{Shards: []int{0}, Param: new("full")}, {Shards: []int{0, 2}}, {Shards: []int{0, 2}, Param: new("")}} {
		other.IdempotencyKey = trigger.IdempotencyKey
		_, err = c.Trigger(c.ctx, "export", other)
		require.ErrorIs(t, err, rota.ErrKeyReused)
	}

	a.skew.Store(int64(8 * 24 * time.Hour))
	later, err := c.Trigger(c.ctx, "export", trigger)
	require.NoError(t, err)
	require.NotEqual(t, again.ID, later.ID, "the key has expired")
	require.NoError(t, a.stop())
	require.NoError(t, c.DeleteJob(c.ctx, "export"))
	require.Zero(t, c.keys("triggers/"))
}

func TestAnEmptyListOfShardsIsRefused(t *testing.T) {
	c := newCluster(t)
	c.node("a").with(often("work", 2), nil).start()
	c.await(1, shard(0))
	at, none := c.await(2, shard(1))[0].ScheduledAt, []int{}
	errorOf := func(_ rota.Request, err error) error { return err }
	for _, err := range []error{
		c.Pause(c.ctx, "work", none...),
		c.Resume(c.ctx, "work", none...),
		c.ResumeAndCatchUp(c.ctx, "work", none...),
		errorOf(c.Trigger(c.ctx, "work", rota.Trigger{Shards: none})),
		errorOf(c.Rerun(c.ctx, "work", rota.Rerun{At: at, Shards: none})),
		errorOf(c.Backfill(c.ctx, "work", rota.Backfill{From: at, To: at, Shards: none})),
	} {
		assert.ErrorContains(t, err, "the list of shards is empty")
	}
	require.Zero(t, c.keys("audit/"))
}

func TestAKillThatNamesItsRunSparesTheNext(t *testing.T) {
	c := newCluster(t)
	c.node("a").with(often("work", 1), untilCancelled).start()
	first := c.await(1)[0]
	require.NoError(t, c.KillRunAt(c.ctx, "work", 0, first.ScheduledAt))
	second := c.await(2)[1]
	require.ErrorIs(t, c.KillRunAt(c.ctx, "work", 0, first.ScheduledAt), rota.ErrNotFound)
	require.Error(t, c.KillRunAt(c.ctx, "work", 0, time.Time{}))
	require.Zero(t, c.keys("orders/"))
	require.Len(t, c.all(cancelled), 1)
	require.NoError(t, c.KillRunAt(c.ctx, "work", 0, second.ScheduledAt))
	c.await(2, cancelled)
}
