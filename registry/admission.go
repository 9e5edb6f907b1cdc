package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// ErrFull means that etcd has no room for more tasks.
var ErrFull = errors.New("etcd is too full for more tasks")

// sizeLag is how long a write may take to show in etcd's size. Its backend
// commits every 100 ms.
const sizeLag = 250 * time.Millisecond

// Admission refuses submissions once three quarters of etcd's quota is in use. The
// rest is for jobs, and for running the tasks that are there. It is safe for
// concurrent use.
type Admission struct {
	mu sync.Mutex
	// allowance is what may be submitted before expiry without another look.
	allowance int64
	expiry    time.Time
	// recent holds the bytes admitted in the sizeLag that began at turned, and in the one before.
	recent [2]int64
	turned time.Time
}

// Admit returns ErrFull unless so many keys, with so many bytes, may be added.
func (a *Admission) Admit(ctx context.Context, s *Store, quota int64, keys, bytes int) error {
	// etcd adds a header to each key, and its pages are not quite full.
	cost := int64(keys*(len(s.prefix)+100)+bytes) * 5 / 4
	for !a.spend(cost) {
		space, err := persist(ctx, s, reading, func(ctx context.Context) (Space, error) { return s.Space(ctx, quota) })
		if errors.Is(err, rpctypes.ErrPermissionDenied) {
			space = Space{Quota: cmp.Or(quota, DefaultQuota)} // Some versions tell only root.
		} else if err != nil {
			return err
		}
		limit := space.Quota * 3 / 4
		if space.Size > space.Quota*7/8 {
			limit = space.Quota / 2 // The free pages may be too scattered for a large value.
		}
		if space.InUse+cost > limit {
			return fmt.Errorf("%w: %d of its %d MiB are in use, and tasks may fill %d",
				ErrFull, space.InUse>>20, space.Quota>>20, limit>>20)
		}
		// A small allowance keeps many submitters from overshooting together.
		if !a.grant(cost, limit-space.InUse, space.Quota/256) && !sleep(ctx, sizeLag/4) {
			return ctx.Err()
		}
	}
	return nil
}

func (a *Admission) spend(cost int64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if cost > a.allowance || a.turn().After(a.expiry) {
		return false
	}
	a.allowance -= cost
	a.recent[0] += cost
	return true
}

// grant reports false if the room may be taken by writes that do not show yet.
func (a *Admission) grant(cost, room, most int64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.expiry = a.turn().Add(time.Second)
	a.allowance = min(room-a.recent[0]-a.recent[1], cost+most)
	return a.allowance >= cost
}

func (a *Admission) turn() (now time.Time) {
	now = time.Now()
	if age := now.Sub(a.turned); age > 2*sizeLag {
		a.recent, a.turned = [2]int64{}, now
	} else if age > sizeLag {
		a.recent, a.turned = [2]int64{0, a.recent[0]}, now
	}
	return now
}
