package sharding_test

import (
	"math"
	"slices"

	"github.com/rota/rota/sharding"
)

// commonWeight is a multiple of every weight that the generator uses.
const commonWeight = 21_000

// score ranks plans that are spread correctly. Less is better.
type score struct {
	unevenness int // the sum of total²/weight, times commonWeight
	moves      int // shards that are not where they were
}

func weightOf(n sharding.Node) int { return max(n.Weight, 1) }

func isEligible(job sharding.Job, n sharding.Node) bool {
	for key, want := range job.Selector {
		if got, ok := n.Labels[key]; !ok || got != want {
			return false
		}
	}
	return job.Nodes == nil || slices.Contains(job.Nodes, n.ID)
}

// shareBounds returns how few and how many of the job's shards n may get.
func shareBounds(job sharding.Job, nodes []sharding.Node, n sharding.Node) (low, high int) {
	if !isEligible(job, n) {
		return 0, 0
	}
	total := 0
	for _, other := range nodes {
		if isEligible(job, other) {
			total += weightOf(other)
		}
	}
	scaled := job.Shards * weightOf(n)
	return scaled / total, (scaled + total - 1) / total
}

func count(ids []string, id string) (n int) {
	for _, other := range ids {
		if other == id {
			n++
		}
	}
	return n
}

func totals(plan sharding.Plan) map[string]int {
	sum := map[string]int{}
	for _, ids := range plan {
		for _, id := range ids {
			sum[id]++
		}
	}
	return sum
}

// before returns where the job's shards were, one entry for each.
func (w world) before(job sharding.Job) []string {
	ids := make([]string, job.Shards)
	copy(ids, w.current[job.Name])
	return ids
}

// scoreOf scores a plan. It counts a move of a sticky job's shard only if it is
// to a node for which counts is true.
func (w world) scoreOf(plan sharding.Plan, counts func(id string) bool) (s score) {
	sum := totals(plan)
	for _, n := range w.nodes {
		s.unevenness += sum[n.ID] * sum[n.ID] * commonWeight / weightOf(n)
	}
	for _, job := range w.jobs {
		for shard, was := range w.before(job) {
			if id := plan[job.Name][shard]; job.Strategy == nil && id != "" && id != was && counts(id) {
				s.moves++
			}
		}
	}
	return s
}

func anyNode(string) bool { return true }

// bestScore finds the least score by a textbook minimum-cost flow, with an edge
// for every shard that a node could take. It reads from plan only the jobs that
// are not sticky.
func (w world) bestScore(plan sharding.Plan, counts func(id string) bool) score {
	const source, sink, levelFirst = 0, 1, 10_000
	g := graph{vertices: 2 + len(w.nodes) + len(w.jobs)}
	fixed, offered := make([]int, len(w.nodes)), make([]int, len(w.nodes))
	cost := 0
	for j, job := range w.jobs {
		vertex, left, was := 2+len(w.nodes)+j, job.Shards, w.before(job)
		for i, n := range w.nodes {
			if job.Strategy != nil {
				fixed[i] += count(plan[job.Name], n.ID)
				continue
			}
			low, high := shareBounds(job, w.nodes, n)
			for k := 1; k <= high; k++ {
				move := 0
				if k > count(was, n.ID) && counts(n.ID) {
					move = 1
				}
				if k <= low {
					cost += move
					fixed[i]++
					left--
				} else {
					g.add(vertex, 2+i, move)
					offered[i]++
				}
			}
		}
		for range left {
			g.add(source, vertex, 0)
		}
	}
	for i, n := range w.nodes {
		unit := levelFirst * commonWeight / weightOf(n)
		cost += fixed[i] * fixed[i] * unit
		for k := fixed[i] + 1; k <= fixed[i]+offered[i]; k++ {
			g.add(2+i, sink, (2*k-1)*unit)
		}
	}
	cost += g.minCostMaxFlow(source, sink)
	return score{cost / levelFirst, cost % levelFirst}
}

// graph has edges of capacity one. Using an edge turns it round.
type graph struct {
	vertices int
	edges    []edge
}

type edge struct{ from, to, cost int }

func (g *graph) add(from, to, cost int) { g.edges = append(g.edges, edge{from, to, cost}) }

func (g *graph) minCostMaxFlow(source, sink int) (cost int) {
	for {
		dist, via := slices.Repeat([]int{math.MaxInt}, g.vertices), make([]int, g.vertices)
		dist[source] = 0
		for changed := true; changed; {
			changed = false
			for i, e := range g.edges {
				if dist[e.from] != math.MaxInt && dist[e.from]+e.cost < dist[e.to] {
					dist[e.to], via[e.to], changed = dist[e.from]+e.cost, i, true
				}
			}
		}
		if dist[sink] == math.MaxInt {
			return cost
		}
		cost += dist[sink]
		for v := sink; v != source; {
			e := g.edges[via[v]]
			g.edges[via[v]], v = edge{e.to, e.from, -e.cost}, e.from
		}
	}
}
