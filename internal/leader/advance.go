package leader

import (
	"context"
	"time"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
)

// reviewEvery is how often a resize is inspected for no other reason. No node watches the
// records, so nothing tells of a shard that has come to hold it up, or no longer does.
const reviewEvery = time.Second

// watch has the next round inspect a job, if it is being resized or deleted.
// Both wait for owners to go, so a release or a death is the time to look.
func (l *leader) watch(name string) {
	if j := l.jobs[name]; j != nil && !j.view.corrupt && (j.view.Resizing || j.view.Deleting) {
		l.inspect[name] = struct{}{}
	}
}

func (l *leader) advance(ctx context.Context) (edits []store.Edit) {
	for name := range l.inspect {
		j := l.jobs[name]
		if j == nil || !j.view.Resizing && !j.view.Deleting {
			continue
		}
		edit, ready, err := l.nextStep(ctx, name, j)
		if ctx.Err() == nil {
			l.Warnings.Set(jobTopic(name), err)
		}
		if ready {
			edits = append(edits, edit)
		}
	}
	clear(l.inspect)
	return edits
}

func (l *leader) nextStep(ctx context.Context, name string, j *jobState) (_ store.Edit, ready bool, _ error) {
	if j.view.Deleting {
		return Remove(ctx, l.Store, name, j.entry, l.members.alive)
	}
	if len(l.reviewing) == 0 {
		l.review = time.After(reviewEvery)
	}
	l.reviewing[name] = struct{}{}
	return l.resize(ctx, name, j.entry)
}

// Remove returns the edit that ends a job's deletion, if its shards are ready for that.
// alive must be no older than the entry; see failover.Vacant.
func Remove(ctx context.Context, s *store.Store, name string, entry store.Entry,
	alive func(node string) bool,
) (_ store.Edit, ready bool, _ error) {
	j, err := store.DecodeJob(name, entry)
	if err != nil {
		return store.Edit{}, false, err
	}
	// Only one generation has records, but a corrupt job may have forgotten which.
	stored, err := s.Shards(ctx, name)
	if err != nil || !scheduler.Vacant(recordsOf(stored), alive) {
		return store.Edit{}, false, err
	}
	if j.Followed {
		err = abandonFollowUps(ctx, s, name)
	}
	return store.RemoveJob(name, entry), err == nil, err
}

func recordsOf(stored []store.StoredShard) []scheduler.Record {
	records := make([]scheduler.Record, len(stored))
	for i := range stored {
		records[i] = stored[i].Record
	}
	return records
}
