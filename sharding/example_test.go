package sharding_test

import (
	"fmt"
	"slices"

	"github.com/rota/rota/sharding"
)

// A node that joins takes its share, and no other shard moves.
func ExampleAssign() {
	nodes := []sharding.Node{{ID: "a"}, {ID: "b"}}
	jobs := []sharding.Job{{Name: "settle", Shards: 6}}
	plan, err := sharding.Assign(nodes, jobs, nil)
	fmt.Println(plan["settle"], err)

	plan, err = sharding.Assign(append(nodes, sharding.Node{ID: "c"}), jobs, plan)
	fmt.Println(plan["settle"], err)
	// Output:
	// [a a a b b b] <nil>
	// [a a c b b c] <nil>
}

func ExampleAssign_weightsAndLabels() {
	eu := map[string]string{"region": "eu"}
	nodes := []sharding.Node{{ID: "big", Weight: 3, Labels: eu}, {ID: "small", Labels: eu}, {ID: "us"}}
	fmt.Println(sharding.Assign(nodes, []sharding.Job{{Name: "export", Shards: 4, Selector: eu}}, nil))
	// Output: map[export:[big big big small]] <nil>
}

func ExampleNamed() {
	strategy, _ := sharding.Named(sharding.AvgAllocation)
	nodes := []sharding.Node{{ID: "a"}, {ID: "b"}, {ID: "c"}}
	fmt.Println(sharding.Assign(nodes, []sharding.Job{{Name: "settle", Shards: 8, Strategy: strategy}}, nil))
	// Output: map[settle:[a a b b c c a b]] <nil>
}

// This strategy keeps all of a job's shards on one node for as long as it lives.
func ExampleStrategyFunc() {
	together := sharding.StrategyFunc(func(job sharding.Job, nodes []sharding.Node, current []string) []string {
		id := current[0]
		if id == "" {
			id = nodes[0].ID
		}
		return slices.Repeat([]string{id}, job.Shards)
	})
	nodes := []sharding.Node{{ID: "a"}, {ID: "b"}}
	jobs := []sharding.Job{{Name: "index", Shards: 3, Strategy: together}}
	fmt.Println(sharding.Assign(nodes, jobs, sharding.Plan{"index": {"b"}}))
	// Output: map[index:[b b b]] <nil>
}
