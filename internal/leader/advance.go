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
	// The requests are read first. One that was served and cleared after the records
	// were read would hide that its shard has had an owner since.
	requests, err := store.Requests(ctx, name)
	if err != nil {
		return registry.Edit{}, false, err
	}
	// Only one generation has records, but a corrupt job may have forgotten which.
	stored, err := store.Shards(ctx, name)
	if err != nil {
		return registry.Edit{}, false, err
	}
	for _, shard := range stored {
		if shard.Err != nil && !j.Deleting {
			return registry.Edit{}, false, shard.Err
		}
	}
	switch {
	case !failover.Vacant(recordsOf(stored), alive):
		return registry.Edit{}, false, nil
	case j.Deleting:
		if j.Followed {
			err = abandonFollowUps(ctx, store, name)
		}
		return registry.RemoveJob(name, entry), err == nil, err
	}
	state, err := store.State(ctx, name)
	if err != nil {
		return registry.Edit{}, false, err
	}
	return resize(name, entry, j, requests, stored, state.End(), now)
}

func layoutOf(entry registry.Entry, generation int64) (failover.Layout, error) {
	var stored struct {
		Spec failover.Layout `json:"spec"`
	}
	err := json.Unmarshal(entry.Value, &stored)
	stored.Spec.Generation = generation
	return stored.Spec, err
}

func resize(name string, entry registry.Entry, j failover.Job, requests failover.Requests,
	stored []registry.StoredShard, followed, now time.Time,
) (_ registry.Edit, ready bool, _ error) {
	was, err := layoutOf(entry, j.Generation)
	if err != nil {
		return registry.Edit{}, false, err
	}
	for _, shard := range registry.ByIndex(stored, was.Shards) {
		if requests.Await(j.Generation, shard.Index, was.Shards, &shard.Record) {
			return registry.Edit{}, false, nil
		}
	}
	next, ready := j.FollowedUpTo(followed).Resize(recordsOf(stored), was.Shards, now)
	edit := registry.PutJob(name, entry, next)
	if next.Generation != j.Generation {
		edit = edit.And(registry.KeepLayout(name, registry.FormerLayout{
			Layout: was, Since: j.Since, Until: next.Since, Noted: now,
		}))
	}
	return edit, ready, nil
}

func recordsOf(stored []registry.StoredShard) []failover.Record {
	records := make([]failover.Record, len(stored))
	for i := range stored {
		records[i] = stored[i].Record
	}
	return records
}
