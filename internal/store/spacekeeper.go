package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/registry"
)

// SpaceKeeper manages etcd's space for the leader. It counts what the namespace takes, stores
// that for nodes and clients, and compacts when quota.Compactor says so.
type SpaceKeeper struct {
	// Compact allows compactions, and Quota is the configured one or 0.
	Compact bool
	Quota   int64
	// Now dates compactions for operators.
	Now func() time.Time
	// Warn is told why it cannot read etcd's size or compact, and nil once it can.
	Warn func(error)
	// Compacted is told of each compaction, with the space before and after it.
	Compacted func(c quota.Compaction, before, after quota.Space)

	term      *Term
	store     *Store
	compactor *quota.Compactor
	// record is the present count, and stored the one in etcd.
	record, stored SpaceRecord
	// lanes holds each sequence key's counts, and wanted the revision of wantedKey, as last read.
	lanes  map[string]registry.Bytes
	wanted int64
	// denied is why the last compaction failed, and deniedAt when.
	denied   error
	deniedAt time.Time
	// removed is set when a job has been removed, which makes a recount due. nextRecount limits how often.
	removed     atomic.Bool
	recountDue  bool
	nextRecount time.Time
}

// JobRemoved says that keys have gone which no write has counted. It is safe for concurrent use.
func (k *SpaceKeeper) JobRemoved() { k.removed.Store(true) }

// Run works until ctx ends. It makes one check a minute while etcd is idle and has room.
func (k *SpaceKeeper) Run(ctx context.Context, term *Term) {
	k.term, k.store = term, term.session.store
	var checked int64
	for next := time.Now(); ctx.Err() == nil; sleep(ctx, time.Second) {
		if term.session.Revision() <= checked && time.Now().Before(next) {
			continue
		}
		err := k.check(ctx)
		if ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded) {
			continue
		}
		k.Warn(cmp.Or(err, k.denied))
		if err != nil {
			continue
		}
		if !k.Compact && !k.compactor.Space().Estimated {
			return // Nobody needs the count.
		}
		// A check is also due with no new write: history still ages, and writes may be held back.
		checked, next = k.compactor.Own().Revision, time.Now().Add(time.Minute)
		if space := k.compactor.Space(); space.Tight() {
			next = time.Now()
		}
	}
}

func (k *SpaceKeeper) check(ctx context.Context) error {
	if err := k.observe(ctx); err != nil {
		return fmt.Errorf("cannot see how full etcd is: %w", err)
	}
	// Rights seldom change, so a refused compaction is not asked for again soon.
	compaction, due := k.compactor.Decide()
	if !due {
		k.denied = nil
	} else if k.Compact && time.Since(k.deniedAt) > time.Minute {
		began := time.Now()
		err := k.compact(ctx, compaction)
		// A client's counts go with its session, which may have come and gone meanwhile.
		k.recountDue = k.recountDue || time.Since(began) > registry.ClientIdle
		if err == nil {
			// Count again before the record stops saying Compacting. Otherwise clients would go by
			// a count from before the compaction, and be refused although there is room.
			err = k.observe(ctx)
		}
		return errors.Join(err, k.save(ctx))
	}
	return k.save(ctx)
}

func (k *SpaceKeeper) observe(ctx context.Context) error {
	readCtx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	space, err := k.store.Space(readCtx, k.Quota)
	if err != nil {
		return cmp.Or(readCtx.Err(), err)
	}
	if k.compactor == nil {
		if err := k.begin(ctx, space); err != nil {
			return err
		}
	}
	// This comes before the revision is read, so that the recount sees every removal that asked for it.
	k.recountDue = k.removed.Swap(false) || k.recountDue
	reading := quota.Reading{Space: space.Space}
	reading.Writes, reading.Revision, err = k.readLanes(ctx)
	if err != nil {
		return err
	}
	if space.wanted.Revision > k.wanted {
		reading.Wanted, _ = decode[int64](wantedKey, space.wanted) // A corrupt one wants nothing.
		k.wanted = space.wanted.Revision
	}
	reading.At = time.Now()
	k.compactor.Observe(reading)

	afterRemoval := k.recountDue && (space.Estimated || space.Tight()) && reading.At.After(k.nextRecount)
	if afterRemoval || k.compactor.ShouldRecount() {
		live, err := k.store.sizeOf(ctx, "", reading.Revision, math.MaxInt64)
		if err != nil {
			return err
		}
		k.compactor.Recounted(live)
		k.recountDue = false
		if afterRemoval {
			k.nextRecount = time.Now().Add(20 * time.Since(reading.At))
		}
	}
	return k.noticeCompactions(ctx)
}

// begin takes over from the last leader. Clients may have added or removed tasks since that
// one left, which only a recount shows. It is skipped while etcd holds too little for that to matter.
func (k *SpaceKeeper) begin(ctx context.Context, space Space) error {
	k.record, k.stored, k.wanted = space.Record, space.Record, space.wanted.Revision
	k.record.Compacting = false
	_, revision, err := k.readLanes(ctx)
	own := k.record.Own
	if own.Revision > revision {
		own = quota.Own{} // The keys were copied from another etcd.
	}
	live := own.Live
	if err == nil && (own.Revision == 0 || space.Estimated || space.InUse > space.Quota/16) {
		live, err = k.store.sizeOf(ctx, "", revision, math.MaxInt64)
	}
	if err != nil {
		return err
	}
	own.Live = max(own.Live, live)
	k.compactor = quota.NewCompactor(time.Now(), own)
	if live < own.Live {
		k.compactor.Observe(quota.Reading{At: time.Now(), Revision: revision, Space: space.Space})
		k.compactor.Recounted(live)
	}
	return nil
}

// readLanes returns what all sessions have written since the last call, and up to which revision.
func (k *SpaceKeeper) readLanes(ctx context.Context) (sum quota.Writes, revision int64, _ error) {
	lanes, revision, err := k.store.conn.Written(ctx)
	if err != nil {
		return sum, 0, err
	}
	for key, now := range lanes {
		sum.Added += max(now.Added-k.lanes[key].Added, 0)
		sum.Replaced += max(now.Replaced-k.lanes[key].Replaced, 0)
	}
	k.lanes = lanes
	return sum, revision, nil
}

// noticeCompactions finds how far etcd or another application has compacted.
func (k *SpaceKeeper) noticeCompactions(ctx context.Context) error {
	revisions := k.compactor.Revisions()
	// The oldest is tried first, as it is nearly always still there.
	gone := 0
	for i, kept := 0, len(revisions); gone < kept; i = (gone + kept) / 2 {
		switch compacted, err := k.store.conn.IsCompacted(ctx, revisions[i]); {
		case err != nil:
			return err
		case compacted:
			gone = i + 1
		default:
			kept = i
		}
	}
	if gone == 0 {
		return nil
	}
	return k.freed(ctx, revisions[gone-1])
}

func (k *SpaceKeeper) freed(ctx context.Context, revision int64) error {
	space, err := k.store.awaitSpace(ctx, k.Quota)
	if err == nil {
		k.compactor.Freed(time.Now(), revision, space.InUse)
	}
	return err
}

func (k *SpaceKeeper) compact(ctx context.Context, c quota.Compaction) error {
	// Otherwise admission would count the history as free twice: once in the record, and again as it is freed.
	k.record.Compacting = true
	_ = k.save(ctx) // A compaction needs no write, and may be what lets the next one through.
	k.record.Compacting = false
	before := k.compactor.Space()
	var err error
	for _, revision := range k.compactor.Steps(c.Revision) {
		err = k.store.conn.Compact(ctx, revision)
		if err != nil && !errors.Is(err, rpctypes.ErrCompacted) {
			break
		}
	}
	switch {
	case errors.Is(err, rpctypes.ErrPermissionDenied):
		k.deniedAt, k.denied = time.Now(), fmt.Errorf("etcd needs compacting, and this user may not; turn on its auto-compaction: %w", err)
		return nil
	case errors.Is(err, rpctypes.ErrCompacted):
		return k.freed(ctx, c.Revision) // Somebody else got that far.
	case err != nil:
		return fmt.Errorf("cannot compact etcd: %w", err)
	}
	k.denied, k.deniedAt = nil, time.Time{}
	k.record.Compactions++
	if c.Early() {
		k.record.Early++
	}
	k.record.Last, k.record.LastAt = c, k.Now()
	err = k.freed(ctx, c.Revision)
	k.Compacted(c, before, k.compactor.Space())
	return err
}

// save stores the record if it has changed by enough.
func (k *SpaceKeeper) save(ctx context.Context) error {
	r, was := &k.record, k.stored
	r.Own, r.Quota = k.compactor.Own(), k.Quota
	moved := max(r.Live-was.Live, was.Live-r.Live) + max(r.History-was.History, was.History-r.History)
	r.Stuck = !k.Compact || !k.deniedAt.IsZero()
	same := r.Quota == was.Quota && r.Compacting == was.Compacting && r.Compactions == was.Compactions
	if same && moved < k.compactor.Space().Step() && (r.Stuck == was.Stuck || was.Revision == 0) {
		return nil
	}
	// Not through a lane, where it could wait behind the writes that it is to make room for.
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if err := k.term.term.PutOnce(ctx, spaceKey, encode(r)); err != nil {
		k.stored.Compactions = -1 // It may have landed, so the next one must be made.
		return cmp.Or(ctx.Err(), fmt.Errorf("cannot store how full etcd is: %w", err))
	}
	k.stored = *r
	return nil
}
