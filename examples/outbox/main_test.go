package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/examples/internal/exampletest"
	"github.com/rota/rota/rotatest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestTheProgramRunsUntilCtrlC(t *testing.T) {
	t.Parallel()
	exampletest.Run(t, rotatest.Start(t, 0, nil).Endpoint, "keeping data in", "published message 1:")
}

func TestMessagesKeepTheirOrderThroughAnErrorAndACrash(t *testing.T) {
	t.Parallel()
	db, err := open(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	want := map[string][]string{}
	for balance := 1; balance <= 4; balance++ {
		for i := range 8 {
			account := fmt.Sprint("account-", i)
			require.NoError(t, deposit(t.Context(), db, account, 1))
			want[account] = append(want[account], fmt.Sprint("balance ", balance))
		}
	}

	var mu sync.Mutex
	got := map[string][]string{}
	var refused, hanging atomic.Bool
	broker := func(ctx context.Context, m message) error {
		if m.id == 10 && !refused.Swap(true) {
			return errors.New("the broker is busy")
		}
		mu.Lock()
		got[m.key] = append(got[m.key], m.body)
		mu.Unlock()
		if m.key == "account-0" && m.body == "balance 3" && !hanging.Swap(true) {
			<-ctx.Done() // The message is published, and the node dies before the broker confirms it.
		}
		return ctx.Err()
	}
	cluster := rotatest.Start(t, 1, outbox{db, broker}.register)
	cluster.WaitUntil("a message is half sent", hanging.Load)
	cluster.Nodes()[0].Crash()
	cluster.Add()
	cluster.Add()
	cluster.WaitUntil("the outbox is empty", func() bool {
		var left int
		return db.QueryRow(`SELECT count(*) FROM outbox`).Scan(&left) == nil && left == 0
	})

	mu.Lock()
	defer mu.Unlock()
	require.Equal(t, []string{"balance 1", "balance 2", "balance 3", "balance 3", "balance 4"}, got["account-0"])
	for account := range got {
		got[account] = slices.Compact(got[account])
	}
	require.Equal(t, want, got)
}
