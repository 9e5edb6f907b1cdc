package rota

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rota/rota/internal/store"
)

// NodeStatus is a node as etcd holds it.
type NodeStatus struct {
	// ID is its NodeID. Lease is its identity, or "" for a drained node that is not running.
	ID     string            `json:"id"`
	Lease  string            `json:"lease"`
	Host   string            `json:"host"`
	PID    int               `json:"pid"`
	Build  string            `json:"build"`
	Weight int               `json:"weight"`
	Labels map[string]string `json:"labels,omitempty"`
	Joined time.Time         `json:"joined,omitzero"`
	Leader bool              `json:"leader"`
	// Standby means that it takes no work until the nodes of an older storage format have stopped.
	Standby bool `json:"standby,omitempty"`
	// Draining, if set, says why it takes no shards. Drained means that an operator asked for that.
	Draining string `json:"draining,omitempty"`
	Drained  bool   `json:"drained"`
	// Planned counts the shards that the plan gives it. It owns them once their runs elsewhere have ended.
	Planned int `json:"planned"`
	// RunningTasks counts the tasks that it is running, also of partitions that it has handed over.
	// For a queue of over 100 tasks the count can be a second old; ProbeNodes asks the node itself.
	RunningTasks int `json:"runningTasks"`
	// Silent is set by ProbeNodes for a live node that did not answer.
	Silent bool `json:"silent,omitempty"`
}

// Nodes reads the live nodes and the drained ones, by ID.
func (c *Client) Nodes(ctx context.Context) (nodes []NodeStatus, err error) {
	err = c.call(ctx, func(ctx context.Context) (err error) {
		if nodes, err = c.listNodes(ctx); err != nil {
			return err
		}
		planned := map[string]int{}
		err = c.store.Plans(ctx, func(_ string, plan store.Plan) {
			for node, shards := range plan {
				planned[node] += len(shards)
			}
		})
		if err != nil {
			return err
		}
		running, err := c.runningTasks(ctx)
		for i := range nodes {
			nodes[i].Planned, nodes[i].RunningTasks = planned[nodes[i].Lease], running[nodes[i].Lease]
		}
		return err
	})
	return nodes, err
}

func (c *Client) listNodes(ctx context.Context) (nodes []NodeStatus, _ error) {
	// Standbys come first, so that one which starts to work meanwhile is not missed.
	standbys, err := c.store.Standbys(ctx)
	if err != nil {
		return nil, err
	}
	live, err := c.store.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	maps.Copy(live, standbys)
	leader, err := c.store.Leader(ctx)
	if err != nil {
		return nil, err
	}
	drained, err := c.store.Maintenances(ctx)
	for lease, n := range live {
		_, isDrained := drained[n.Name]
		_, isStandby := standbys[lease]
		nodes = append(nodes, NodeStatus{
			ID: n.Name, Lease: lease, Host: n.Host, PID: n.PID, Build: n.Build, Weight: n.Weight, Labels: n.Labels,
			Joined: n.Started, Leader: lease == leader, Standby: isStandby, Draining: n.Draining, Drained: isDrained,
		})
	}
	for _, n := range live {
		delete(drained, n.Name)
	}
	for id := range drained {
		nodes = append(nodes, NodeStatus{ID: id, Draining: "not running", Drained: true})
	}
	slices.SortFunc(nodes, func(a, b NodeStatus) int { return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Lease, b.Lease)) })
	return nodes, err
}

// Drain makes the nodes with a NodeID hand their shards over, each as its run ends,
// and take no more. That lasts through their restarts, until Undrain. They go on
// with broadcasts. If no other node declares a job, it waits.
func (c *Client) Drain(ctx context.Context, nodeID string) error {
	return c.maintain(ctx, nodeID, "drain", true)
}

// Undrain lets a drained node take shards again.
func (c *Client) Undrain(ctx context.Context, nodeID string) error {
	return c.maintain(ctx, nodeID, "undrain", false)
}

// forgetDrained is how long a drained node may be gone before the next drain forgets it.
const forgetDrained = 30 * 24 * time.Hour

func (c *Client) maintain(ctx context.Context, nodeID, action string, drain bool) error {
	return c.call(ctx, func(ctx context.Context) error {
		nodes, err := c.listNodes(ctx)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(nodes, func(n NodeStatus) bool { return n.ID == nodeID }) {
			return fmt.Errorf("node %q: %w", nodeID, ErrNotFound)
		}
		drained, err := c.store.Maintenances(ctx)
		if err != nil {
			return err
		}
		now, err := c.clock.Ask(ctx)
		if err != nil {
			return err
		}
		var m *store.Maintenance
		if drain {
			m = &store.Maintenance{Since: now.Time}
		}
		edit, forgotten := store.PutMaintenance(nodeID, m), 0
		for _, n := range nodes {
			if n.Lease == "" && n.ID != nodeID && now.FromNodes && now.Sub(drained[n.ID].Since) > forgetDrained && forgotten < 16 {
				edit, forgotten = edit.And(store.PutMaintenance(n.ID, nil)), forgotten+1
			}
		}
		return c.act(ctx, edit, action, nodeID, "")
	})
}

// Namespaces returns all namespaces in this etcd. It needs the right to read /rota/.
func (c *Client) Namespaces(ctx context.Context) (all []string, err error) {
	err = c.call(ctx, func(ctx context.Context) (err error) {
		all, err = c.store.Namespaces(ctx)
		return err
	})
	return all, err
}

// Dump calls each with every key of the namespace and its JSON, in order. It reads a
// page at a time, so it is no backup. See docs/keys.md.
func (c *Client) Dump(ctx context.Context, each func(key string, value []byte)) error {
	return c.call(ctx, func(ctx context.Context) error { return c.store.Dump(ctx, each) })
}
