package sharding

import "strings"

// The names that [Named] knows.
const (
	// Sticky is the default strategy, described in the package comment.
	Sticky = "sticky"
	// AvgAllocation gives each node an equal block of shards, and the remainder
	// to the first nodes: 8 shards on 3 nodes are [0 1 6] [2 3 7] [4 5].
	AvgAllocation = "AVG_ALLOCATION"
	// Odevity is AvgAllocation with the nodes reversed if Java's hash code of
	// the job's name is even.
	Odevity = "ODEVITY"
	// RoundRobin is AvgAllocation with the nodes rotated left by the absolute
	// value of Java's hash code of the job's name.
	RoundRobin = "ROUND_ROBIN"
)

// Strategy places the shards of one job.
type Strategy interface {
	// Assign returns the ID of one of nodes for each of the job's shards.
	//
	// nodes are the eligible nodes, at least one, ordered by Name then ID, with
	// Weight from 1 to MaxWeight. current has an entry for each shard: its
	// node, or "" if that is not one of nodes. Assign may change both slices
	// but not keep them, and must not change any map or job.Nodes.
	//
	// It should be quick and deterministic, and return current when given its own result, or shards
	// will move every time that the leader makes a plan.
	Assign(job Job, nodes []Node, current []string) []string
}

// StrategyFunc makes a function a [Strategy].
type StrategyFunc func(job Job, nodes []Node, current []string) []string

// Assign calls f.
func (f StrategyFunc) Assign(job Job, nodes []Node, current []string) []string {
	return f(job, nodes, current)
}

// Named returns the built-in strategy with that name, in any letter case, and
// whether there is one. For "" and [Sticky] it is nil, as in [Job.Strategy].
func Named(name string) (Strategy, bool) {
	switch {
	case name == "" || strings.EqualFold(name, Sticky):
		return nil, true
	case strings.EqualFold(name, AvgAllocation):
		return avgAllocation, true
	case strings.EqualFold(name, Odevity):
		return odevity, true
	case strings.EqualFold(name, RoundRobin):
		return roundRobin, true
	}
	return nil, false
}
