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
	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/internal/store"
)

// Reader reads one namespace.
type Reader struct{ *connection.Conn }

// Jobs describes all jobs and queues, by name.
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
	vertices, followers := map[string]flow.Vertex{}, map[string][]string{}
	lookup := func(name string) (flow.Vertex, bool) {
		if _, decoded := vertices[name]; !decoded && stored[name] != nil {
			vertices[name] = vertexOf(stored[name].Entry)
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

// JobNames lists the jobs and queues in order.
func (r Reader) JobNames(ctx context.Context) (names []string, err error) {
	err = r.Call(ctx, func(ctx context.Context) error {
		return r.Store.Jobs(ctx, func(name string, _ store.Entry) { names = append(names, name) })
	})
	slices.Sort(names)
	return names, err
}

// Job describes one job or queue.
func (r Reader) Job(ctx context.Context, name string) (described status.JobStatus, err error) {
	err = r.WithJob(ctx, name, func(ctx context.Context, entry store.Entry) error {
		j, err := r.load(ctx, name, entry)
		if err == nil {
			described, err = r.describe(ctx, j)
		}
		return err
	})
	return described, err
}

// describe returns one job's status. For that it reads a queue's tasks, or a job's upstreams and followers.
func (r Reader) describe(ctx context.Context, j *Job) (status.JobStatus, error) {
	var graph map[string]flow.Vertex
	err := r.addHealthInputs(ctx, j)
	if err == nil && j.Parsed != nil && j.Parsed.Flows() {
		graph, err = r.LoadGraph(ctx)
	}
	described := j.Status(func(name string) (flow.Vertex, bool) {
		if vertex, ok := graph[name]; ok || err != nil {
			return vertex, ok
		}
		// A new upstream is not yet marked as followed, and so is not in the graph.
		var entry store.Entry
		entry, err = r.Store.Job(ctx, name)
		return vertexOf(entry), entry.Exists()
	})
	for _, name := range slices.Sorted(maps.Keys(graph)) {
		if slices.Contains(graph[name].After, j.Name) {
			described.Followers = append(described.Followers, name)
		}
	}
	return described, err
}

// LoadGraph reads the jobs that follow others or are followed.
func (r Reader) LoadGraph(ctx context.Context) (map[string]flow.Vertex, error) {
	graph := map[string]flow.Vertex{}
	return graph, r.Store.Jobs(ctx, func(name string, e store.Entry) {
		if j, err := jobstate.Decode(e.Value, e.Revision); err == nil && j.MayFlow() {
			graph[name] = flow.Vertex{Spec: j.Spec, Queue: j.Kind == jobstate.Queue}
		}
	})
}

// OpenWindows lists the open windows of a job or queue.
func (r Reader) OpenWindows(ctx context.Context, name string, filter status.WindowFilter) (open []status.OpenRange, err error) {
	err = r.WithJob(ctx, name, func(ctx context.Context, entry store.Entry) error {
		j := r.Decode(name, entry)
		if err := filter.Validate(j.IsQueue); err != nil {
			return err
		}
		err := r.Store.Windows(ctx, name, func(w store.StoredWindows) { j.Windows = append(j.Windows, windowsOf(w)) })
		open = j.OpenRanges(filter)
		return err
	})
	return open, err
}
