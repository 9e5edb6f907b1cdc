package reconcile

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/job"
	"github.com/rota/rota/sharding"
)

// Strategy finds a strategy among the built-in ones and the user's own.
func Strategy(name string, own map[string]sharding.Strategy) (sharding.Strategy, bool) {
	if strategy, ok := sharding.Named(name); ok {
		return strategy, true
	}
	strategy, ok := own[name]
	return strategy, ok
}

// plan adds an edit for each job whose stored plan is not the right one.
func (p *pass) plan() {
	first := len(p.Edits)
	for name := range p.Plans {
		if p.job(name) == nil {
			p.add(RemovePlan{name})
		}
	}
	if nodes := p.Members.Active(); len(nodes) > 0 {
		p.assign(nodes)
	}
	slices.SortFunc(p.Edits[first:], func(a, b Edit) int { return strings.Compare(a.JobName(), b.JobName()) })
}

func (p *pass) assign(nodes []sharding.Node) {
	jobs := make([]sharding.Job, 0, len(p.Jobs)+len(p.created))
	current := make(sharding.Plan, len(p.Jobs))
	declarations, unknown := p.Members.Declarations(), map[string]bool{}
	for j := range p.allJobs {
		spec := &j.Spec
		if j.Corrupt != nil || j.Deleting || j.Kind == jobstate.Broadcast || spec.Shards < 1 || spec.Shards > job.MaxShards {
			continue
		}
		strategy, ok := Strategy(spec.Strategy, p.Strategies)
		if !ok {
			unknown[spec.Strategy] = true
		}
		eligible := []string{} // Nil would allow every node.
		if d, declared := declarations[j.Name]; declared {
			eligible = *d.nodes
		}
		jobs = append(jobs, sharding.Job{Name: j.Name, Shards: spec.Shards, Strategy: strategy, Selector: spec.Selector, Nodes: eligible})
		if stored, ok := p.Plans[j.Name]; ok {
			current[j.Name] = FitPlan(stored, spec.Shards)
		}
	}

	p.Plan, p.PlanError = sharding.Assign(nodes, jobs, current)
	if len(unknown) > 0 {
		err := fmt.Errorf("this node lacks the strategies %q, and uses sticky instead", slices.Sorted(maps.Keys(unknown)))
		p.PlanError = errors.Join(p.PlanError, err)
	}
	for name, planned := range p.Plan {
		if !slices.Equal(planned, current[name]) {
			p.add(PutPlan{name, planned})
		}
	}
}

// FitPlan cuts or pads a job's stored plan to so many shards.
func FitPlan(nodes []string, shards int) []string {
	if len(nodes) >= shards {
		return nodes[:shards]
	}
	return slices.Concat(nodes, make([]string, shards-len(nodes)))
}
