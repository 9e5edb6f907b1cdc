package admin

import (
	"context"
	"errors"
	"time"

	"github.com/rota/rota/internal/connection"
	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/leader"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
)

// editJob replaces a job's record. Every write of a shard compares that record's revision, so
// the change binds all nodes from the moment it is stored.
func (w Writer) editJob(ctx context.Context, name, action, detail string,
	edit func(ctx context.Context, j jobstate.Record, now time.Time) (jobstate.Record, error),
) error {
	return w.WithJob(ctx, name, func(ctx context.Context, entry store.Entry) error {
		j, err := store.DecodeJob(name, entry)
		if err != nil {
			return err
		}
		now, err := w.Clock.ForJob(ctx, name, entry)
		if err == nil {
			j, err = edit(ctx, j, now.Time)
		}
		if err != nil {
			return err
		}
		return w.applyAudited(ctx, store.PutJob(name, entry, j), action, name, detail)
	})
}

// editShards edits the whole job if shards is nil, and otherwise each shard.
func (w Writer) editShards(ctx context.Context, name, action string, shards []int,
	whole func(jobstate.Record, time.Time) jobstate.Record, each func(jobstate.Record, int, time.Time) (jobstate.Record, error),
) error {
	detail := ""
	if len(shards) > 0 {
		detail = names.Shards(names.SortedSet(shards))
	}
	return w.editJob(ctx, name, action, detail, func(_ context.Context, j jobstate.Record, now time.Time) (jobstate.Record, error) {
		if shards == nil {
			return whole(j, now), nil
		}
		spec, err := decodeSpec(j.Spec)
		if err == nil {
			_, err = names.PickShards(shards, spec.Shards)
		}
		for i := 0; i < len(shards) && err == nil; i++ {
			j, err = each(j, shards[i], now)
			err = errkind.Invalid(err)
		}
		return j, err
	})
}

// Pause pauses a job, or some of its shards.
func (w Writer) Pause(ctx context.Context, name string, shards []int) error {
	return w.editShards(ctx, name, "pause", shards, jobstate.Record.Pause, jobstate.Record.PauseShard)
}

// Resume ends a pause, and unparks the listed shards or a broadcast. Those are separate writes,
// so after a failure the caller must call again.
func (w Writer) Resume(ctx context.Context, name string, shards []int, catchUp bool) error {
	action := "resume"
	if catchUp {
		action = "resume and catch up"
	}
	err := w.editShards(ctx, name, action, shards,
		func(j jobstate.Record, now time.Time) jobstate.Record { return j.Resume(now, catchUp) },
		func(j jobstate.Record, shard int, now time.Time) (jobstate.Record, error) {
			return j.ResumeShard(shard, now, catchUp), nil
		})
	for i := 0; i < len(shards) && err == nil; i++ {
		err = w.command(ctx, name, shards[i], scheduler.Command{Kind: scheduler.Unpark})
	}
	if err != nil {
		return err
	}
	return w.WithJob(ctx, name, func(ctx context.Context, entry store.Entry) error {
		// Only a broadcast has these records of crashes. Touching the job makes the nodes read them again.
		if starts, err := w.Store.BroadcastStarts(ctx, name); err != nil || len(starts) == 0 {
			return err
		}
		return connection.CheckApplied(w.Store.Apply(ctx, store.TouchJob(name, entry).And(store.ClearBroadcastStarts(name))))
	})
}

// DeleteJob marks a job as being deleted, and then removes it. If this process stops in between, the leader removes it.
func (w Writer) DeleteJob(ctx context.Context, name string) error {
	var created int64
	waiting := false
	err := w.WithJob(ctx, name, func(ctx context.Context, entry store.Entry) error {
		if created != 0 && created != entry.Created {
			return nil // It was removed, and a node has declared it again.
		}
		created = entry.Created
		j, err := store.DecodeJob(name, entry)
		if err != nil {
			j = jobstate.Record{Timeline: jobstate.Timeline{Generation: 1}}
		}
		if !j.Deleting {
			j.Deleting = true
			if err := w.applyAudited(ctx, store.PutJob(name, entry, j), "delete", name, ""); err != nil {
				return err
			}
			return connection.ErrConflict
		}
		edit, ready, err := w.planRemoval(ctx, name, entry)
		switch {
		case err != nil:
			return err
		case ready:
			waiting = false
			return connection.CheckApplied(w.Store.Apply(ctx, edit))
		}
		waiting = true
		time.Sleep(10 * time.Millisecond)
		return connection.ErrConflict
	})
	switch {
	case created != 0 && errors.Is(err, errkind.ErrNotFound):
		return nil
	case waiting && errors.Is(err, context.DeadlineExceeded):
		// The deadline ended a read, but etcd was not the cause.
		return connection.Wrap(errkind.Busyf("job %q: it is marked for deletion, and will be removed when its runs have ended: %w", name, context.DeadlineExceeded))
	}
	return err
}

// planRemoval does the leader's part of a deletion, because there may be no leader.
func (w Writer) planRemoval(ctx context.Context, name string, entry store.Entry) (_ store.Edit, ready bool, _ error) {
	nodes, err := w.Store.Nodes(ctx)
	if err != nil {
		return store.Edit{}, false, err
	}
	return leader.Remove(ctx, w.Store, name, entry, func(node string) bool { _, alive := nodes[node]; return alive })
}
