package engine

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/jobstate"
)

// graph holds, by upstream, the follow-ups that have been registered here.
type graph struct {
	// mu is held through a whole Register, so that two cannot close a cycle between them.
	mu        sync.Mutex
	followers map[string][]string
}

func (g *graph) add(spec jobstate.Spec) {
	for _, upstream := range spec.After {
		if g.followers == nil {
			g.followers = map[string][]string{}
		}
		if !slices.Contains(g.followers[upstream], spec.Name) {
			g.followers[upstream] = append(g.followers[upstream], spec.Name)
		}
	}
}

// checkGraph refuses a job with which it, or a follow-up registered here, could never
// fire. It goes by this node's code alone: etcd may hold the specs that a deploy replaces.
func (e *Engine) checkGraph(spec jobstate.Spec) error {
	if len(spec.After) == 0 && len(e.graph.followers[spec.Name]) == 0 {
		return nil
	}
	lookup := func(name string) (v flow.Vertex, ok bool) {
		if name == spec.Name {
			return flow.Vertex{Spec: spec.Spec, Queue: spec.Queue}, true
		}
		err := json.Unmarshal(e.catalog.spec(name), &v)
		return v, err == nil
	}
	seen := map[string]bool{spec.Name: true}
	for names := []string{spec.Name}; len(names) > 0; names = names[1:] {
		if _, err := flow.Check(names[0], lookup); err != nil && names[0] == spec.Name {
			return fmt.Errorf("After: %w", err)
		} else if err != nil {
			return fmt.Errorf("its follow-up %q could never fire: %w", names[0], err)
		}
		for _, follower := range e.graph.followers[names[0]] {
			if !seen[follower] {
				seen[follower], names = true, append(names, follower)
			}
		}
	}
	return nil
}
