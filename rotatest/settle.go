package rotatest

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/sharding"
)

// Settle waits until the cluster is at rest. The methods that change it do so
// themselves; call this after a change of your own, such as one through Client.
func (c *Cluster) Settle() {
	c.t.Helper()
	c.wait("the cluster is at rest", c.unsettled)
}

// connected returns the nodes that can take part.
func (c *Cluster) connected() []*Node {
	return slices.DeleteFunc(c.Nodes(), func(n *Node) bool { return n.cut.Load() })
}

// list reads the keys under one of the namespace's folders, by the rest of their names.
func (c *Cluster) list(ctx context.Context, dir string) (map[string][]byte, error) {
	prefix := "/rota/" + names.Escape(c.Namespace) + "/" + dir
	resp, err := c.Etcd.Get(ctx, prefix, clientv3.WithPrefix())
	if err != nil {
		return nil, err
	}
	values := map[string][]byte{}
	for _, kv := range resp.Kvs {
		values[string(kv.Key[len(prefix):])] = kv.Value
	}
	return values, nil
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

// unsettled says why the cluster is not at rest, or returns nil.
func (c *Cluster) unsettled(ctx context.Context) error {
	connected := map[string]*Node{}
	for _, n := range c.connected() {
		health := n.Health()
		if err := health.Err(); err != nil {
			return fmt.Errorf("%s: %w", n, err)
		}
		connected[health.Lease] = n
	}
	active, declarers, err := c.members(ctx)
	if err != nil {
		return err
	}
	nodes, err := c.Client.Nodes(ctx)
	if err != nil {
		return err
	}
	for lease, n := range connected {
		i := slices.IndexFunc(nodes, func(s rota.NodeStatus) bool { return s.Lease == lease })
		takes := slices.ContainsFunc(active, func(a sharding.Node) bool { return a.ID == lease })
		if i < 0 || takes == nodes[i].Drained {
			return fmt.Errorf("%s has yet to join, or to obey a drain", n)
		}
	}
	if len(connected) == 0 || len(active) == 0 || slices.ContainsFunc(nodes, c.leadsFromAfar) {
		return nil // Nobody plans.
	}
	jobs, err := c.jobs(ctx)
	if err != nil {
		return err
	}
	for name := range declarers {
		if _, stored := jobs[name]; !stored {
			return fmt.Errorf("job %q is not stored", name)
		}
	}
	plan, err := c.finalPlan(ctx, active, declarers, jobs)
	if err != nil {
		return err
	}
	return c.misplaced(plan, jobs, connected)
}

// leadsFromAfar reports whether this is the leader, and partitioned.
func (c *Cluster) leadsFromAfar(s rota.NodeStatus) bool {
	return s.Leader && slices.ContainsFunc(c.Nodes(), func(n *Node) bool { return n.cut.Load() && n.Health().Lease == s.Lease })
}

// members returns the nodes that take shards, and the leases that declare each job.
func (c *Cluster) members(ctx context.Context) (active []sharding.Node, declarers map[string][]string, _ error) {
	nodes, err := store.NewStore(c.Etcd, c.Namespace, nil).Nodes(ctx)
	if err != nil {
		return nil, nil, err
	}
	declarers = map[string][]string{}
	for lease, info := range nodes {
		pages, err := c.list(ctx, "declared/"+lease+"/")
		if err != nil {
			return nil, nil, err
		} else if len(pages) < info.Pages {
			continue
		}
		for _, page := range pages {
			var specs map[string]json.RawMessage
			_ = json.Unmarshal(page, &specs) // A corrupt page declares nothing.
			for name := range specs {
				declarers[name] = append(declarers[name], lease)
			}
		}
		if info.Draining == "" {
			active = append(active, sharding.Node{ID: lease, Name: info.Name, Weight: info.Weight, Labels: info.Labels})
		}
	}
	return active, declarers, nil
}

// finalPlan returns the stored plan, if planning again would not change it. A leader
// with nothing to change writes nothing, so there is no other sign that it is done.
func (c *Cluster) finalPlan(ctx context.Context, active []sharding.Node, declarers map[string][]string,
	jobs map[string]rota.JobStatus,
) (sharding.Plan, error) {
	stored, err := c.list(ctx, "plan/")
	if err != nil {
		return nil, err
	}
	var placed []sharding.Job
	plan := sharding.Plan{}
	for name, status := range jobs {
		if status.Deleting || status.Spec.Broadcast || len(status.Shards) == 0 {
			continue
		}
		plan[name] = store.DecodePlan(store.Entry{Value: stored[names.Escape(name)], Revision: 1}).Nodes(len(status.Shards))
		strategy, builtIn := sharding.Named(status.Spec.Strategy)
		if !builtIn { // A user's own need not answer the same twice, so any valid plan will do.
			strategy = sharding.StrategyFunc(func(_ sharding.Job, _ []sharding.Node, current []string) []string { return current })
		}
		placed = append(placed, sharding.Job{
			Name: name, Shards: len(status.Shards), Strategy: strategy, Selector: status.Spec.Selector,
			Nodes: append([]string{}, declarers[name]...),
		})
	}
	next, _ := sharding.Assign(active, placed, plan) // The plan is usable even with an error.
	for _, name := range slices.Sorted(maps.Keys(plan)) {
		if !slices.Equal(next[name], plan[name]) {
			return nil, fmt.Errorf("job %q is not planned for these nodes", name)
		}
	}
	return plan, nil
}

// misplaced names a shard that is not where the plan puts it, although it could be.
func (c *Cluster) misplaced(plan sharding.Plan, jobs map[string]rota.JobStatus, connected map[string]*Node) error {
	for name, leases := range plan {
		if jobs[name].Resizing || jobs[name].Invalid != "" {
			continue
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
