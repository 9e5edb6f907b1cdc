package store

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/internal/names"
)

// The bounds on a job's idempotency keys.
const (
	TriggerKeyAge   = 7 * 24 * time.Hour
	TriggerKeysKept = 10_000
)

// TriggerKey is what an idempotency key remembers of its trigger. It outlasts the request.
type TriggerKey struct {
	// Arguments is a digest of what the caller asked for.
	Arguments string `json:"arguments"`
	// Request is the request's ID, and At its ScheduledAt.
	Request int64     `json:"request"`
	At      time.Time `json:"at"`
	Runs    int       `json:"runs"`
	// All means that it was for every shard that the job then had.
	All bool `json:"all,omitempty"`

	// Revision is 0 for a key that is not stored.
	Revision int64 `json:"-"`
}

// Expired reports whether the key may be used for a new trigger.
func (k TriggerKey) Expired(now time.Time) bool { return now.Sub(k.At) > TriggerKeyAge }

func triggerKey(job, key string) string { return jobDir(triggersDir, job) + names.Escape(key) }

// TriggerKey reads one of a job's idempotency keys.
func (s *Store) TriggerKey(ctx context.Context, job, key string) (TriggerKey, error) {
	entry, err := s.conn.Get(ctx, triggerKey(job, key))
	if err != nil || !entry.Exists() {
		return TriggerKey{}, err
	}
	stored, err := decode[TriggerKey](triggerKey(job, key), entry)
	stored.Revision = entry.Revision
	return stored, err
}

// PutTriggerKey stores a key, if it is still at the value's Revision.
func PutTriggerKey(job, key string, value TriggerKey) Edit {
	key = triggerKey(job, key)
	return edit(put(key, value)).ifAt(key, value.Revision)
}

// RemoveTriggerKeys removes the keys that have expired, and keeps at most keep of each job's, the newest.
func (t *Term) RemoveTriggerKeys(ctx context.Context, now time.Time, keep int) error {
	jobOf := func(key string) string {
		job, _, _ := strings.Cut(key[len(triggersDir):], "/")
		return job
	}
	revisions := map[string][]int64{}
	err := t.removeIf(ctx, triggersDir, func(key string, e Entry) bool {
		stored, _ := decode[TriggerKey](key, e) // A corrupt one is as old as can be.
		if stored.Expired(now) {
			return true
		}
		revisions[jobOf(key)] = append(revisions[jobOf(key)], e.Revision)
		return false
	})
	oldestKept := map[string]int64{}
	for job, all := range revisions {
		if len(all) > keep {
			slices.SortFunc(all, func(a, b int64) int { return cmp.Compare(b, a) })
			oldestKept[job] = all[keep-1]
		}
	}
	if err != nil || len(oldestKept) == 0 {
		return err
	}
	return t.removeIf(ctx, triggersDir, func(key string, e Entry) bool { return e.Revision < oldestKept[jobOf(key)] })
}
