package leader

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/internal/store"
)

const (
	// unchecked is how much a round may add with no look at etcd, unless the last one had no room.
	unchecked = 256 << 10
	// readmitEvery is how often a spec that had no room is tried again.
	readmitEvery = 5 * time.Second
)

// budget is the room for one round's new jobs and shards.
type budget struct {
	left            int64
	looked, refused bool
}

func (l *leader) newBudget() {
	if l.budget.refused {
		l.budget = budget{}
	} else {
		l.budget = budget{left: unchecked}
	}
}

// admit reports whether there is room for a declared spec, in place of the stored job if
// there is one. If not, it tells operators, and the job stays as it is.
func (l *leader) admit(ctx context.Context, name string, spec []byte, shards int, stored *jobState) bool {
	b, bytes := &l.budget, quota.Stored(len(spec))+int64(shards)*quota.ShardReserve
	if stored != nil {
		bytes -= quota.Stored(len(stored.entry.Value)) + int64(stored.view.Spec.Shards)*quota.ShardReserve
	}
	if bytes > b.left && !b.looked {
		b.left, b.looked = l.room(ctx), true
	}
	if bytes > max(b.left, 0) {
		b.refused, l.readmit = true, time.After(readmitEvery)
		l.term.Refuse(name, fmt.Errorf("its declared spec cannot be stored: %w: it needs %s", store.ErrFull, quota.Text(bytes)))
		return false
	}
	b.left -= max(bytes, 0)
	return true
}

// room is unlimited if etcd does not answer soon, as planning must not wait.
func (l *leader) room(ctx context.Context) int64 {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	usage, err := l.Store.Usage(ctx, l.Quota)
	if err != nil {
		return math.MaxInt64
	}
	return usage.Limit(quota.Small) - usage.Committed()
}
