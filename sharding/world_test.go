package sharding_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/sharding"
)

var (
	firstSeed = flag.Uint64("seed", 1, "first seed of each property test")
	seeds     = flag.Uint64("seeds", 400, "number of seeds for each property test")
)

// forSeeds checks a property once for each seed, and names the one that fails.
func forSeeds(t *testing.T, property func(r *rand.Rand)) {
	seed := *firstSeed
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("repeat with -seed %d -seeds 1", seed)
		}
	})
	for ; seed < *firstSeed+*seeds && !t.Failed(); seed++ {
		property(rand.New(rand.NewPCG(seed, 0)))
	}
}

// world is the input of Assign.
type world struct {
	nodes   []sharding.Node
	jobs    []sharding.Job
	current sharding.Plan
}

func (w world) assign(t testing.TB) sharding.Plan {
	t.Helper()
	plan, err := sharding.Assign(w.nodes, w.jobs, w.current)
	require.NoError(t, err)
	return plan
}

// clone shares no memory with w.
func (w world) clone() world {
	c := world{slices.Clone(w.nodes), slices.Clone(w.jobs), maps.Clone(w.current)}
	for i, n := range c.nodes {
		c.nodes[i].Labels = maps.Clone(n.Labels)
	}
	for i, job := range c.jobs {
		c.jobs[i].Selector, c.jobs[i].Nodes = maps.Clone(job.Selector), slices.Clone(job.Nodes)
	}
	for name, ids := range c.current {
		c.current[name] = slices.Clone(ids)
	}
	return c
}

func nodeID(i int) string { return fmt.Sprintf("n%d", i) }

func equalNodes(n int) []sharding.Node {
	nodes := make([]sharding.Node, n)
	for i := range nodes {
		nodes[i].ID = nodeID(i)
	}
	return nodes
}

func equalJobs(n, shards int) []sharding.Job {
	jobs := make([]sharding.Job, n)
	for i := range jobs {
		jobs[i] = sharding.Job{Name: fmt.Sprintf("job-%d", i), Shards: shards}
	}
	return jobs
}

func oneOf[T any](r *rand.Rand, values ...T) T { return values[r.IntN(len(values))] }

func shuffle[T any](r *rand.Rand, s []T) {
	r.Shuffle(len(s), func(i, j int) { s[i], s[j] = s[j], s[i] })
}

// plainWorld has equal nodes, sticky jobs that can run anywhere, and no plan.
func plainWorld(r *rand.Rand) world {
	w := world{nodes: equalNodes(2 + r.IntN(9)), jobs: equalJobs(1+r.IntN(14), 0)}
	most := oneOf(r, 1, 3, 8, 25)
	for i := range w.jobs {
		w.jobs[i].Shards = 1 + r.IntN(most)
	}
	return w
}

// randomWorld adds, each in some worlds only, weights, selectors, declarations
// and other strategies. Its plan is arbitrary, with stale entries of all kinds.
func randomWorld(r *rand.Rand) world {
	w := plainWorld(r)
	weights := oneOf(r, []int{0}, []int{0, 1, 2, 3}, []int{1, 5, 7, sharding.MaxWeight})
	for i := range w.nodes {
		n := &w.nodes[i]
		n.Name, n.Weight = oneOf(r, "x", "y"), oneOf(r, weights...)
		n.Labels = map[string]string{"zone": oneOf(r, "a", "b"), oneOf(r, "gpu", "ssd"): ""}
	}
	someIDs := func(n, from int) []string {
		ids := make([]string, n)
		for i := range ids {
			ids[i] = nodeID(r.IntN(from))
		}
		return ids
	}
	selectors, declarations, strategies := r.IntN(3), r.IntN(4), r.IntN(2)
	andDead := len(w.nodes) + 1
	shared, crowded := someIDs(len(w.nodes), andDead), 1+r.IntN(andDead)
	w.current = sharding.Plan{"deleted": someIDs(2, andDead)}
	for i := range w.jobs {
		job := &w.jobs[i]
		if r.IntN(4) < selectors {
			job.Selector = oneOf(r, []map[string]string{{"zone": "a"}, {"zone": "b"}, {"gpu": ""}, {"zone": "a", "ssd": ""}}...)
		}
		if r.IntN(3) < declarations {
			job.Nodes = oneOf(r, shared, shared[:len(shared)/2], someIDs(r.IntN(5), andDead), someIDs(3, andDead))
		}
		if r.IntN(5) < strategies {
			job.Strategy, _ = sharding.Named(oneOf(r, sharding.AvgAllocation, sharding.Odevity, sharding.RoundRobin))
		}
		w.current[job.Name] = someIDs(oneOf(r, job.Shards, job.Shards, r.IntN(job.Shards+3)), crowded)
	}
	return w
}
