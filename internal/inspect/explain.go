package inspect

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rota/rota/internal/explain"
	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/history"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/leader"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
)

func (r Reader) Why(ctx context.Context, name string, question explain.Question) (explain.Explanation, error) {
	return r.fromLoaded(ctx, name, func(ctx context.Context, j *Job) (explain.Explanation, error) {
		s := &explain.Snapshot{Namespace: r.Namespace, Question: question, Job: &j.Job}
		if err := r.fillSnapshot(ctx, s, j); err != nil {
			return explain.Explanation{}, err
		}
		return explain.Why(s)
	})
}

func (r Reader) fillSnapshot(ctx context.Context, s *explain.Snapshot, j *Job) (err error) {
	s.Status, err = r.describe(ctx, j)
	if err != nil || j.Corrupt != nil {
		return err
	}
	noNode := func(shard status.ShardStatus) bool { return shard.Node == "" }
	if s.Status.Disputed || len(j.Shards) == 0 || slices.ContainsFunc(s.Status.Shards, noNode) {
		declared, err := r.Store.Declared(ctx, j.Name)
		if err != nil {
			return err
		}
		s.Declarations = declared[j.Name]
	}
	if j.IsQueue {
		s.FailedTask, err = r.firstFailedTask(ctx, j)
		return err
	}
	s.Runs, err = r.LoadRuns(ctx, j, history.Filter{Shard: s.Question.Shard})
	if err != nil || len(j.Parsed.Spec.After) == 0 {
		return err
	}
	return r.fillFollowUp(ctx, s, j)
}

func (r Reader) firstFailedTask(ctx context.Context, j *Job) (explain.FailedTask, error) {
	if j.Queue.Failed == 0 {
		return explain.FailedTask{}, nil
	}
	queue, _ := store.DecodeQueue(j.Stored.Entry)
	// Tasks with open windows are listed too, so it reads one more than those.
	listed, _, err := r.Store.FailedTasks(ctx, &queue, store.TaskRange{}, 1+len(j.Windows))
	for _, stored := range listed {
		if stored.Task != nil && stored.Task.State == task.Failed {
			return explain.FailedTask{ID: stored.ID, Error: stored.Task.Error}, nil
		}
	}
	return explain.FailedTask{}, err
}

func (r Reader) fillFollowUp(ctx context.Context, s *explain.Snapshot, j *Job) (err error) {
	if s.Upstreams, err = r.Store.Upstreams(ctx, j.Parsed.Spec.After); err != nil {
		return err
	}
	// The state is read after the receipts, because those are removed only after their release.
	state, err := r.Store.State(ctx, j.Name)
	if err != nil {
		return err
	}
	s.Flow = state.State
	if s.Root, err = r.rootOf(ctx, j.Parsed); err != nil {
		return err
	}
	upstream, awaited := explain.AwaitedWindow(s)
	if !awaited {
		return nil
	}
	left, err := leader.SubTasksLeft(ctx, r.Store, upstream)
	s.SubTasks = explain.SubTasks{Progress: left.Progress, Queue: left.Queue, Prefix: left.Prefix}
	if left.Progress == flow.Failed {
		s.SubTasks.Failed = explain.FailedTask{ID: left.Failed.ID, Error: left.Failed.Task.Error}
	}
	return err
}

// rootOf follows first upstreams to a scheduled job. It returns nil if the chain is broken or too long.
func (r Reader) rootOf(ctx context.Context, parsed *jobstate.Parsed) (*jobstate.Parsed, error) {
	for depth := 0; parsed != nil && len(parsed.Spec.After) > 0; depth++ {
		entry, err := r.Store.Job(ctx, parsed.Spec.After[0])
		if err != nil || depth == flow.MaxDepth {
			return nil, err
		}
		parsed = r.Decode(parsed.Spec.After[0], entry).Parsed
	}
	return parsed, nil
}

func (r Reader) Doctor(ctx context.Context) ([]explain.Check, error) {
	return r.Get(ctx, func(ctx context.Context) ([]explain.Check, error) {
		nodes, err := r.liveNodes(ctx)
		if err != nil {
			return nil, err
		}
		c := &explain.Cluster{Nodes: nodes.ids, Members: r.members(ctx)}
		readSpace := r.watchSpace(ctx)
		c.Reports, c.WriteErr = r.reports(ctx, c.Nodes)
		if c.MigratingTo, c.Standbys, err = r.migration(ctx); err != nil {
			return nil, err
		}
		if c.Jobs, err = r.jobs(ctx); err != nil {
			return nil, err
		}
		if c.Declarations, err = r.Store.Declared(ctx, ""); err != nil {
			return nil, err
		}
		c.Space, c.Now = readSpace(), r.Now()
		return explain.Doctor(c), nil
	})
}

// statusTimeout is how long Doctor waits for an etcd member's status.
const statusTimeout = 2 * time.Second

func (r Reader) members(ctx context.Context) (members []explain.Member) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	for _, m := range r.Store.Members(ctx) {
		members = append(members, explain.Member(m))
	}
	return members
}

// watchSpace reads etcd's size, and returns a function that reads it again at least a second later.
func (r Reader) watchSpace(ctx context.Context) func() explain.Space {
	read := func() (store.Space, error) {
		ctx, cancel := context.WithTimeout(ctx, statusTimeout)
		defer cancel()
		return r.Store.Space(ctx, 0)
	}
	before, _ := read() // The second reading reports any error.
	began := time.Now()
	return func() explain.Space {
		time.Sleep(time.Second - time.Since(began))
		after, err := read()
		record := after.Record
		s := explain.Space{Err: err, Compactions: record.Compactions, Early: record.Early, Last: record.Last, LastAt: record.LastAt}
		if before.InUse > 0 {
			s.Growth = float64(after.InUse-before.InUse) / time.Since(began).Seconds()
		}
		if err == nil {
			s.Usage, s.Err = r.Store.Usage(ctx, 0)
		}
		return s
	}
}

func (r Reader) reports(ctx context.Context, nodes map[string]string) (map[string]explain.Report, error) {
	reports, asked := map[string]explain.Report{}, r.Clock.Own()
	return reports, r.askNodes(ctx, 3*time.Second, slices.Collect(maps.Keys(nodes)), func(lease string, report store.Report) {
		// The node read its clock between then and now, so only what lies outside that is skew.
		skew := max(report.Wall.Sub(r.Clock.Own()), 0) + min(report.Wall.Sub(asked), 0)
		reports[lease] = explain.Report{Skew: skew, Problems: report.Problems, Warnings: report.Warnings}
	})
}

// migration returns zeros unless the namespace waits to be migrated.
func (r Reader) migration(ctx context.Context) (format, standbys int, _ error) {
	if migrated, err := r.Migrated(ctx); err != nil || migrated {
		return 0, 0, err
	}
	waiting, err := r.Store.Standbys(ctx)
	return store.Format, len(waiting), err
}
