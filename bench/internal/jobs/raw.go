package jobs

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/rota/rota/bench/internal/measure"
	"github.com/rota/rota/bench/internal/store"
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
		rate, err := store.Raw{Callers: callers, Batch: rawBatch, Bytes: rawValue}.Rate(ctx, window)
		if err != nil {
			return fmt.Errorf("raw puts: %w", err)
		}
		table.Row(callers, rate)
	}
	return nil
}
