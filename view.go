package rota

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
)

// jobView is a job's keys, decoded.
type jobView struct {
	name string
	store.StoredJob
	// rules is nil if invalid is set.
	rules   *jobstate.Parsed
	invalid error
	nodes   map[string]store.NodeInfo
	now     time.Time
	// runsAhead is set while planning a request for a time that its shard has yet to reach, as in a pause.
	runsAhead bool
	// These are set only where the job's health is wanted.
	healthInputs
	openByShard map[int]int
}

func (c *Client) view(name string, stored *store.StoredJob, nodes map[string]store.NodeInfo) *jobView {
	v := &jobView{name: name, StoredJob: *stored, nodes: nodes, now: c.Now()}
	if v.rules, v.invalid = jobstate.Parse(c.namespace, stored.Value, stored.Revision); v.invalid != nil {
		v.Shards = nil
	} else if v.rules.Spec.Broadcast {
		v.Shards = slices.DeleteFunc(v.Shards, func(r store.StoredShard) bool { return r.Owner == "" })
	} else {
		v.Shards = store.ByIndex(v.Shards, v.rules.Spec.Shards)
	}
	return v
}

func (c *Client) loadView(ctx context.Context, name string, entry store.Entry) (*jobView, error) {
	stored, err := c.store.SurveyJob(ctx, name, entry)
	if err != nil {
		return nil, err
	}
	nodes, err := c.liveNodes(ctx)
	return c.view(name, stored, nodes), err
}

// loadValid is loadView for callers that need the job's rules.
func (c *Client) loadValid(ctx context.Context, name string, entry store.Entry) (*jobView, error) {
	v, err := c.loadView(ctx, name, entry)
	if err != nil {
		return nil, err
	}
	return v, v.invalid
}

// status describes the job. lookup finds the jobs that it may follow.
func (v *jobView) status(lookup func(string) (flow.Vertex, bool)) JobStatus {
	rules := v.rules
	if rules == nil {
		status := JobStatus{Spec: job.Spec{Name: v.name}, Invalid: v.invalid.Error()}
		v.decide(&status)
		return status
	}
	status := JobStatus{
		Spec: rules.Spec, Queue: isQueue(v.Entry), Next: rules.FireAfter(v.now), Paused: rules.Paused(),
		Disputed: rules.Disputed, Resizing: rules.Resizing, Deleting: rules.Deleting, Shards: make([]ShardStatus, len(v.Shards)),
	}
	if bytes.Contains(v.Value, []byte(`"declared":`)) || bytes.Contains(v.Value, []byte(`"override":`)) {
		var stored struct {
			Declared *job.Spec        `json:"declared"`
			Override jobstate.RawSpec `json:"override"`
		}
		_ = json.Unmarshal(v.Value, &stored) // What cannot be read is not shown.
		status.Declared, status.Overridden = stored.Declared, slices.Sorted(maps.Keys(stored.Override))
	}
	for _, q := range v.Requests {
		if request := v.request(q); !request.served() {
			status.Requests = append(status.Requests, request)
		}
	}
	status.checkGraph(lookup)
	v.decide(&status)
	return status
}

func isQueue(e store.Entry) bool {
	if !bytes.Contains(e.Value, []byte(`"queue":`)) {
		return false
	}
	_, ok := store.DecodeQueue(e)
	return ok
}
