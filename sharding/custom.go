package sharding

import "fmt"

// customRunner calls users' strategies, and trusts neither what they return
// nor what they do to the slices that they are given.
type customRunner struct {
	cluster *cluster
	nodes   []Node // scratch
}

// place replaces ids, the job's current placement, by its strategy's answer.
// On an error it leaves ids alone.
func (r *customRunner) place(job *Job, g *group, ids []string) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("its strategy panicked: %v", v)
		}
	}()
	r.nodes = r.nodes[:0]
	for _, n := range g.nodes {
		r.nodes = append(r.nodes, r.cluster.nodes[n])
	}
	current := make([]string, len(ids))
	for shard, id := range ids {
		if g.nodes.has(r.cluster.index(id)) {
			current[shard] = id
		}
	}

	next := job.Strategy.Assign(*job, r.nodes, current)
	if len(next) != len(ids) {
		return fmt.Errorf("its strategy placed %d shards, not %d", len(next), len(ids))
	}
	for shard, id := range next {
		if !g.nodes.has(r.cluster.index(id)) {
			return fmt.Errorf("its strategy gave shard %d to %q, which is not an eligible node", shard, id)
		}
	}
	copy(ids, next)
	return nil
}
