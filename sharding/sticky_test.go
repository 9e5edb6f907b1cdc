package sharding_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/sharding"
)

// requireSpread checks that the plan is complete and each sticky job is spread.
func requireSpread(t *testing.T, w world, plan sharding.Plan) {
	t.Helper()
	require.Len(t, plan, len(w.jobs))
	for _, job := range w.jobs {
		ids, placed, runnable := plan[job.Name], 0, false
		require.Len(t, ids, job.Shards)
		for _, n := range w.nodes {
			if !isEligible(job, n) {
				continue
			}
			got := count(ids, n.ID)
			placed, runnable = placed+got, true
			if low, high := shareBounds(job, w.nodes, n); job.Strategy == nil && (got < low || got > high) {
				t.Fatalf("%s has %d shards of %s, want %d to %d", n.ID, got, job.Name, low, high)
			}
		}
		if !runnable {
			placed = count(ids, "")
		}
		require.Equal(t, job.Shards, placed, "%s is on %q", job.Name, ids)
	}
}

// requireBest checks all three rules, and returns the plan.
func requireBest(t *testing.T, w world) sharding.Plan {
	t.Helper()
	plan := w.assign(t)
	requireSpread(t, w, plan)
	require.Equal(t, w.bestScore(plan, anyNode), w.scoreOf(plan, anyNode))
	return plan
}

func TestStickyIsBestFromAnyPlan(t *testing.T) {
	forSeeds(t, func(r *rand.Rand) { requireBest(t, randomWorld(r)) })
}

// A shard that has lost its node or never had one is a move in every plan, so
// the fewest moves means that no other shard moves unless it must.
func TestStickyIsBestAfterAChange(t *testing.T) {
	for name, change := range map[string]func(w world) (before, after world){
		"leave":      func(w world) (world, world) { return w, world{nodes: w.nodes[1:], jobs: w.jobs} },
		"join":       func(w world) (world, world) { return world{nodes: w.nodes[1:], jobs: w.jobs}, w },
		"add job":    func(w world) (world, world) { return world{nodes: w.nodes, jobs: w.jobs[1:]}, w },
		"delete job": func(w world) (world, world) { return w, world{nodes: w.nodes, jobs: w.jobs[1:]} },
	} {
		t.Run(name, func(t *testing.T) {
			forSeeds(t, func(r *rand.Rand) {
				before, after := change(randomWorld(r))
				after.current = before.assign(t)
				requireBest(t, after)
			})
		})
	}
}

func TestJoinMovesShardsOnlyToTheJoinerWherePossible(t *testing.T) {
	forSeeds(t, func(r *rand.Rand) {
		w := oneOf(r, plainWorld, randomWorld)(r)
		shuffle(r, w.nodes)
		w.current = world{nodes: w.nodes[1:], jobs: w.jobs}.assign(t)
		plan := w.assign(t)
		// Assign cannot tell the joiner from another node that has no shard.
		loads := totals(w.current)
		busy := func(id string) bool { return loads[id] > 0 }
		require.Equal(t, w.bestScore(plan, busy), w.scoreOf(plan, busy))
	})
}

func TestEqualNodesDifferByAtMostOne(t *testing.T) {
	forSeeds(t, func(r *rand.Rand) {
		w := plainWorld(r)
		sum := totals(w.assign(t))
		var loads []int
		for _, n := range w.nodes {
			loads = append(loads, sum[n.ID])
		}
		require.LessOrEqual(t, slices.Max(loads)-slices.Min(loads), 1)
	})
}

func TestAddingAJobToEqualNodesMovesNoOther(t *testing.T) {
	forSeeds(t, func(r *rand.Rand) {
		w := plainWorld(r)
		shuffle(r, w.jobs)
		w.current = world{nodes: w.nodes, jobs: w.jobs[1:]}.assign(t)
		plan := w.assign(t)
		delete(plan, w.jobs[0].Name)
		require.Equal(t, w.current, plan)
	})
}

func TestTotalsFollowWeights(t *testing.T) {
	w := world{nodes: equalNodes(3), jobs: equalJobs(60, 1)}
	w.nodes[1].Weight, w.nodes[2].Weight = 2, 3
	require.Equal(t, map[string]int{"n0": 10, "n1": 20, "n2": 30}, totals(w.assign(t)))
}

func TestTotalsCountOtherStrategies(t *testing.T) {
	w := world{nodes: equalNodes(3), jobs: equalJobs(12, 1)}
	for i := range 4 {
		w.jobs[i].Strategy, _ = sharding.Named(sharding.AvgAllocation)
	}
	require.Equal(t, map[string]int{"n0": 4, "n1": 4, "n2": 4}, totals(w.assign(t)))
}

func TestLoadCrossesNodesThatShareNoJob(t *testing.T) {
	w := world{nodes: equalNodes(3), jobs: equalJobs(3, 1)}
	w.jobs[0].Nodes = []string{"n0"}
	w.jobs[1].Nodes = []string{"n0", "n1"}
	w.jobs[2].Nodes = []string{"n1", "n2"}
	w.current = sharding.Plan{"job-0": {"n0"}, "job-1": {"n0"}, "job-2": {"n1"}}
	require.Equal(t, sharding.Plan{"job-0": {"n0"}, "job-1": {"n1"}, "job-2": {"n2"}}, w.assign(t))
}

func TestLargeClusterMovesOnlyWhatItMust(t *testing.T) {
	for _, jobs := range [][]sharding.Job{equalJobs(10_000, 1), equalJobs(250, 40), equalJobs(10, 1000)} {
		nodes := equalNodes(101)
		w := world{nodes: nodes, jobs: jobs, current: world{nodes: nodes[:100], jobs: jobs}.assign(t)}
		joined := w.assign(t)
		require.Equal(t, 99, w.scoreOf(joined, anyNode).moves)
		require.Equal(t, 99, totals(joined)["n100"])

		w = world{nodes: nodes[:100], jobs: jobs, current: joined}
		left := w.assign(t)
		require.Equal(t, 99, w.scoreOf(left, anyNode).moves)
		require.Equal(t, slices.Repeat([]int{100}, 100), slices.Collect(maps.Values(totals(left))))
	}
}
