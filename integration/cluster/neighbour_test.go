package cluster

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/internal/clustertest"
	"github.com/rota/rota/job"
)

// neighbour is another application on the same etcd, which works as a Kubernetes API server does.
type neighbour struct {
	smallEtcd
	// writes are its own to one key, oldest first.
	writes []neighbourWrite
}

type neighbourWrite struct {
	at       time.Time
	revision int64
}

// readBack writes once, and then lists and watches from its oldest write within the age.
func (n *neighbour) readBack(age time.Duration) (oldest time.Duration) {
	began := time.Now()
	put, err := n.Etcd.Put(n.Ctx, "other/counter", fmt.Sprint(len(n.writes)))
	require.NoError(n, err)
	n.writes = append(n.writes, neighbourWrite{began, put.Header.Revision})
	for began.Sub(n.writes[0].at) > age {
		n.writes = n.writes[1:]
	}
	from := n.writes[0]

	for next, more := "other/", true; more; {
		page, err := n.Etcd.Get(n.Ctx, next, clientv3.WithRange("other0"), clientv3.WithRev(from.revision), clientv3.WithLimit(50), clientv3.WithKeysOnly())
		require.NoError(n, err)
		next, more = string(page.Kvs[len(page.Kvs)-1].Key)+"\x00", page.More
	}

	ctx, cancel := context.WithTimeout(n.Ctx, clustertest.WaitLimit)
	defer cancel()
	events, watch := 0, n.Etcd.Watch(ctx, "other/counter", clientv3.WithRev(from.revision))
	for events < len(n.writes) {
		resp, open := <-watch
		require.True(n, open, "the watch has ended")
		require.NoError(n, resp.Err())
		events += len(resp.Events)
	}
	return began.Sub(from.at)
}

// The neighbour's live data takes over half the quota, so that space is needed from the start.
func TestANeighbourKeepsItsRecentHistory(t *testing.T) {
	quota, shards, age, length := int64(8<<20), 50, 4*time.Minute, 4*time.Second
	if *full {
		quota, shards, length = 1<<30, 1000, 9*time.Minute
	}
	c := withQuota(t, quota)
	c.fillTo(53, func(i int) string { return fmt.Sprint("other/", i) })
	c.Etcd.SetEndpoints(c.Endpoints[0]) // A learner would refuse the neighbour's watch.
	other := neighbour{smallEtcd: c}
	other.readBack(age)

	var fires atomic.Int64
	a := c.NewNode("a", c.setQuota)
	require.NoError(t, a.Register(job.Spec{Name: "work", Schedule: "@every 1s", Shards: shards, CatchUp: job.CatchUpAll},
		func(context.Context, job.Run) error { fires.Add(1); return nil }))
	a.Start()
	var oldest time.Duration
	began := time.Now()
	for wanted := int64(shards) * int64(length.Seconds()); fires.Load() < wanted; {
		before := fires.Load()
		c.Until("more has fired", func() bool { return fires.Load() >= before+int64(shards) })
		oldest = max(oldest, other.readBack(age))
	}
	c.measure()
	t.Logf("%.0f fires a second and %d compactions; the neighbour read revisions up to %v old",
		float64(fires.Load())/time.Since(began).Seconds(), compactions(a), oldest.Round(time.Second))
	require.Equal(t, *full, compactions(a) > 0, "only history older than five minutes is compacted")
}
