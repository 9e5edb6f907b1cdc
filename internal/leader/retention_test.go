package leader

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
)

// The receipts claim to take nearly all the room, so that a few real results take the rest.
func TestSubTasksResultsCountTowardsTheRetentionLimit(t *testing.T) {
	t.Parallel()
	const fires = 8
	etcd, now, receipts := etcdtest.Client(t, etcdtest.New(t, 1).Endpoints()), time.Now().UTC().Truncate(time.Second), &flow.Ledger{}
	for i := range fires {
		fire := now.Add(time.Duration(i) * time.Second)
		receipts.Put(scheduler.Receipt{Fire: fire, Shards: 1, Queues: []string{"orders"}}, 1, flow.MaxBytes/fires-1000, now)
		key := fmt.Sprintf("/rota/test/results/%s0.result/orders/a", store.FirePrefix("split", fire))
		_, err := etcd.Put(t.Context(), key, strings.Repeat("x", 1000))
		require.NoError(t, err)
	}
	f := newFollowUps(&leader{Config: Config{Store: store.NewStore(etcd, "test", nil), Now: time.Now}})
	f.receipts = map[string]*flow.Ledger{"split": receipts}
	require.Empty(t, f.firesOverLimit("split"))

	clear(f.overLimit)
	f.measureSubTasks(t.Context(), "split")
	require.Equal(t, receipts.Fires()[:1], f.firesOverLimit("split"))
	require.Contains(t, f.wakes, "split", "more sub-tasks may end")
}
