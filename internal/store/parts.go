package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/quota"
)

// partEvery paces the parts of a batch, as etcd's size shows a write only after 100 ms.
const partEvery = 25 * time.Millisecond

// StoreAdmitted is Guest.StoreTasks for work that Admit has let in. Processes that submit
// at the same moment are each given the same room. So it stores a large batch in parts, and
// stops with ErrFull if that room has gone.
func (a *Admission) StoreAdmitted(ctx context.Context, s *Store, g *Guest, w Work, writes []TaskWrite) (revisions []int64, _ error) {
	parts := a.lastSpace().Parts(w.Bytes + w.Reserve)
	if parts == 1 {
		return g.StoreTasks(ctx, writes)
	}
	var next time.Time
	for part := range slices.Chunk(writes, len(writes)/parts+1) {
		if len(revisions) > 0 {
			sleep(ctx, time.Until(next))
			if err := a.checkRoom(ctx, s, w); err != nil {
				return nil, fmt.Errorf("only some of the tasks were stored: %w", err)
			}
		}
		next = time.Now().Add(partEvery)
		stored, err := g.StoreTasks(ctx, part)
		if err != nil {
			return nil, err
		}
		revisions = append(revisions, stored...)
	}
	return revisions, nil
}

func (a *Admission) lastSpace() quota.Space {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.space
}

func (a *Admission) checkRoom(ctx context.Context, s *Store, w Work) error {
	select {
	case a.looking <- struct{}{}:
		defer func() { <-a.looking }()
	case <-ctx.Done():
		return s.explain(ctx.Err())
	}
	usage, _, err := a.read(ctx, s, w.Quota, 0)
	if err == nil && usage.Overrun() {
		return fmt.Errorf("%w: others have taken the room meanwhile", ErrFull)
	}
	return err
}
