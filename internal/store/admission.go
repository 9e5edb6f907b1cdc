package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/rota/rota/internal/quota"
)

// ErrFull means that etcd has no room for more work.
var ErrFull = errors.New("etcd is too full")

// maxWaitForRoom is how long work waits for the leader to make room, or for earlier writes to show in etcd's size.
const maxWaitForRoom = 20 * time.Second

// admission is the state with which a store applies a quota.Admission.
type admission struct {
	mu     sync.Mutex
	policy quota.Admission
	// reserved is the sum of the reserves that have landed.
	reserved int64
	// space is that of the last decision.
	space quota.Space

	// reading is held to read etcd, so that callers share a reading and its allowance. It guards what follows.
	reading chan struct{}
	last    usageReading
	// othersReserved is the reserve in etcd less what reserved then was. It is used until recount.
	othersReserved int64
	recount        time.Time
	// sized is when the store last read the whole namespace to learn its size.
	sized time.Time
}

// usageReading is one reading of etcd, made for work of the given bytes.
type usageReading struct {
	usage             quota.Usage
	start             quota.ReadingStart
	began             time.Time
	configured, bytes int64
	// counted means that the usage's reserve was counted, and is not just the most that it could be.
	counted bool
}

// Admit returns ErrFull unless there is room for the work. The caller calls landed once
// the work has been stored, or never will be.
func (s *Store) Admit(ctx context.Context, w Work) (landed func(), _ error) {
	a := &s.admission
	if !a.spend(w) {
		if err := s.awaitRoom(ctx, w); err != nil {
			return nil, err
		}
	}
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.policy.Landed(time.Now(), w.kind(), w.total())
		a.reserved += w.Reserve
	}, nil
}

func (a *admission) spend(w Work) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.policy.Spend(time.Now(), w.kind(), w.total())
}

func (a *admission) lastSpace() quota.Space {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.space
}

func (s *Store) awaitRoom(ctx context.Context, w Work) error {
	var asked time.Time
	for began := time.Now(); ; {
		judged := w
		verdict, usage, err := s.decide(ctx, &judged)
		if err != nil || verdict == quota.Admitted {
			return err
		}
		full := fullError(judged, verdict, usage)
		if verdict == quota.Refused || w.Optional || time.Since(began) > maxWaitForRoom {
			return full
		}
		if verdict == quota.AfterCompaction && !usage.Compacting && time.Since(asked) > time.Second {
			asked = time.Now()
			if _, err := s.Apply(ctx, edit(put(wantedKey, w.total()))); err != nil {
				return err
			}
		}
		if !sleep(ctx, 100*time.Millisecond) {
			return fmt.Errorf("%w: %w", full, ctx.Err())
		}
	}
}

func fullError(w Work, verdict quota.Verdict, usage quota.Usage) error {
	if verdict == quota.AfterCompaction {
		return fmt.Errorf("%w until it has been compacted: %s of its %s are in use", ErrFull, quota.Text(usage.InUse), quota.Text(usage.Quota))
	}
	err := fmt.Errorf("%w: this needs %s; of etcd's %s, %s are in use or reserved for accepted work, and the limit is %s",
		ErrFull, quota.Text(w.total()), quota.Text(usage.Quota), quota.Text(usage.Committed()), quota.Text(usage.Limit(w.Level)))
	if usage.Fragmented() {
		return fmt.Errorf("%w until etcd is defragmented", err)
	}
	return err
}

// lockReading takes admission.reading, unless ctx ends first.
func (s *Store) lockReading(ctx context.Context) (unlock func(), _ error) {
	select {
	case s.admission.reading <- struct{}{}:
		return func() { <-s.admission.reading }, nil
	case <-ctx.Done():
		return nil, s.conn.DescribeTimeout(ctx.Err())
	}
}

// decide sets the work's level to the one that it was judged by.
func (s *Store) decide(ctx context.Context, w *Work) (quota.Verdict, quota.Usage, error) {
	a, bytes, arrived := &s.admission, w.total(), time.Now()
	unlock, err := s.lockReading(ctx)
	if err != nil {
		return quota.Refused, quota.Usage{}, err
	}
	defer unlock()
	if a.spend(*w) {
		return quota.Admitted, quota.Usage{}, nil
	}
	// A reading serves all who were waiting when it began, unless it skipped the count that this work needs.
	if last := &a.last; !last.began.After(arrived) || last.configured != w.Quota || !last.counted && last.bytes < bytes {
		a.mu.Lock()
		began := time.Now()
		start := a.policy.StartReading(began)
		a.mu.Unlock()
		usage, counted, err := s.readUsage(ctx, w.Quota, bytes)
		if err != nil {
			return quota.Refused, usage, err
		}
		a.last = usageReading{usage, start, began, w.Quota, bytes, counted}
	}
	usage := a.last.usage
	switch {
	case !usage.Takes(cmp.Or(w.Largest, min(bytes, quota.LargestWrite))):
		return quota.Refused, usage, fmt.Errorf("%w until it is defragmented: its file takes %s of %s", ErrFull, quota.Text(usage.Size), quota.Text(usage.Quota))
	case w.Replaces:
		usage = usage.ForRewrite()
	case w.Accepted:
		usage = usage.WithoutHistory()
	case w.Level == quota.Tasks && usage.Committed()+bytes > usage.Limit(w.Level) && usage.IsSmall(bytes):
		held, err := s.sizeOfQueue(ctx, w.Queue, usage.Space)
		if err != nil {
			return quota.Refused, usage, err
		}
		if usage.IsSmall(held + bytes) {
			w.Level = quota.Small
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.space = usage.Space
	return a.policy.Decide(time.Now(), a.last.start, usage, w.Level, bytes), usage, nil
}

// sizeOfQueue returns the space of a queue's tasks with their reserve, or 0 if no queue is named.
// It reads only a short queue, and gives the whole quota for a longer one.
func (s *Store) sizeOfQueue(ctx context.Context, queue string, space quota.Space) (int64, error) {
	const short = 1000
	if queue == "" {
		return 0, nil
	}
	n, err := s.conn.Count(ctx, jobDir(tasksDir, queue))
	reserve := int64(n) * quota.TaskReserve
	if err != nil || n > short || !space.IsSmall(reserve) {
		return space.Quota, err
	}
	size, err := s.sizeOf(ctx, jobDir(tasksDir, queue), 0, space.Quota/64)
	return size + reserve, err
}

// readUsage needs admission.reading.
func (s *Store) readUsage(ctx context.Context, configured, bytes int64) (_ quota.Usage, counted bool, _ error) {
	space, err := s.awaitSpace(ctx, configured)
	if err == nil && space.Estimated && !space.HasLeader {
		err = s.estimateWithoutLeader(ctx, &space)
	}
	if err != nil {
		return quota.Usage{}, false, err
	}
	recurring, err := s.conn.Count(ctx, recurringDir)
	if err != nil {
		return quota.Usage{}, false, err
	}
	// To count the tasks, etcd walks all their keys. That is not needed while there would
	// be room even if all that is in use were tasks of the least size.
	tasks := space.InUse / s.meter.stored(tasksDir, len(`{"state":"pending","at":"2006-01-02T15:04:05Z"}`))
	most := space.Usage(tasks*quota.TaskReserve + int64(recurring)*quota.RecurringReserve)
	if most.Committed()+bytes+space.Step() <= most.Limit(quota.Tasks) {
		return most, false, nil
	}
	reserved, err := s.countReserved(ctx)
	return space.Usage(reserved), true, err
}

// countReserved spends at most a tenth of the time on long counts. In between, it adds this
// process's tasks to the last count.
func (s *Store) countReserved(ctx context.Context) (int64, error) {
	a := &s.admission
	a.mu.Lock()
	began, own := time.Now(), a.reserved
	a.mu.Unlock()
	if began.Before(a.recount) {
		return a.othersReserved + own, nil
	}
	reserved, err := s.reserved(ctx)
	// A short count is always made, so that an emptied queue shows at once.
	const long = 100_000 * quota.TaskReserve
	if err == nil && reserved > long {
		a.othersReserved, a.recount = reserved-own, began.Add(10*time.Since(began))
	}
	return reserved, err
}

// estimateWithoutLeader reads the whole namespace now and then, as nobody else counts it.
func (s *Store) estimateWithoutLeader(ctx context.Context, space *Space) error {
	due := time.Since(s.admission.sized) > time.Minute
	s.meter.withOwn(func(own *quota.OwnSize) { due = due || own.Drifted(space.Quota) })
	if !due {
		return nil
	}
	live, err := s.sizeOf(ctx, "", 0, math.MaxInt64)
	if err == nil {
		s.admission.sized = time.Now()
		space.InUse = s.meter.estimate(max(live, space.Record.Live)+space.Record.History, space.Revision, space.Quota).InUse
	}
	return err
}

// partEvery paces the parts of a batch, as etcd's size shows a write only after 100 ms.
const partEvery = 25 * time.Millisecond

// StoreAdmitted is StoreTasks for work that Store.Admit has let in. Processes that submit at the
// same moment are each given the same room. So it stores a large batch in parts, and stops with
// ErrFull if that room has gone.
func (c *ClientSession) StoreAdmitted(ctx context.Context, w Work, writes []TaskWrite) (revisions []int64, _ error) {
	parts := c.store.admission.lastSpace().Parts(w.total())
	if parts == 1 {
		return c.StoreTasks(ctx, writes)
	}
	var next time.Time
	for part := range slices.Chunk(writes, len(writes)/parts+1) {
		if len(revisions) > 0 {
			sleep(ctx, time.Until(next))
			if err := c.store.checkRoom(ctx, w); err != nil {
				return nil, fmt.Errorf("only some of the tasks were stored: %w", err)
			}
		}
		next = time.Now().Add(partEvery)
		stored, err := c.StoreTasks(ctx, part)
		if err != nil {
			return nil, err
		}
		revisions = append(revisions, stored...)
	}
	return revisions, nil
}

func (s *Store) checkRoom(ctx context.Context, w Work) error {
	unlock, err := s.lockReading(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	usage, _, err := s.readUsage(ctx, w.Quota, 0)
	if err == nil && usage.Overrun() {
		return fmt.Errorf("%w: other writers have taken the room meanwhile", ErrFull)
	}
	return err
}
