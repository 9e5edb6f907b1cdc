package store

import (
	"context"
	"slices"

	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/registry"
)

// Plan lists a job's shards by the node that should own them.
type Plan map[string][]int

// PutPlan stores the node of each shard; "" is none.
func PutPlan(name string, nodes []string) Edit {
	plan := Plan{}
	for shard, node := range nodes {
		if node != "" {
			plan[node] = append(plan[node], shard)
		}
	}
	return edit(put(planKey(name), plan))
}

// RemovePlan removes the plan of a job that no longer exists.
func RemovePlan(name string) Edit { return edit(registry.Delete(planKey(name))) }

// DecodePlan reads a plan. A corrupt one is empty: it is only advice, and the
// leader writes it again.
func DecodePlan(e Entry) Plan {
	plan, err := decode[Plan]("", e)
	if err != nil {
		return nil
	}
	for _, shards := range plan {
		if slices.ContainsFunc(shards, func(shard int) bool { return !validShard(shard) }) {
			return nil
		}
	}
	return plan
}

// Nodes returns the node of each of a job's shards.
func (p Plan) Nodes(shards int) []string {
	nodes := make([]string, shards)
	for node, indexes := range p {
		for _, i := range indexes {
			if i < shards {
				nodes[i] = node
			}
		}
	}
	return nodes
}

// Plans calls each with every job's plan.
func (s *Store) Plans(ctx context.Context, each func(name string, plan Plan)) error {
	return s.scan(ctx, planDir, func(key string, e Entry) { each(names.Unescape(key[len(planDir):]), DecodePlan(e)) })
}
