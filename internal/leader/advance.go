package leader

import (
	"context"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/registry"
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

func (l *leader) advance(ctx context.Context) (edits []registry.Edit) {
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

func (l *leader) nextStep(ctx context.Context, name string, j *jobState) (_ registry.Edit, ready bool, _ error) {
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
func Remove(ctx context.Context, store *registry.Store, name string, entry registry.Entry,
	alive func(node string) bool,
) (_ registry.Edit, ready bool, _ error) {
	j, err := registry.DecodeJob(name, entry)
	if err != nil {
		return registry.Edit{}, false, err
	}
	// Only one generation has records, but a corrupt job may have forgotten which.
	stored, err := store.Shards(ctx, name)
	if err != nil || !failover.Vacant(recordsOf(stored), alive) {
		return registry.Edit{}, false, err
	}
	if j.Followed {
		err = abandonFollowUps(ctx, store, name)
	}
	return registry.RemoveJob(name, entry), err == nil, err
}

func recordsOf(stored []registry.StoredShard) []failover.Record {
	records := make([]failover.Record, len(stored))
	for i := range stored {
		records[i] = stored[i].Record
	}
	return records
}
