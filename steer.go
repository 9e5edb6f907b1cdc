package rota

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/rota/rota/internal/engine"
	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/leader"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
)

// editJob replaces a job's record by compare-and-swap. No leader is needed, so
// the change binds every node from the moment it is stored.
func (c *Client) editJob(ctx context.Context, name, action, detail string,
	edit func(ctx context.Context, j jobstate.Record, now time.Time) (jobstate.Record, error),
) error {
	return c.withJob(ctx, name, func(ctx context.Context, entry store.Entry) error {
		j, err := store.DecodeJob(name, entry)
		if err != nil {
			return err
		}
		now, err := c.clock.ForJob(ctx, name, entry)
		if err == nil {
			j, err = edit(ctx, j, now.Time)
		}
		if err != nil {
			return err
		}
		return c.act(ctx, store.PutJob(name, entry, j), action, name, detail)
	})
}

// editShards edits the whole job if shards is nil, and else each shard.
func (c *Client) editShards(ctx context.Context, name, action string, shards []int,
	whole func(jobstate.Record, time.Time) jobstate.Record, each func(jobstate.Record, int, time.Time) (jobstate.Record, error),
) error {
	detail := ""
	if len(shards) > 0 {
		detail = names.Shards(sortedSet(shards))
	}
	return c.editJob(ctx, name, action, detail, func(_ context.Context, j jobstate.Record, now time.Time) (jobstate.Record, error) {
		if shards == nil {
			return whole(j, now), nil
		}
		spec, err := convert[job.Spec](j.Spec)
		if err == nil {
			_, err = pick(shards, spec.Shards)
		}
		for i := 0; i < len(shards) && err == nil; i++ {
			j, err = each(j, shards[i], now)
		}
		return j, err
	})
}

// refuseEmpty guards a call for which no list of shards means all of them. A caller whose
// list came out empty does not want that.
func refuseEmpty(shards []int) error {
	if shards != nil && len(shards) == 0 {
		return errors.New("the list of shards is empty; list some, or give no list")
	}
	return nil
}

// Pause stops a job, or only the given shards, from starting scheduled runs and
// follow-ups. Runs in hand go on, and each shard may still start the one run that it
// had recorded. A pause survives deploys. An empty list that is not nil is refused,
// here and wherever no list means all shards.
func (c *Client) Pause(ctx context.Context, name string, shards ...int) error {
	return c.editShards(ctx, name, "pause", shards, jobstate.Record.Pause, jobstate.Record.PauseShard)
}

// Resume ends the job's pause, or the given shards' own. Fires that fell in it get no
// run; the next run's window covers them. A given shard that is parked tries its run again,
// and a parked broadcast goes on.
func (c *Client) Resume(ctx context.Context, name string, shards ...int) error {
	return c.resume(ctx, name, "resume", shards, false)
}

// ResumeAndCatchUp is Resume, but the pause's fires count as missed, and so run by
// the job's CatchUp.
func (c *Client) ResumeAndCatchUp(ctx context.Context, name string, shards ...int) error {
	return c.resume(ctx, name, "resume and catch up", shards, true)
}

func (c *Client) resume(ctx context.Context, name, action string, shards []int, catchUp bool) error {
	err := c.editShards(ctx, name, action, shards,
		func(j jobstate.Record, now time.Time) jobstate.Record { return j.Resume(now, catchUp) },
		func(j jobstate.Record, shard int, now time.Time) (jobstate.Record, error) {
			return j.ResumeShard(shard, now, catchUp), nil
		})
	for i := 0; i < len(shards) && err == nil; i++ {
		err = c.order(ctx, name, shards[i], scheduler.Command{Kind: scheduler.Unpark})
	}
	if err != nil {
		return err
	}
	return c.unparkBroadcast(ctx, name)
}

// Override holds an operator's settings for a job. A zero field is left as it is.
type Override struct {
	Schedule string `json:"schedule,omitempty"`
	TimeZone string `json:"timeZone,omitempty"`
	// Shards and ShardParams are overridden together: the one not given keeps
	// its present value, whatever the code later says. A change starts a resize, which
	// waits while any shard has a pause of its own. One that would move or remove a
	// paused shard's parameter is refused.
	Shards      int      `json:"shards,omitempty"`
	ShardParams []string `json:"shardParams,omitzero"`
	Param       *string  `json:"param,omitempty"`
}

// Override puts settings in force over those that the code declares, until
// Restore. They survive deploys. A new schedule never fires the past.
func (c *Client) Override(ctx context.Context, name string, override Override) error {
	fields, err := convert[jobstate.RawSpec](override)
	if err != nil {
		return err
	}
	detail, _ := json.Marshal(override)
	return c.editJob(ctx, name, "override", string(detail), func(ctx context.Context, j jobstate.Record, now time.Time) (jobstate.Record, error) {
		if j.Spec["queue"] != nil {
			return j, errors.New("a queue has no settings to override")
		}
		merged := jobstate.RawSpec{}
		maps.Copy(merged, j.Override)
		if override.Shards != 0 || override.ShardParams != nil {
			wanted := j.Wanted()
			merged["shards"], merged["shardParams"] = wanted["shards"], wanted["shardParams"]
		}
		maps.Copy(merged, fields)
		next := j.WithOverride(merged, now)
		if err := cmp.Or(c.check(ctx, name, next), next.CheckPauses(j)); err != nil {
			return j, err
		}
		return next, c.admitOverride(ctx, j, next)
	})
}

// check refuses an override under which the job, or a follow-up of it, could not run.
func (c *Client) check(ctx context.Context, name string, j jobstate.Record) error {
	raw := j.Wanted()
	if data, _ := json.Marshal(raw); len(data) > engine.MaxSpec {
		return fmt.Errorf("the spec would take %d bytes; the limit is %d", len(data), engine.MaxSpec)
	}
	spec, err := convert[job.Spec](raw)
	if err != nil {
		return err
	}
	if err := spec.Validate(); err != nil || !j.Followed {
		return errors.Unwrap(err) // The caller names the job.
	}
	graph, err := c.graph(ctx)
	lookup := func(name string) (v flow.Vertex, ok bool) { v, ok = graph[name]; return v, ok }
	was := graph[name]
	for follower := range graph {
		graph[name] = was
		_, before := flow.Check(follower, lookup)
		graph[name] = flow.Vertex{Spec: spec}
		if _, after := flow.Check(follower, lookup); before == nil && after != nil {
			return fmt.Errorf("its follow-up %q could never fire: %w", follower, after)
		}
	}
	return err
}

// convert changes a value's type by way of its JSON.
func convert[To, From any](from From) (to To, err error) {
	data, err := json.Marshal(from)
	if err == nil {
		err = json.Unmarshal(data, &to)
	}
	return to, err
}

// Restore drops a job's overrides, so that what the code declares is in force.
func (c *Client) Restore(ctx context.Context, name string) error {
	return c.editJob(ctx, name, "restore", "", func(_ context.Context, j jobstate.Record, now time.Time) (jobstate.Record, error) {
		next := j.WithOverride(nil, now)
		return next, next.CheckPauses(j)
	})
}

// DeleteJob removes a job with its records and history, or a queue with its tasks,
// and returns when it is gone. It waits for a job's runs in hand, but not for
// running tasks; if ctx ends first, the leader finishes the deletion. A job that a
// node still declares then starts afresh.
func (c *Client) DeleteJob(ctx context.Context, name string) error {
	var created int64
	err := c.withJob(ctx, name, func(ctx context.Context, entry store.Entry) error {
		if created != 0 && created != entry.Created {
			return nil
		}
		created = entry.Created
		j, err := store.DecodeJob(name, entry)
		if err != nil {
			j = jobstate.Record{Timeline: jobstate.Timeline{Generation: 1}}
		}
		if !j.Deleting {
			j.Deleting = true
			return cmp.Or(c.act(ctx, store.PutJob(name, entry, j), "delete", name, ""), errConflict)
		}
		return c.remove(ctx, name, entry)
	})
	if created != 0 && errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// remove does the leader's part of a deletion, as there may be no leader.
func (c *Client) remove(ctx context.Context, name string, entry store.Entry) error {
	nodes, err := c.store.Nodes(ctx)
	if err != nil {
		return err
	}
	alive := func(node string) bool { _, ok := nodes[node]; return ok }
	edit, ready, err := leader.Remove(ctx, c.store, name, entry, alive)
	switch {
	case err != nil:
		return err
	case ready:
		return c.apply(ctx, edit)
	}
	select {
	case <-ctx.Done():
		return fmt.Errorf("it is marked for deletion, and goes when its runs have ended: %w", ctx.Err())
	case <-time.After(10 * time.Millisecond):
		return errConflict
	}
}
