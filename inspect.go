package rota

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
)

// JobStatus is a job or a queue as etcd holds it.
type JobStatus struct {
	// Spec is the one in force, with any override. A queue's shards are its partitions.
	Spec job.Spec `json:"spec"`
	// Overridden names the fields, as in JSON, that an operator has set. Declared is
	// what the code says, if that is not Spec.
	Overridden []string  `json:"overridden,omitempty"`
	Declared   *job.Spec `json:"declared,omitempty"`
	Queue      bool      `json:"queue"`

	// Health is the worst among Reasons, which come worst first.
	Health  JobHealth `json:"health"`
	Reasons []Reason  `json:"reasons,omitempty"`
	// OpenWindows counts the windows that failed, and have been neither rerun nor dismissed.
	OpenWindows int `json:"openWindows,omitempty"`
	// Invalid, if set, says which stored record is corrupt, or why a follow-up cannot fire.
	Invalid string `json:"invalid,omitempty"`
	// Next is the coming fire, if there is one.
	Next   time.Time `json:"next,omitzero"`
	Paused bool      `json:"paused"`
	// Disputed means that the nodes declare different specs, as during a deploy.
	Disputed bool `json:"disputed"`
	Resizing bool `json:"resizing"`
	Deleting bool `json:"deleting"`

	// Followers are the jobs that name this one in After.
	Followers []string `json:"followers,omitempty"`
	// Requests are those that some shard has yet to serve.
	Requests []Request `json:"requests,omitempty"`
	// Shards is by number. A broadcast has one entry for each node.
	Shards []ShardStatus `json:"shards"`
}

// Jobs reads all jobs and queues with their shards, by name.
func (c *Client) Jobs(ctx context.Context) (jobs []JobStatus, err error) {
	err = c.call(ctx, func(ctx context.Context) error {
		stored, err := c.store.Survey(ctx)
		if err != nil {
			return err
		}
		inputs, err := c.readHealthInputs(ctx, stored)
		if err != nil {
			return err
		}
		nodes, err := c.liveNodes(ctx)
		vertices := map[string]flow.Vertex{}
		lookup := func(name string) (vertex flow.Vertex, ok bool) {
			if vertex, ok = vertices[name]; !ok && stored[name] != nil {
				vertex, _ = vertexOf(stored[name].Entry) // One that is corrupt exists all the same.
				vertices[name], ok = vertex, true
			}
			return vertex, ok
		}
		jobs = make([]JobStatus, 0, len(stored))
		for _, name := range slices.Sorted(maps.Keys(stored)) {
			v := c.view(name, stored[name], nodes)
			v.healthInputs = inputs
			jobs = append(jobs, v.status(lookup))
		}
		addFollowers(jobs)
		return err
	})
	return jobs, err
}

// addFollowers fills in the Followers of jobs, which are sorted by name.
func addFollowers(jobs []JobStatus) {
	for i := range jobs {
		for _, name := range jobs[i].Spec.After {
			upstream, ok := slices.BinarySearchFunc(jobs, name, func(j JobStatus, name string) int { return strings.Compare(j.Spec.Name, name) })
			if ok {
				jobs[upstream].Followers = append(jobs[upstream].Followers, jobs[i].Spec.Name)
			}
		}
	}
}

func (j *JobStatus) checkGraph(lookup func(string) (flow.Vertex, bool)) {
	if len(j.Spec.After) == 0 {
		return
	}
	unknown, err := flow.Check(j.Spec.Name, lookup)
	if err == nil && len(unknown) > 0 {
		err = fmt.Errorf("there is no job %q", unknown[0])
	}
	if err != nil {
		j.Invalid = "it can never fire: " + err.Error()
	}
}

// JobNames returns the names of all jobs and queues, in order.
func (c *Client) JobNames(ctx context.Context) (names []string, err error) {
	err = c.call(ctx, func(ctx context.Context) error {
		return c.store.Jobs(ctx, func(name string, _ store.Entry) { names = append(names, name) })
	})
	slices.Sort(names)
	return names, err
}

// Job reads one job or queue with its shards.
func (c *Client) Job(ctx context.Context, name string) (status JobStatus, err error) {
	err = c.withJob(ctx, name, func(ctx context.Context, entry store.Entry) error {
		v, err := c.loadView(ctx, name, entry)
		if err != nil {
			return err
		}
		status, err = c.linked(ctx, v)
		return err
	})
	return status, err
}

// linked returns a job's status, for which it reads a queue's tasks and a job's neighbours in the graph.
func (c *Client) linked(ctx context.Context, v *jobView) (JobStatus, error) {
	inputs, err := c.readHealthInputs(ctx, map[string]*store.StoredJob{v.name: &v.StoredJob})
	if err != nil {
		return JobStatus{}, err
	}
	v.healthInputs = inputs
	var graph map[string]flow.Vertex
	if v.rules != nil && v.rules.Flows() {
		graph, err = c.graph(ctx)
	}
	// A new upstream is not yet marked as followed, and so not in the graph.
	status := v.status(func(name string) (vertex flow.Vertex, ok bool) {
		if vertex, ok = graph[name]; !ok && err == nil {
			var entry store.Entry
			entry, err = c.store.Job(ctx, name)
			vertex, _ = vertexOf(entry)
			ok = entry.Exists()
		}
		return vertex, ok
	})
	for _, name := range slices.Sorted(maps.Keys(graph)) {
		if slices.Contains(graph[name].After, v.name) {
			status.Followers = append(status.Followers, name)
		}
	}
	return status, err
}

// graph reads the jobs that follow or are followed.
func (c *Client) graph(ctx context.Context) (map[string]flow.Vertex, error) {
	graph := map[string]flow.Vertex{}
	return graph, c.store.Jobs(ctx, func(name string, e store.Entry) {
		if store.MayFlow(e) {
			if vertex, ok := vertexOf(e); ok {
				graph[name] = vertex
			}
		}
	})
}

func vertexOf(e store.Entry) (flow.Vertex, bool) {
	var stored struct {
		Spec flow.Vertex `json:"spec"`
	}
	err := json.Unmarshal(e.Value, &stored)
	return stored.Spec, err == nil
}
