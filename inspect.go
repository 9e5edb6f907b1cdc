package rota

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/job"
	"github.com/rota/rota/registry"
)

// JobStatus is a job as etcd holds it.
type JobStatus struct {
	// Spec is the one in force, with any override.
	Spec job.Spec `json:"spec"`
	// Invalid, if set, says which stored record is corrupt.
	Invalid string `json:"invalid,omitempty"`
	Paused  bool   `json:"paused"`
	// Disputed means that the nodes declare different specs, as during a deploy.
	Disputed bool          `json:"disputed"`
	Resizing bool          `json:"resizing"`
	Deleting bool          `json:"deleting"`
	Shards   []ShardStatus `json:"shards"`
}

// ShardState says what a shard is doing.
type ShardState string

// The states of a shard. A run shows as waiting or running once it has been for a second.
const (
	ShardIdle     ShardState = "idle"
	ShardWaiting  ShardState = "waiting"
	ShardRunning  ShardState = "running"
	ShardRetrying ShardState = "retrying"
	ShardStuck    ShardState = "stuck"
	ShardParked   ShardState = "parked"
	ShardPaused   ShardState = "paused"
	ShardNoNode   ShardState = "no node"
	ShardInvalid  ShardState = "invalid"
)

// ShardStatus is one shard as etcd holds it.
type ShardStatus struct {
	State ShardState `json:"state"`
	// Node is the owner's NodeID and Lease its identity, if it has a live one.
	Node  string `json:"node,omitempty"`
	Lease string `json:"lease,omitempty"`
	// Since and Next are the window of the run in hand, or due next.
	Since time.Time `json:"since,omitzero"`
	Next  time.Time `json:"next,omitzero"`
	// Started is when a run that shows as running or stuck began.
	Started time.Time `json:"started,omitzero"`
	// Attempt and Checkpoint are what the run due next gets.
	Attempt    int    `json:"attempt"`
	Checkpoint string `json:"checkpoint,omitempty"`
	// LastError is that of the latest attempt, if it failed.
	LastError string `json:"lastError,omitempty"`
}

// Job reads a job and its shards.
func (c *Client) Job(ctx context.Context, name string) (JobStatus, error) {
	var status JobStatus
	err := c.withJob(ctx, name, func(ctx context.Context, entry registry.Entry) error {
		rules, err := failover.ParseRules(c.namespace, entry.Value, entry.Revision)
		if err != nil {
			status = JobStatus{Spec: job.Spec{Name: name}, Invalid: err.Error()}
			return nil
		}
		shards, err := c.store.Shards(ctx, name, rules.Generation)
		if err != nil {
			return err
		}
		nodes, err := c.store.Nodes(ctx)
		status = JobStatus{
			Spec: rules.Spec, Paused: rules.Paused(), Disputed: rules.Disputed,
			Resizing: rules.Resizing, Deleting: rules.Deleting, Shards: make([]ShardStatus, rules.Spec.Shards),
		}
		for i := range status.Shards {
			status.Shards[i] = shardStatus(shards[i], nodes, status.Paused)
			if err := shards[i].Err; err != nil {
				status.Invalid = err.Error()
			}
		}
		return err
	})
	return status, err
}

func shardStatus(r registry.StoredShard, nodes map[string]registry.NodeInfo, paused bool) ShardStatus {
	status := ShardStatus{
		State: ShardIdle, Since: r.Since, Next: r.Next, Started: r.Started,
		Attempt: r.Failed + 1, Checkpoint: string(r.Checkpoint), LastError: r.Last.Error,
	}
	node, alive := nodes[r.Owner]
	if alive {
		status.Node, status.Lease = node.Name, r.Owner
	}
	switch {
	case r.Err != nil:
		return ShardStatus{State: ShardInvalid}
	case !alive:
		status.State = ShardNoNode
	case r.State != failover.Held && r.State != failover.Ready:
		status.State = ShardState(r.State)
	case paused:
		status.State = ShardPaused
	case r.Failed > 0:
		status.State = ShardRetrying
	}
	return status
}

// Incident is a run that ended badly, or fires that were skipped.
type Incident struct {
	// Outcome is "failed", "lost" or "skipped", and Reason says why.
	Outcome string `json:"outcome"`
	Reason  string `json:"reason"`
	Shard   int    `json:"shard"`
	// Since and ScheduledAt are the run's window. For a skip, ScheduledAt is the
	// last of the Fires that were skipped.
	Since       time.Time `json:"since,omitzero"`
	ScheduledAt time.Time `json:"scheduledAt"`
	Fires       int       `json:"fires,omitempty"`
	Attempts    int       `json:"attempts,omitempty"`
}

// Incidents returns the last 20 failures and the last 20 skips of each of a job's
// shards, oldest first.
func (c *Client) Incidents(ctx context.Context, name string) ([]Incident, error) {
	var incidents []Incident
	err := c.withJob(ctx, name, func(ctx context.Context, _ registry.Entry) error {
		notes, err := c.store.History(ctx, name)
		for _, n := range notes {
			incidents = append(incidents, Incident{string(n.Outcome), n.Error, n.Shard, n.Since, n.ScheduledAt, n.Fires, n.Attempts})
		}
		return err
	})
	slices.SortFunc(incidents, func(a, b Incident) int {
		return cmp.Or(a.ScheduledAt.Compare(b.ScheduledAt), a.Shard-b.Shard)
	})
	return incidents, err
}
