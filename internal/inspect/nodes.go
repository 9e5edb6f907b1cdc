package inspect

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rota/rota/internal/jobstate"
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
	// RunningTasks counts the tasks that it is running, including those of partitions that it has handed over.
	// For a queue of over 100 tasks the count can be a second old; ProbeNodes asks the node itself.
	RunningTasks int `json:"runningTasks"`
	// Silent is set by ProbeNodes for a live node that did not answer.
	Silent bool `json:"silent,omitempty"`
}

func (r Reader) Nodes(ctx context.Context) ([]NodeStatus, error) { return r.Get(ctx, r.nodes) }

func (r Reader) nodes(ctx context.Context) ([]NodeStatus, error) {
	nodes, err := r.LoadNodes(ctx)
	if err != nil {
		return nil, err
	}
	planned := map[string]int{}
	err = r.Store.Plans(ctx, func(_ string, plan store.Plan) {
		for node, shards := range plan {
			planned[node] += len(shards)
		}
	})
	if err != nil {
		return nil, err
	}
	running, err := r.runningTasks(ctx)
	for i := range nodes {
		nodes[i].Planned, nodes[i].RunningTasks = planned[nodes[i].Lease], running[nodes[i].Lease]
	}
	return nodes, err
}

// LoadNodes is Nodes without the counts of shards and tasks.
func (r Reader) LoadNodes(ctx context.Context) (nodes []NodeStatus, _ error) {
	// Standbys are read first, so that one which starts to work meanwhile is not missed.
	standbys, err := r.Store.Standbys(ctx)
	if err != nil {
		return nil, err
	}
	live, err := r.Store.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	maps.Copy(live, standbys)
	leader, err := r.Store.Leader(ctx)
	if err != nil {
		return nil, err
	}
	drained, err := r.Store.Maintenances(ctx)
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

// runningTasks counts the running tasks of all queues, by node.
func (r Reader) runningTasks(ctx context.Context) (map[string]int, error) {
	var queues []string
	err := r.Store.Jobs(ctx, func(name string, e store.Entry) {
		if j, err := jobstate.Decode(e.Value, e.Revision); err == nil && j.Kind == jobstate.Queue {
			queues = append(queues, name)
		}
	})
	if err != nil {
		return nil, err
	}
	states, err := r.Store.QueueStates(ctx, queues)
	running := map[string]int{}
	for _, state := range states {
		for node, n := range state.Running() {
			running[node] += n
		}
	}
	return running, err
}

func (r Reader) ProbeNodes(ctx context.Context) ([]NodeStatus, error) {
	return r.Get(ctx, func(ctx context.Context) ([]NodeStatus, error) {
		nodes, err := r.nodes(ctx)
		if err != nil {
			return nil, err
		}
		asked := map[string]*NodeStatus{}
		for i := range nodes {
			if n := &nodes[i]; n.Lease != "" && !n.Standby {
				n.Silent, asked[n.Lease] = true, n
			}
		}
		if len(asked) == 0 {
			return nodes, nil
		}
		// A node that cannot be asked stays Silent.
		_ = r.askNodes(ctx, 2*time.Second, slices.Collect(maps.Keys(asked)), func(lease string, report store.Report) {
			asked[lease].Silent = false
			if report.Tasks != nil {
				asked[lease].RunningTasks = *report.Tasks
			}
		})
		return nodes, ctx.Err()
	})
}

// askNodes asks all nodes for a report, and calls each once for every listed node that answers
// in time. It returns an error only if the write that asks them fails.
func (r Reader) askNodes(ctx context.Context, timeout time.Duration, leases []string, each func(string, store.Report)) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	revision, err := r.Store.RequestReports(ctx)
	if err != nil {
		return err
	}
	for len(leases) > 0 && err == nil {
		time.Sleep(10 * time.Millisecond)
		var reports map[string]store.Report
		reports, err = r.Store.Reports(ctx, revision)
		leases = slices.DeleteFunc(leases, func(lease string) bool {
			report, answered := reports[lease]
			if answered {
				each(lease, report)
			}
			return answered
		})
	}
	return nil
}
