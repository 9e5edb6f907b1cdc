package leader

import (
	"context"
	"encoding/json"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/registry"
)

// watch has the next round inspect a job, if it is being resized or deleted.
// Both wait for owners to go, so a release or a death is the time to look.
func (l *leader) watch(name string) {
	if j := l.jobs[name]; j != nil && !j.corrupt && (j.view.Resizing || j.view.Deleting) {
		l.inspect[name] = struct{}{}
	}
}

func (l *leader) advance(ctx context.Context) (edits []registry.Edit) {
	for name := range l.inspect {
		j := l.jobs[name]
		if j == nil || !j.view.Resizing && !j.view.Deleting {
			continue
		}
		edit, ready, err := Advance(ctx, l.Store, name, j.entry, l.members.alive, l.Now())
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

// Advance returns the next step of a job's resize or deletion, if its shards are
// ready for one. alive must be no older than the entry; see failover.Vacant.
func Advance(ctx context.Context, store *registry.Store, name string, entry registry.Entry,
	alive func(node string) bool, now time.Time,
) (_ registry.Edit, ready bool, _ error) {
	j, err := registry.DecodeJob(name, entry)
	if err != nil {
		return registry.Edit{}, false, err
	}
	// Only one generation has records, but a corrupt job may have forgotten which.
	stored, err := store.AllShards(ctx, name)
	if err != nil {
		return registry.Edit{}, false, err
	}
	records := make([]failover.Record, 0, len(stored))
	for _, shard := range stored {
		if shard.Err != nil && !j.Deleting {
			return registry.Edit{}, false, shard.Err
		}
		records = append(records, shard.Record)
	}
	switch {
	case !failover.Vacant(records, alive):
		return registry.Edit{}, false, nil
	case j.Deleting:
		return registry.RemoveJob(name, entry), true, nil
	}
	var shards int
	if err := json.Unmarshal(j.Spec["shards"], &shards); err != nil {
		return registry.Edit{}, false, err
	}
	j, ready = j.Resize(records, shards, now)
	return registry.PutJob(name, entry, j), ready, nil
}
