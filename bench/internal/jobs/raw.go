package jobs

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/rota/rota/bench/internal/measure"
	"github.com/rota/rota/bench/internal/store"
	"github.com/rota/rota/internal/etcdtest"
)

const (
	// rawBatch is the most that etcd takes in a transaction.
	rawBatch = 128
	// rawValue is about the size of a shard's record.
	rawValue = 200
	// maxRawWindow keeps the puts within etcd's quota.
	maxRawWindow = 5 * time.Second
)

// limit shows the most that any design could write, at one put a fire.
func limit(ctx context.Context, out io.Writer, window time.Duration) error {
	table := measure.NewTable(out, "The limit: raw etcd puts",
		fmt.Sprintf("Transactions of %d puts of %d bytes, with no comparisons, for %v.", rawBatch, rawValue, window),
		"Callers", "Puts a second")
	for _, callers := range []int{1, 16} {
		rate, err := rawRate(ctx, callers, window)
		if err != nil {
			return fmt.Errorf("raw puts: %w", err)
		}
		table.Row(callers, rate)
	}
	return nil
}

func rawRate(ctx context.Context, callers int, window time.Duration) (int, error) {
	etcd, err := store.StartEtcd()
	if err != nil {
		return 0, err
	}
	defer etcd.Close()
	client, err := etcdtest.Dial([]string{etcd.Address()})
	if err != nil {
		return 0, err
	}
	defer func() { _ = client.Close() }()

	ctx, cancel := context.WithTimeout(ctx, window+time.Minute)
	defer cancel()
	var puts atomic.Int64
	var group errgroup.Group
	began := time.Now()
	for caller := range callers {
		group.Go(func() error {
			batch := make([]clientv3.Op, rawBatch)
			for i := range batch {
				batch[i] = clientv3.OpPut(fmt.Sprintf("/raw/%d/%d", caller, i), strings.Repeat("x", rawValue))
			}
			for time.Since(began) < window {
				if _, err := client.Txn(ctx).Then(batch...).Commit(); err != nil {
					return err
				}
				puts.Add(rawBatch)
			}
			return nil
		})
	}
	err = group.Wait()
	return measure.Rate(int(puts.Load()), time.Since(began)), err
}
