package sharding_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/sharding"
)

func TestCustomStrategyGetsItsOwnTidyArguments(t *testing.T) {
	calls := 0
	strategy := sharding.StrategyFunc(func(_ sharding.Job, nodes []sharding.Node, current []string) []string {
		calls++
		require.Equal(t, []sharding.Node{
			{ID: "c", Name: "x", Weight: 1}, {ID: "a", Name: "y", Weight: 2}, {ID: "b", Name: "y", Weight: 1},
		}, nodes)
		require.Equal(t, []string{"a", "", "", ""}, current)
		clear(nodes)
		clear(current)
		return []string{"b", "b", "b", "c"}
	})
	declared, was := []string{"a", "b", "c"}, []string{"a", "gone", "d"}
	w := world{
		nodes: []sharding.Node{{ID: "b", Name: "y"}, {ID: "a", Name: "y", Weight: 2}, {ID: "c", Name: "x"}, {ID: "d"}},
		jobs: []sharding.Job{
			{Name: "one", Shards: 4, Strategy: strategy, Nodes: declared},
			{Name: "two", Shards: 4, Strategy: strategy, Nodes: declared},
			{Name: "nowhere", Shards: 1, Strategy: strategy, Nodes: []string{}},
		},
		current: sharding.Plan{"one": was, "two": was},
	}
	require.Equal(t, sharding.Plan{"one": {"b", "b", "b", "c"}, "two": {"b", "b", "b", "c"}, "nowhere": {""}}, w.assign(t))
	require.Equal(t, 2, calls)
	require.Equal(t, []string{"a", "gone", "d"}, was)
}

func TestBrokenStrategyFallsBackToSticky(t *testing.T) {
	answer := func(ids ...string) sharding.StrategyFunc {
		return func(_ sharding.Job, _ []sharding.Node, current []string) []string {
			clear(current)
			return ids
		}
	}
	for reason, strategy := range map[string]sharding.StrategyFunc{
		"panicked: boom":         func(sharding.Job, []sharding.Node, []string) []string { panic("boom") },
		"nil pointer":            nil,
		"placed 0 shards, not 2": answer(),
		"placed 3 shards, not 2": answer("n0", "n0", "n0"),
		`shard 1 to "n2"`:        answer("n0", "n2"),
		`shard 1 to "gone"`:      answer("n0", "gone"),
		`shard 0 to ""`:          answer("", "n0"),
	} {
		t.Run(reason, func(t *testing.T) {
			jobs := equalJobs(2, 2)
			for i := range jobs {
				jobs[i].Strategy, jobs[i].Nodes = strategy, []string{"n0", "n1"}
			}
			current := sharding.Plan{"job-0": {"n1", "n0"}, "job-1": {"n0", "n1"}}
			plan, err := sharding.Assign(equalNodes(3), jobs, current)
			require.Equal(t, current, plan)
			for _, want := range []string{reason, `"job-0"`, `"job-1"`} {
				require.ErrorContains(t, err, want)
			}
		})
	}
}
