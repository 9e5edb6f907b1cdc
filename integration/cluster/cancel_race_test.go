package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/job"
)

// heldWrites keeps one client's writes of tasks from reaching etcd.
type heldWrites struct {
	arrived, answered atomic.Bool
	released          chan struct{}
}

func holdTaskWrites(link *etcdtest.Link) *heldWrites {
	h := &heldWrites{released: make(chan struct{})}
	link.OnTxn(func(ctx context.Context, txn *etcdserverpb.TxnRequest, send func(context.Context) error) error {
		// Only writes have a sequence key.
		if text := txn.String(); !strings.Contains(text, "/seq/") || !strings.Contains(text, "/tasks/") {
			return send(ctx)
		}
		h.arrived.Store(true)
		select {
		case <-h.released:
		case <-ctx.Done():
			return ctx.Err()
		}
		err := send(ctx)
		if err == nil {
			h.answered.Store(true)
		}
		return err
	})
	return h
}

// A node and a client have both read the task as pending, and have sent their writes. The test
// chooses which one reaches etcd first.
func TestACancelThatRacesAClaimWinsOnlyIfItIsWrittenFirst(t *testing.T) {
	t.Parallel()
	for name, cancelFirst := range map[string]bool{"the cancel wins": true, "the cancel loses": false} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			wait, open := c.gate()
			a := c.NewNode("a").StartWithQueue(orders, wait)
			var link etcdtest.Link
			client, err := rota.NewClient(c.Setup.Client(t, c.Endpoints, link.Options()...), c.Namespace)
			require.NoError(t, err)

			claim, cancel := holdTaskWrites(a.Link), holdTaskWrites(&link)
			c.submit(job.Task{ID: "order-7"})
			c.Until("the node claims the task", claim.arrived.Load)
			answer := make(chan error, 1)
			go func() { answer <- client.CancelTask(c.Ctx, "orders", "order-7") }()
			c.Until("the client cancels the task", cancel.arrived.Load)

			starts := 0
			if cancelFirst {
				close(cancel.released)
				require.NoError(t, <-answer)
				close(claim.released)
				c.Until("etcd has answered the claim", claim.answered.Load)
			} else {
				starts = 1
				close(claim.released)
				c.Await(1)
				close(cancel.released)
				require.ErrorIs(t, <-answer, rota.ErrTooLate)
			}
			open()
			c.submit(job.Task{ID: "order-8"})
			c.Await(1, task("order-8"))
			c.awaitCounts(rota.TaskCounts{})
			require.NoError(t, a.Stop())
			require.Len(t, c.Attempts(task("order-7")), starts)
		})
	}
}

// Here timing decides, so either answer is right, as long as it is true.
func TestCancelsAroundTheDueTimeAnswerTruly(t *testing.T) {
	c := newCluster(t)
	c.NewNode("a").StartWithQueue(orders, nil)
	c.NewNode("b").StartWithQueue(orders, nil).AwaitShards(2)
	var wg sync.WaitGroup
	won := make([]bool, 120)
	for i := range won {
		wg.Go(func() {
			id := fmt.Sprint(i)
			at := time.Now().Add(time.Duration(300+3*i) * time.Millisecond)
			assert.NoError(t, c.PutTask(c.Ctx, "orders", job.Task{ID: id, At: at}))
			time.Sleep(time.Until(at) + time.Duration(i%30-20)*time.Millisecond)
			err := c.CancelTask(c.Ctx, "orders", id)
			won[i] = err == nil
			assert.True(t, won[i] || errors.Is(err, rota.ErrTooLate) || errors.Is(err, rota.ErrNotFound), "%v", err)
		})
	}
	wg.Wait()
	c.awaitCounts(rota.TaskCounts{})
	for i, cancelled := range won {
		require.Len(t, c.Attempts(task(fmt.Sprint(i))), map[bool]int{true: 0, false: 1}[cancelled], "task %d", i)
	}
}
