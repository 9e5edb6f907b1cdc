package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/rota/rota/internal/connection"
	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/leader"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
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
		err = w.Command(ctx, name, shards[i], scheduler.Command{Kind: scheduler.Unpark})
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
		// This is the leader's part of a deletion, but there may be no leader.
		nodes, err := w.Store.Nodes(ctx)
		if err != nil {
			return err
		}
		edit, ready, err := leader.Remove(ctx, w.Store, name, entry, func(node string) bool { _, alive := nodes[node]; return alive })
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

// Override puts some fields of a job.Spec, given as a JSON object, in force over the declared ones.
func (w Writer) Override(ctx context.Context, name string, fields []byte) error {
	return w.editJob(ctx, name, "override", string(fields), func(ctx context.Context, j jobstate.Record, now time.Time) (jobstate.Record, error) {
		next, err := withOverride(j, fields, now)
		if err != nil {
			return j, err
		}
		spec, err := checkSpec(next.Wanted())
		if err == nil && next.Followed {
			err = w.checkFollowers(ctx, spec)
		}
		if err == nil {
			err = errkind.Invalid(next.CheckPauses(j))
		}
		if err != nil {
			return j, err
		}
		return next, w.admitOverride(ctx, reservedFor(next)-reservedFor(j))
	})
}

func (w Writer) Restore(ctx context.Context, name string) error {
	return w.editJob(ctx, name, "restore", "", func(_ context.Context, j jobstate.Record, now time.Time) (jobstate.Record, error) {
		next := j.WithOverride(nil, now)
		return next, errkind.Invalid(next.CheckPauses(j))
	})
}

// withOverride adds fields to those that are already overridden.
func withOverride(j jobstate.Record, object []byte, now time.Time) (jobstate.Record, error) {
	if j.Spec["queue"] != nil {
		return j, errkind.Invalidf("a queue has no settings to override")
	}
	var fields jobstate.RawSpec
	if err := json.Unmarshal(object, &fields); err != nil {
		return j, errkind.Invalid(err)
	}
	merged := jobstate.RawSpec{}
	maps.Copy(merged, j.Override)
	// These two must fit each other, so a later deploy must not change just one.
	if fields["shards"] != nil || fields["shardParams"] != nil {
		wanted := j.Wanted()
		merged["shards"], merged["shardParams"] = wanted["shards"], wanted["shardParams"]
	}
	maps.Copy(merged, fields)
	return j.WithOverride(merged, now), nil
}

func decodeSpec(raw jobstate.RawSpec) (job.Spec, error) {
	spec, err := raw.Decode()
	if err != nil {
		err = fmt.Errorf("%w: its spec: %w", errkind.ErrCorrupt, err)
	}
	return spec.Spec, err
}

// checkSpec refuses a spec that a node could not register.
func checkSpec(raw jobstate.RawSpec) (job.Spec, error) {
	spec, err := decodeSpec(raw)
	if err != nil {
		return spec, err
	}
	if data, _ := json.Marshal(raw); len(data) > jobstate.MaxSpec {
		return spec, errkind.Invalidf("the spec would take %d bytes; the limit is %d", len(data), jobstate.MaxSpec)
	}
	return spec, errkind.Invalid(errors.Unwrap(spec.Validate())) // WithJob names the job.
}

// checkFollowers refuses a spec under which a follow-up that can run today never could.
func (w Writer) checkFollowers(ctx context.Context, spec job.Spec) error {
	before, err := w.LoadGraph(ctx)
	if err != nil {
		return err
	}
	after := maps.Clone(before)
	after[spec.Name] = jobstate.Spec{Spec: spec}
	check := func(name string, graph map[string]jobstate.Spec) error {
		_, err := flow.Check(name, time.Now(), func(name string) (jobstate.Spec, bool) { v, ok := graph[name]; return v, ok })
		return err
	}
	for follower := range before {
		if err := check(follower, after); err != nil && check(follower, before) == nil {
			return errkind.Invalidf("its follow-up %q could never run: %w", follower, err)
		}
	}
	return nil
}

// reservedFor returns the space that a job's settings and shards need.
func reservedFor(j jobstate.Record) (bytes int64) {
	for _, spec := range []jobstate.RawSpec{j.Wanted(), j.Override} {
		for _, value := range spec {
			bytes += int64(len(value))
		}
	}
	spec, _ := decodeSpec(j.Wanted()) // A corrupt spec has no shards.
	return bytes + int64(spec.Shards)*quota.ShardReserve
}

// admitOverride asks for room for what an override adds. A small one is always admitted, because
// an operator must be able to slow a job down however full etcd is.
func (w Writer) admitOverride(ctx context.Context, bytes int64) error {
	if bytes <= 1<<10 {
		return nil
	}
	done, err := w.Store.Admit(ctx, store.Work{Bytes: bytes, Level: quota.Tasks})
	if err == nil {
		done()
	}
	return err
}
