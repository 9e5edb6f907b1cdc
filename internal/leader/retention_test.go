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
	const fires = 8
	etcd, now, ledger := etcdtest.Client(t, etcdtest.New(t, 1).Endpoints()), time.Now().UTC().Truncate(time.Second), &flow.Ledger{}
	for i := range fires {
		fire := now.Add(time.Duration(i) * time.Second)
		ledger.Put(scheduler.Receipt{Fire: fire, Shards: 1, Queues: []string{"orders"}}, 1, flow.MaxBytes/fires-1000, now)
		key := fmt.Sprintf("/rota/test/results/%s0.result/orders/a", store.FirePrefix("split", fire))
		_, err := etcd.Put(t.Context(), key, strings.Repeat("x", 1000))
		require.NoError(t, err)
	}
	f := &flows{
		Config:  Config{Store: store.NewStore(etcd, "test", nil), Now: time.Now},
		ledgers: map[string]*flow.Ledger{"split": ledger}, wakes: map[string]time.Time{},
		weighings: map[string]map[int64]weighing{}, excess: map[string][]*flow.Fire{},
	}
	require.Empty(t, f.excessOf("split"))

	clear(f.excess)
	f.weigh(t.Context(), "split")
	require.Equal(t, ledger.Fires()[:1], f.excessOf("split"))
	require.Contains(t, f.wakes, "split", "more sub-tasks may end")
}
