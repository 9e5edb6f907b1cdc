package rotatest

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/leader"
	"github.com/rota/rota/internal/leader/reconcile"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/sharding"
)

// Settle waits until the cluster is at rest. The methods that change it wait by
// themselves. Call Settle after a change of your own, such as one through Client.
func (c *Cluster) Settle() {
	c.t.Helper()
	c.wait("the cluster is at rest", c.checkAtRest)
}

// connected returns the nodes that are running and not partitioned.
func (c *Cluster) connected() []*Node {
	return slices.DeleteFunc(c.Nodes(), func(n *Node) bool { return n.partitioned.Load() })
}

// jobs reads the jobs and queues, by name.
func (c *Cluster) jobs(ctx context.Context) (map[string]rota.JobStatus, error) {
	all, err := c.Client.Jobs(ctx)
	jobs := map[string]rota.JobStatus{}
	for _, status := range all {
		jobs[status.Spec.Name] = status
	}
	return jobs, err
}

// checkAtRest returns an error that says why the cluster is not at rest, or nil.
func (c *Cluster) checkAtRest(ctx context.Context) error {
	connected := map[string]*Node{}
	for _, n := range c.connected() {
		health := n.Health()
		if err := health.Err(); err != nil {
			return fmt.Errorf("%s: %w", n, err)
		}
		connected[health.Lease] = n
	}
	snapshot, err := leader.ReadSnapshot(ctx, store.NewStore(c.Etcd, c.Namespace, nil))
	if err != nil {
		return err
	}
	nodes, err := c.Client.Nodes(ctx)
	if err != nil {
		return err
	}
	active := snapshot.Members.Active()
	for lease, n := range connected {
		i := slices.IndexFunc(nodes, func(s rota.NodeStatus) bool { return s.Lease == lease })
		isActive := slices.ContainsFunc(active, func(a sharding.Node) bool { return a.ID == lease })
		if i < 0 || isActive == nodes[i].Drained {
			return fmt.Errorf("%s has not yet joined, or not yet seen a drain or undrain", n)
		}
	}
	if len(connected) == 0 || len(active) == 0 || slices.ContainsFunc(nodes, c.isPartitionedLeader) {
		return nil // No node can plan.
	}
	plan, err := c.finalPlan(snapshot)
	if err != nil {
		return err
	}
	return c.checkPlaced(ctx, plan, connected)
}

func (c *Cluster) isPartitionedLeader(s rota.NodeStatus) bool {
	return s.Leader && slices.ContainsFunc(c.Nodes(), func(n *Node) bool { return n.partitioned.Load() && n.Health().Lease == s.Lease })
}

// finalPlan returns the stored plan, if the leader has no edit left to make. A leader with
// nothing to change writes nothing, so there is no other sign that it is done.
func (c *Cluster) finalPlan(s *reconcile.Snapshot) (sharding.Plan, error) {
	// The leader may hold a changed spec back for as long as a lease, so rest does not wait for one.
	s.Now, s.Room, s.HoldSpecs = c.Now(), math.MaxInt64, true
	// A user's own strategy need not give the same answer twice, so any valid plan will do.
	keep := sharding.StrategyFunc(func(_ sharding.Job, _ []sharding.Node, current []string) []string { return current })
	s.Strategies = map[string]sharding.Strategy{}
	for _, j := range s.Jobs {
		s.Strategies[j.Spec.Strategy] = keep
	}
	result := reconcile.Reconcile(s)
	if len(result.Edits) == 0 {
		return result.Plan, nil
	}
	switch edit := result.Edits[0]; edit.(type) {
	case reconcile.CreateJob, reconcile.PutJob:
		return nil, fmt.Errorf("job %q is not stored", edit.JobName())
	default:
		return nil, fmt.Errorf("job %q is not planned for these nodes", edit.JobName())
	}
}

// checkPlaced returns an error for a shard that could be on its planned node, but is not.
func (c *Cluster) checkPlaced(ctx context.Context, plan sharding.Plan, connected map[string]*Node) error {
	jobs, err := c.jobs(ctx)
	if err != nil {
		return err
	}
	for name, leases := range plan {
		if jobs[name].Resizing || jobs[name].Invalid != "" {
			continue
		}
		if len(jobs[name].Shards) != len(leases) {
			return fmt.Errorf("job %q has just been resized or removed", name)
		}
		for i, shard := range jobs[name].Shards {
			to, from := connected[leases[i]], connected[shard.Lease]
			if to == nil || to == from {
				continue
			}
			running := c.Runs(func(r Run) bool { return !r.Ended && r.TaskID == "" }, On(from), Job(name), Shard(i))
			if shard.Lease == "" || from != nil && len(running) == 0 {
				return fmt.Errorf("shard %d of job %q has not reached %s", i, name, to)
			}
		}
	}
	return nil
}
