package leader

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
)

// resize returns the next step of a job's resize, if there is one to take.
func (l *leader) resize(ctx context.Context, name string, entry store.Entry) (_ store.Edit, ready bool, _ error) {
	j, err := store.DecodeJob(name, entry)
	if err != nil {
		return store.Edit{}, false, err
	}
	was, err := layoutOf(entry, j.Generation)
	if err != nil {
		return store.Edit{}, false, err
	}
	if len(j.PausedShards(was.Shards)) > 0 {
		// That can last for weeks, so the records are left unread.
		j, changed := j.ReviewResize(false, was.Shards, l.Now())
		return store.PutJob(name, entry, j), changed, nil
	}
	// The requests are read first. One that was served and cleared after the records
	// were read would hide that its shard has had an owner since.
	requests, err := l.Store.Requests(ctx, name)
	if err != nil {
		return store.Edit{}, false, err
	}
	stored, err := l.Store.Shards(ctx, name)
	if err != nil {
		return store.Edit{}, false, err
	}
	now, held := l.Now(), false
	var corrupt error
	for i := range stored {
		if stored[i].Err != nil {
			corrupt = stored[i].Err
		}
		held = held || corrupt != nil || stored[i].HoldsResize(now)
	}
	if reviewed, changed := j.ReviewResize(held, was.Shards, now); changed || held {
		return store.PutJob(name, entry, reviewed), changed, corrupt
	}
	awaitsRequest := func(shard store.StoredShard) bool {
		return requests.Await(j.Generation, shard.Index, was.Shards, &shard.Record)
	}
	records := recordsOf(stored)
	if !scheduler.Vacant(records, l.members.alive) || slices.ContainsFunc(store.ByIndex(stored, was.Shards), awaitsRequest) {
		return store.Edit{}, false, nil
	}

	state, err := l.Store.State(ctx, name)
	if err != nil {
		return store.Edit{}, false, err
	}
	next, ready := scheduler.Resize(j.FollowedUpTo(state.End()), records, was.Shards, now)
	edit := store.PutJob(name, entry, next)
	if next.Generation == j.Generation {
		return edit, ready, nil
	}
	ready, err = l.keepHistory(ctx, name, entry, stored, store.FormerLayout{Layout: was, Since: j.Since, Until: next.Since, Noted: now})
	return edit, ready, err
}

// keepHistory comes before the write that removes a generation's records, since it may take
// many transactions. If a leader dies in between, the next one does it again. The layout has a
// write of its own, as it and the job's record may not fit one request.
func (l *leader) keepHistory(ctx context.Context, name string, entry store.Entry, stored []store.StoredShard,
	layout store.FormerLayout,
) (done bool, _ error) {
	edits, err := l.Store.SaveRecords(ctx, name, entry, stored)
	if err != nil {
		return false, err
	}
	edits = append(edits, store.KeepLayout(name, layout).And(store.IfJob(name, entry)))
	if revisions, err := l.term.Apply(ctx, edits); err != nil || slices.Contains(revisions, 0) {
		return false, err
	}
	edits, err = l.Store.TrimHistory(ctx, name)
	if err == nil {
		_, err = l.term.Apply(ctx, edits)
	}
	return err == nil, err
}

func layoutOf(entry store.Entry, generation int64) (jobstate.Layout, error) {
	var stored struct {
		Spec jobstate.Layout `json:"spec"`
	}
	err := json.Unmarshal(entry.Value, &stored)
	stored.Spec.Generation = generation
	return stored.Spec, err
}
