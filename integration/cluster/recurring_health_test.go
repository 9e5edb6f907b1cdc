package cluster

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
)

func TestARecurringTaskThatHangsPastItsNextRunIsOverdue(t *testing.T) {
	c := newCluster(t)
	wait, open := c.gate()
	defer open()
	c.NewNode("a").StartWithQueue(orders, wait)
	c.submit(job.Task{ID: "tenant/7", Schedule: "@every 50ms"})
	run := c.Await(1)[0]
	// The node would take two seconds to report this itself.
	report, err := json.Marshal(store.QueueReport{HeldBack: store.TaskDue{ID: run.TaskID, Partition: run.Shard, Due: time.Now()}})
	require.NoError(t, err)
	c.Put("working/orders/"+c.Status("orders").Shards[run.Shard].Lease, string(report))
	later := c.WithClock(func() time.Time { return time.Now().Add(time.Minute) })
	status := func() rota.JobStatus {
		status, err := later.Job(c.Ctx, "orders")
		require.NoError(t, err)
		return status
	}
	c.Until("the queue is overdue", func() bool {
		s := status()
		return s.Health == rota.JobOverdue && strings.Contains(s.Reasons[0].Text, "still in progress")
	})

	c.submit(job.Task{ID: "tenant/7", Schedule: "@every 24h", At: tomorrow})
	require.Equal(t, rota.JobOK, status().Health)
	require.NoError(t, c.CancelTask(c.Ctx, "orders", "tenant/7"))
	require.Equal(t, rota.JobOK, status().Health)
}
