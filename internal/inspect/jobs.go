// Package inspect makes a Client's reads. It reads etcd into snapshots, and leaves all judgement
// to the pure packages status, history and explain.
//
// A snapshot is not read at one revision. Where the order of reads matters, a comment says why.
// The only write is the one that asks the nodes for a report.
//
// Methods named Load are parts of an operation, which package admin uses too. Each other
// exported method is a whole operation, and is documented on rota.Client.
package inspect

import (
	"context"
	"maps"
	"slices"

	"github.com/rota/rota/internal/connection"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/internal/store"
)

// Reader reads one namespace.
type Reader struct{ *connection.Conn }

func (r Reader) Jobs(ctx context.Context) ([]status.JobStatus, error) { return r.Get(ctx, r.jobs) }

func (r Reader) jobs(ctx context.Context) ([]status.JobStatus, error) {
	stored, err := r.Store.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	nodes, err := r.liveNodes(ctx)
	if err != nil {
		return nil, err
	}
	jobs := make([]*Job, 0, len(stored))
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		jobs = append(jobs, r.decode(name, stored[name], nodes))
	}
	if err := r.addHealthInputs(ctx, jobs...); err != nil {
		return nil, err
	}
	vertices, followers := map[string]jobstate.Spec{}, map[string][]string{}
	lookup := func(name string) (jobstate.Spec, bool) {
		if _, decoded := vertices[name]; !decoded && stored[name] != nil {
			vertices[name] = stored[name].Job.FullSpec()
		}
		return vertices[name], stored[name] != nil
	}
	all := make([]status.JobStatus, len(jobs))
	for i, j := range jobs {
		all[i] = j.Status(lookup)
		for _, upstream := range all[i].Spec.After {
			followers[upstream] = append(followers[upstream], j.Name)
		}
	}
	for i, j := range jobs {
		all[i].Followers = followers[j.Name]
	}
	return all, nil
}

func (r Reader) JobNames(ctx context.Context) (names []string, err error) {
	err = r.Call(ctx, func(ctx context.Context) error {
		return r.Store.Jobs(ctx, func(name string, _ store.Entry) { names = append(names, name) })
	})
	slices.Sort(names)
	return names, err
}

func (r Reader) Job(ctx context.Context, name string) (status.JobStatus, error) {
	return r.fromLoaded(ctx, name, r.describe)
}

// describe returns one job's status. For that it reads a queue's tasks, or a job's upstreams and followers.
func (r Reader) describe(ctx context.Context, j *Job) (status.JobStatus, error) {
	var graph map[string]jobstate.Spec
	err := r.addHealthInputs(ctx, j)
	if err == nil && j.Parsed != nil && j.Parsed.Flows() {
		graph, err = r.LoadGraph(ctx)
	}
	described := j.Status(func(name string) (jobstate.Spec, bool) {
		if vertex, ok := graph[name]; ok || err != nil {
			return vertex, ok
		}
		// A new upstream is not yet marked as followed, and so is not in the graph.
		var entry store.Entry
		entry, err = r.Store.Job(ctx, name)
		return store.NewStoredJob(entry).Job.FullSpec(), entry.Exists()
	})
	for _, name := range slices.Sorted(maps.Keys(graph)) {
		if slices.Contains(graph[name].After, j.Name) {
			described.Followers = append(described.Followers, name)
		}
	}
	return described, err
}

// LoadGraph reads the jobs that follow others or are followed.
func (r Reader) LoadGraph(ctx context.Context) (map[string]jobstate.Spec, error) {
	graph := map[string]jobstate.Spec{}
	return graph, r.Store.Jobs(ctx, func(name string, e store.Entry) {
		if j, err := jobstate.Decode(e.Value, e.Revision); err == nil && j.MayFlow() {
			graph[name] = j.FullSpec()
		}
	})
}

func (r Reader) OpenWindows(ctx context.Context, name string, filter status.WindowFilter) ([]status.OpenRange, error) {
	return r.FromJob(ctx, name, func(ctx context.Context, entry store.Entry) ([]status.OpenRange, error) {
		j := r.Decode(name, entry)
		if err := filter.Validate(j.IsQueue); err != nil {
			return nil, err
		}
		err := r.Store.Windows(ctx, name, func(w store.StoredWindows) { j.Windows = append(j.Windows, windowsOf(w)) })
		return j.OpenRanges(filter), err
	})
}

// Job is a job's decoded state, with the stored keys that writes compare.
type Job struct {
	status.Job
	Stored *store.StoredJob
	live   map[string]store.NodeInfo
}

// liveNodes holds each live node's registration and its NodeID, by lease.
type liveNodes struct {
	registrations map[string]store.NodeInfo
	ids           map[string]string
}

// Decode returns what a job's own record says. Its shards are blank.
func (r Reader) Decode(name string, entry store.Entry) *Job {
	return r.decode(name, store.NewStoredJob(entry), liveNodes{})
}

// fromLoaded is FromJob for an operation that needs all that LoadJob reads. It accepts a corrupt job.
func (r Reader) fromLoaded[T any](ctx context.Context, name string, operation func(context.Context, *Job) (T, error)) (T, error) {
	return r.FromJob(ctx, name, func(ctx context.Context, entry store.Entry) (none T, _ error) {
		j, err := r.load(ctx, name, entry)
		if err != nil {
			return none, err
		}
		return operation(ctx, j)
	})
}

// LoadJob reads a job's shards, requests and open windows, and the live nodes. It refuses a corrupt job.
func (r Reader) LoadJob(ctx context.Context, name string, entry store.Entry) (*Job, error) {
	j, err := r.load(ctx, name, entry)
	if err != nil {
		return nil, err
	}
	return j, j.Corrupt
}

func (r Reader) load(ctx context.Context, name string, entry store.Entry) (*Job, error) {
	stored, err := r.Store.SnapshotJob(ctx, name, entry)
	if err != nil {
		return nil, err
	}
	nodes, err := r.liveNodes(ctx)
	return r.decode(name, stored, nodes), err
}

// liveNodes reads the live nodes, and corrects Now by their clocks.
func (r Reader) liveNodes(ctx context.Context) (liveNodes, error) {
	nodes, err := r.Store.Nodes(ctx)
	if err != nil || len(nodes) == 0 {
		return liveNodes{}, err
	}
	ids := make(map[string]string, len(nodes))
	for lease, node := range nodes {
		ids[lease] = node.Name
	}
	return liveNodes{nodes, ids}, r.CorrectNow(ctx)
}

func (r Reader) decode(name string, stored *store.StoredJob, nodes liveNodes) *Job {
	j := &Job{Stored: stored, live: nodes.registrations, Job: status.Job{
		Name: name, Now: r.Now(), Nodes: nodes.ids, Requests: stored.Requests, Refusal: stored.Refusal,
		Blocked: stored.Blocked, OldestBlocked: stored.OldestBlocked,
	}}
	for _, w := range stored.Windows {
		j.Windows = append(j.Windows, windowsOf(w))
	}
	j.Parsed, j.Corrupt = r.Parse(stored)
	if j.Corrupt != nil {
		return j
	}
	j.IsQueue = j.Parsed.Kind == jobstate.Queue
	shards := stored.Shards
	if !j.Parsed.Spec.Broadcast {
		shards = scheduler.ByIndex(shards, j.Parsed.Spec.Shards)
	}
	j.Shards = make([]status.Record, 0, len(shards))
	for i := range shards {
		if s := &shards[i]; !j.Parsed.Spec.Broadcast || s.Owner != "" {
			j.Shards = append(j.Shards, status.Record(*s))
		}
	}
	return j
}

func windowsOf(w store.StoredWindows) status.Windows {
	return status.Windows{Windows: w.Windows, Subject: w.ID.Subject, Task: w.ID.Task, Revision: w.Revision}
}

// addHealthInputs reads what the jobs' health depends on besides their own keys.
func (r Reader) addHealthInputs(ctx context.Context, jobs ...*Job) error {
	migrated, err := r.Migrated(ctx)
	if err != nil {
		return err
	}
	queues := map[string]*Job{}
	for _, j := range jobs {
		j.Unmigrated = !migrated
		if j.IsQueue {
			queues[j.Name] = j
		}
	}
	states, err := r.Store.QueueStates(ctx, slices.Collect(maps.Keys(queues)))
	for name, state := range states {
		queues[name].Queue = queues[name].summarizeTasks(state)
	}
	return err
}

func (j *Job) summarizeTasks(state *store.QueueState) status.Queue {
	q := status.Queue{
		Retrying: state.Retrying, FirstRetrying: state.FirstRetrying, Stopped: state.Stopped, Unfinished: len(state.Sample), Partial: !state.Whole,
	}
	// A task that is stopped or has open windows is also marked as failed, but those are reasons of their own.
	explained := map[string]bool{}
	for _, id := range state.Stopped {
		explained[id] = true
	}
	for i := range j.Windows {
		explained[j.Windows[i].Task] = true
	}
	q.Failed = max(0, state.Failed-len(explained))
	for _, t := range state.Sample {
		if t.Corrupt {
			q.Corrupt++
		}
	}
	for _, report := range state.Reports {
		q.Stuck += report.Stuck
	}
	for node, n := range state.Running() {
		if _, alive := j.Nodes[node]; alive {
			q.Running += n
		}
	}
	keepOldest := func(t store.TaskDue, heldBack bool) {
		if (q.OldestDue.IsZero() || t.Due.Before(q.OldestDue)) && !j.Parsed.ForShard(t.Partition).Paused() {
			q.OldestID, q.OldestDue, q.HeldBack = t.ID, t.Due, heldBack
		}
	}
	for _, t := range state.Waiting(j.live) {
		keepOldest(t, false)
	}
	for _, t := range state.HeldBack {
		if !t.Due.IsZero() {
			keepOldest(t, true)
		}
	}
	return q
}
