package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/internal/quota"
)

// ErrFull means that etcd has no room for more work.
var ErrFull = errors.New("etcd is too full")

// patienceForRoom is how long work waits for the leader to make room, or for earlier writes to show.
const patienceForRoom = 20 * time.Second

// Work is what asks for room.
type Work struct {
	// Bytes is the space that it takes, and Reserve what is kept free for its tasks to grow.
	Bytes, Reserve int64
	// Largest is the largest of its writes, if it has many.
	Largest int64
	// Level is how full etcd may be with it. Work of the level quota.Tasks counts as
	// quota.Small if it is small, together with all that its Queue holds.
	Level quota.Level
	Queue string
	// Quota is the configured one, or 0.
	Quota int64
	// Accepted means that it is the growth of work that is running. That is never small, and
	// history does not keep it out: the node's throttle sees to that.
	Accepted bool
	// Replaces means that it takes its space only until etcd is compacted.
	Replaces bool
	// Optional work is refused rather than kept waiting.
	Optional bool
}

// Admission applies a quota.Admission to one process. It is safe for concurrent use.
type Admission struct {
	mu     sync.Mutex
	policy quota.Admission
	// reserved is the sum of the reserves that have landed.
	reserved int64
	// space is that of the last decision.
	space quota.Space

	// looking is held for a look, so that callers share its allowance. It guards what follows.
	looking chan struct{}
	last    usageReading
	// counted is the reserve in etcd less what reserved then was. It stands until recount.
	counted int64
	recount time.Time
	// own is the last known size of the namespace, for an etcd that does not tell its own.
	own ownSize
}

// usageReading is one look at etcd, made for work of so many bytes.
type usageReading struct {
	usage             quota.Usage
	look              quota.Look
	began             time.Time
	configured, bytes int64
	// counted means that the usage's reserve was counted, and is not just the most that it could be.
	counted bool
}

// ownSize is the size of the namespace when a process had stored so many bytes in total.
type ownSize struct {
	bytes, total int64
	// revision is that of the leader's record, and weighed is set if it had no leader.
	revision int64
	weighed  time.Time
}

// Admit returns ErrFull unless there is room for the work. The caller calls landed once
// the work has been stored, or never will be.
func (a *Admission) Admit(ctx context.Context, s *Store, w Work) (landed func(), _ error) {
	bytes := w.Bytes + w.Reserve
	a.mu.Lock()
	if a.looking == nil {
		a.looking = make(chan struct{}, 1)
	}
	spent := a.policy.Spend(time.Now(), bytes)
	a.mu.Unlock()
	if !spent {
		if err := a.awaitRoom(ctx, s, w, bytes); err != nil {
			return nil, err
		}
	}
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.policy.Landed(time.Now(), bytes)
		a.reserved += w.Reserve
	}, nil
}

func (a *Admission) awaitRoom(ctx context.Context, s *Store, w Work, bytes int64) error {
	var asked time.Time
	for began := time.Now(); ; {
		judged := w
		verdict, usage, err := a.decide(ctx, s, &judged, bytes)
		if err != nil || verdict == quota.Admitted {
			return err
		}
		full := fmt.Errorf("%w: this needs %s; of etcd's %s, %s are in use or reserved for accepted work, and the limit is %s",
			ErrFull, quota.Text(bytes), quota.Text(usage.Quota), quota.Text(usage.Committed()), quota.Text(usage.Limit(judged.Level)))
		if usage.Scattered() {
			full = fmt.Errorf("%w until etcd is defragmented", full)
		}
		if verdict == quota.AfterCompaction {
			full = fmt.Errorf("%w until it has been compacted: %s of its %s are in use", ErrFull, quota.Text(usage.InUse), quota.Text(usage.Quota))
		}
		if verdict == quota.Refused || w.Optional || time.Since(began) > patienceForRoom {
			return full
		}
		if verdict == quota.AfterCompaction && !usage.Compacting && time.Since(asked) > time.Second {
			asked = time.Now()
			if _, err := s.txn(ctx, writing, clientv3.OpPut(s.prefix+wantedKey, string(encode(bytes)))); err != nil {
				return err
			}
		}
		if !sleep(ctx, 100*time.Millisecond) {
			return fmt.Errorf("%w: %w", full, ctx.Err())
		}
	}
}

// decide sets the level that it has judged the work by.
func (a *Admission) decide(ctx context.Context, s *Store, w *Work, bytes int64) (quota.Verdict, quota.Usage, error) {
	arrived := time.Now()
	select {
	case a.looking <- struct{}{}:
		defer func() { <-a.looking }()
	case <-ctx.Done():
		return quota.Refused, quota.Usage{}, s.explain(ctx.Err())
	}
	a.mu.Lock()
	spent, look := a.policy.Spend(time.Now(), bytes), a.policy.Look(time.Now())
	a.mu.Unlock()
	if spent {
		return quota.Admitted, quota.Usage{}, nil
	}
	// A reading serves all who were waiting when it began, unless it skipped the count that this work needs.
	if last := &a.last; !last.began.After(arrived) || last.configured != w.Quota || !last.counted && last.bytes < bytes {
		began := time.Now()
		usage, counted, err := a.read(ctx, s, w.Quota, bytes)
		if err != nil {
			return quota.Refused, usage, err
		}
		a.last = usageReading{usage, look, began, w.Quota, bytes, counted}
	}
	usage := a.last.usage
	if !usage.Takes(cmp.Or(w.Largest, min(bytes, quota.LargestWrite))) {
		return quota.Refused, usage, fmt.Errorf("%w until it is defragmented: its file takes %s of %s", ErrFull, quota.Text(usage.Size), quota.Text(usage.Quota))
	}
	if w.Replaces {
		usage = usage.ForRewrite()
	} else if w.Accepted {
		usage.InUse, usage.History = max(usage.InUse-usage.History, 0), 0
	} else if w.Level == quota.Tasks && usage.Committed()+bytes > usage.Limit(w.Level) && usage.IsSmall(bytes) {
		var held int64
		var err error
		if w.Queue != "" {
			if held, err = s.weighQueue(ctx, w.Queue, usage.Space); err != nil {
				return quota.Refused, usage, err
			}
		}
		if usage.IsSmall(held + bytes) {
			w.Level = quota.Small
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.space = usage.Space
	return a.policy.Decide(time.Now(), a.last.look, usage, w.Level, bytes), usage, nil
}

// weighQueue returns the space of a queue's tasks, with their reserve. It only reads a short queue.
func (s *Store) weighQueue(ctx context.Context, queue string, space quota.Space) (int64, error) {
	const short = 1000
	n, err := s.count(ctx, jobDir(tasksDir, queue))
	reserve := int64(n) * quota.TaskReserve
	if err != nil || n > short || !space.IsSmall(reserve) {
		return space.Quota, err
	}
	weight, err := s.weigh(ctx, jobDir(tasksDir, queue), 0, space.Quota/64)
	return weight + reserve, err
}

func (a *Admission) read(ctx context.Context, s *Store, configured, bytes int64) (_ quota.Usage, counted bool, _ error) {
	space, err := s.awaitSpace(ctx, configured)
	if err == nil && space.Estimated {
		space.InUse, err = a.estimate(ctx, s, space)
	}
	if err != nil {
		return quota.Usage{}, false, err
	}
	recurring, err := s.count(ctx, recurringDir)
	if err != nil {
		return quota.Usage{}, false, err
	}
	// Counting walks every task's key. It is spared while there would be room even if all
	// that is in use were tasks of the least size.
	tasks := space.InUse / s.Stored(tasksDir, len(`{"state":"pending","at":"2006-01-02T15:04:05Z"}`))
	most := space.Usage(tasks*quota.TaskReserve + int64(recurring)*quota.RecurringReserve)
	if most.Committed()+bytes+space.Step() <= most.Limit(quota.Tasks) {
		return most, false, nil
	}
	reserved, err := a.countReserved(ctx, s)
	return space.Usage(reserved), true, err
}

// countReserved spends at most a tenth of the time on a long count, and adds its own tasks in between.
func (a *Admission) countReserved(ctx context.Context, s *Store) (int64, error) {
	a.mu.Lock()
	began, own := time.Now(), a.reserved
	a.mu.Unlock()
	if began.Before(a.recount) {
		return a.counted + own, nil
	}
	reserved, err := s.reserved(ctx)
	// A short count is always made, so that an emptied queue shows at once.
	const long = 100_000 * quota.TaskReserve
	if err == nil && reserved > long {
		a.counted, a.recount = reserved-own, began.Add(10*time.Since(began))
	}
	return reserved, err
}

// estimate adds this process's work to the leader's last account. With no leader to keep
// that, it weighs the namespace itself now and then.
func (a *Admission) estimate(ctx context.Context, s *Store, space Space) (int64, error) {
	a.mu.Lock()
	own, total := a.own, a.policy.Total()
	a.mu.Unlock()
	switch {
	case !space.Led && (time.Since(own.weighed) > time.Minute || total-own.total > max(space.Quota/32, own.bytes/2)):
		live, err := s.weigh(ctx, "", 0, math.MaxInt64)
		if err != nil {
			return 0, err
		}
		own = ownSize{max(live, space.Record.Live) + space.Record.History, total, space.stored.Revision, time.Now()}
	case space.stored.Revision != own.revision:
		own = ownSize{bytes: space.Record.Live + space.Record.History, total: total, revision: space.stored.Revision}
	}
	a.own = own
	return quota.Estimate(own.bytes+total-own.total, space.Quota).InUse, nil
}
