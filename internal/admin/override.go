package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
)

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

// Restore drops a job's overrides.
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
	after[spec.Name] = flow.Vertex{Spec: spec}
	check := func(name string, graph map[string]flow.Vertex) error {
		_, err := flow.Check(name, time.Now(), func(name string) (flow.Vertex, bool) { v, ok := graph[name]; return v, ok })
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
