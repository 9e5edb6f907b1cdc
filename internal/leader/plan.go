package leader

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
	"github.com/rota/rota/sharding"
)

type planState struct {
	entry store.Entry
	// nodes is the entry decoded, or nil.
	nodes []string
}

func (p *planState) forShards(shards int) []string {
	if len(p.nodes) != shards {
		p.nodes = store.DecodePlan(p.entry).Nodes(shards)
	}
	return p.nodes
}

// plan returns the plans that differ from what is stored.
func (l *leader) plan() (edits []store.Edit) {
	for name := range l.plans {
		if l.jobs[name] == nil {
			edits = append(edits, store.RemovePlan(name))
		}
	}
	if len(l.members.active) == 0 {
		return edits // Nobody is left to follow a plan.
	}

	jobs := make([]sharding.Job, 0, len(l.jobs))
	current := make(sharding.Plan, len(l.jobs))
	unknown := map[string]bool{}
	for name, j := range l.jobs {
		spec := j.view.Spec
		if j.view.corrupt || j.view.Deleting || spec.Broadcast || spec.Shards < 1 || spec.Shards > job.MaxShards {
			continue
		}
		strategy, ok := Strategy(spec.Strategy, l.Strategies)
		if !ok {
			unknown[spec.Strategy] = true
		}
		nodes := []string{}
		if d, declared := l.members.declared[name]; declared {
			nodes = *d.by
		}
		jobs = append(jobs, sharding.Job{Name: name, Shards: spec.Shards, Strategy: strategy, Selector: spec.Selector, Nodes: nodes})
		if p := l.plans[name]; p != nil {
			current[name] = p.forShards(spec.Shards)
		}
	}

	next, err := sharding.Assign(l.members.active, jobs, current)
	if len(unknown) > 0 {
		err = errors.Join(err, fmt.Errorf("this node lacks the strategies %q, and uses sticky instead", slices.Sorted(maps.Keys(unknown))))
	}
	l.Warnings.Set(topic+"placement", err)
	l.planned = next
	for name, nodes := range next {
		if !slices.Equal(nodes, current[name]) {
			edits = append(edits, store.PutPlan(name, nodes))
		}
	}
	return edits
}
