package leader

import (
	"context"
	"slices"
	"time"

	"github.com/rota/rota/internal/leader/reconcile"
	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/window"
)

const maxCleanUpDelay = 30 * time.Second

// backoff is a timer for polling. Its delay doubles from first to maxCleanUpDelay.
type backoff struct {
	first, delay time.Duration
	// due is nil while there is nothing to poll for.
	due <-chan time.Time
}

// restart goes back to the first delay. It never puts off a poll that already has that delay.
func (b *backoff) restart() {
	if b.due == nil || b.delay > b.first {
		b.delay, b.due = b.first, time.After(b.first)
	}
}

// polled sets the timer again if there is more to wait for.
func (b *backoff) polled(again bool) {
	b.delay, b.due = min(2*b.delay, maxCleanUpDelay), nil
	if again {
		b.due = time.After(b.delay)
	}
}

// cleanUp removes served requests, superseded open windows, and the packed records that
// nodes have left behind. No run waits for any of that, so it polls less and less often.
func (l *leader) cleanUp(ctx context.Context, cluster feed) {
	defer cluster.Close()
	pending, resized := requests{}, map[string]*reconcile.Job{}
	pollRequests, pollWindows := backoff{first: 500 * time.Millisecond}, backoff{first: 200 * time.Millisecond}
	var pollPacked <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-cluster.Ready():
			update := cluster.Take()
			if len(update.Nodes) > 0 && pollPacked == nil {
				pollPacked = time.After(maxCleanUpDelay)
			}
			if len(update.Requests) > 0 {
				pending.observe(update)
				pollRequests.restart()
			}
			for name, entry := range update.Jobs {
				delete(resized, name)
				if j := l.decoded.get(name, entry); j != nil && j.Spec.Supersede && j.Generation > 1 {
					resized[name] = j
					pollWindows.restart()
				}
			}
		case <-pollPacked:
			pollPacked, _ = nil, l.term.RemoveUnusedPacks(ctx)
		case <-pollRequests.due:
			l.cleanRequests(ctx, pending)
			pollRequests.polled(len(pending) > 0)
		case <-pollWindows.due:
			for name, j := range resized {
				if l.supersedeOldWindows(ctx, j) {
					delete(resized, name)
				}
			}
			pollWindows.polled(len(resized) > 0)
		}
	}
}

// requests holds the stored requests by job.
type requests map[string]scheduler.Requests

func (all requests) observe(u store.Update) {
	for id, entry := range u.Requests {
		left := all[id.Job].With(id.ID, store.DecodeRequest(id.ID, entry))
		setOrDelete(&all, id.Job, left, len(left) > 0)
	}
}

func (l *leader) cleanRequests(ctx context.Context, all requests) {
	var edits []reconcile.Edit
	for name, pending := range all {
		entry, err := l.Store.Job(ctx, name)
		if err != nil {
			continue
		}
		if shards, err := l.Store.Shards(ctx, name); err == nil {
			edits = append(edits, reconcile.CleanRequests(name, pending, decodeJob(name, entry), shards, l.Now())...)
		}
	}
	_, _ = l.apply(ctx, edits, map[string]error{}) // It fails only when the term ends.
}

// supersedeOldWindows closes the open windows that a job with Spec.Supersede had before a
// resize, and reports whether it found none. A shard closes its own failures, but these
// belong to no present shard. They close once all present shards have succeeded.
func (l *leader) supersedeOldWindows(ctx context.Context, j *reconcile.Job) (done bool) {
	var edits []store.Edit
	err := l.Store.Windows(ctx, j.Name, func(w store.StoredWindows) {
		if w.ID.Generation < j.Generation {
			w.Windows = window.Windows{}
			edits = append(edits, w.Edit().And(store.IfJob(j.Name, entryOf(j))))
		}
	})
	if err != nil || len(edits) == 0 {
		return err == nil
	}
	shards, err := l.Store.Shards(ctx, j.Name)
	noSuccess := func(r store.StoredShard) bool { return r.Successes == 0 && !r.Supersedes }
	if err == nil && j.Spec.Shards > 0 && !slices.ContainsFunc(scheduler.ByIndex(shards, j.Spec.Shards), noSuccess) {
		_, _ = l.term.Apply(ctx, edits) // The next poll finds what was refused.
	}
	return false
}

// sweepHistory keeps history within its age limit, and within an eighth of etcd's quota.
// A sweep reads all history, so it runs hourly, and sooner only if etcd is filling up.
func (l *leader) sweepHistory(ctx context.Context) {
	for minute := 0; ; minute++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Minute):
		}
		tryCtx, cancel := context.WithTimeout(ctx, 5*time.Second)
		space, err := l.Store.Space(tryCtx, l.Quota)
		cancel()
		if err != nil {
			space.Space = quota.Measured(0, 0, l.Quota)
		}
		if minute%60 == 4 || space.InUse > space.Quota*5/8 {
			_ = l.term.CleanUp(ctx, l.Now(), space.Quota/8) // It fails only when the term ends.
		}
	}
}
