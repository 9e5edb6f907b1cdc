package sharding_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/sharding"
)

func TestAssignIsIdempotent(t *testing.T) {
	forSeeds(t, func(r *rand.Rand) {
		w := randomWorld(r)
		w.current = w.assign(t)
		require.Equal(t, w.current, w.assign(t))
	})
}

func TestAssignIgnoresOrderAndSharing(t *testing.T) {
	forSeeds(t, func(r *rand.Rand) {
		w := randomWorld(r)
		other := w.clone()
		shuffle(r, other.nodes)
		shuffle(r, other.jobs)
		for _, job := range other.jobs {
			shuffle(r, job.Nodes)
		}
		require.Equal(t, w.assign(t), other.assign(t))
	})
}

func TestAssignLeavesItsInputsAlone(t *testing.T) {
	forSeeds(t, func(r *rand.Rand) {
		w := randomWorld(r)
		want := w.clone()
		for _, ids := range w.assign(t) {
			clear(ids)
		}
		require.Equal(t, want, w)
	})
}

func TestEligibility(t *testing.T) {
	nodes := []sharding.Node{
		{ID: "a", Labels: map[string]string{"zone": "eu", "gpu": ""}},
		{ID: "b", Labels: map[string]string{"zone": "eu"}},
		{ID: "c"},
	}
	for name, tt := range map[string]struct {
		selector map[string]string
		ids      []string
		want     []string
	}{
		"all":              {want: []string{"a", "b", "c"}},
		"nobody declares":  {ids: []string{}, want: []string{""}},
		"unknown, twice":   {ids: []string{"c", "gone", "c"}, want: []string{"c"}},
		"one label":        {selector: map[string]string{"zone": "eu"}, want: []string{"a", "b"}},
		"empty value":      {selector: map[string]string{"zone": "eu", "gpu": ""}, want: []string{"a"}},
		"no match":         {selector: map[string]string{"zone": "us"}, want: []string{""}},
		"label and listed": {selector: map[string]string{"zone": "eu"}, ids: []string{"b", "c"}, want: []string{"b"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := world{nodes: nodes, jobs: []sharding.Job{{Name: "j", Shards: 3, Selector: tt.selector, Nodes: tt.ids}}}
			require.Equal(t, tt.want, slices.Compact(slices.Sorted(slices.Values(w.assign(t)["j"]))))
		})
	}
}

func TestNothingToPlace(t *testing.T) {
	require.Equal(t, sharding.Plan{}, world{}.assign(t))
	require.Equal(t, sharding.Plan{"job-0": {}}, world{nodes: equalNodes(1), jobs: equalJobs(1, 0)}.assign(t))
	w := world{jobs: equalJobs(1, 2), current: sharding.Plan{"job-0": {"gone", "gone"}}}
	require.Equal(t, sharding.Plan{"job-0": {"", ""}}, w.assign(t))
}

func TestWeightsOutOfRangeAreClamped(t *testing.T) {
	w := world{nodes: equalNodes(2), jobs: equalJobs(1, sharding.MaxWeight+1)}
	w.nodes[0].Weight, w.nodes[1].Weight = -5, math.MaxInt
	require.Equal(t, map[string]int{"n0": 1, "n1": sharding.MaxWeight}, totals(w.assign(t)))
}

func TestBadInputIsReportedAndTheRestPlaced(t *testing.T) {
	plan, err := sharding.Assign(
		[]sharding.Node{{ID: "a", Name: "first"}, {ID: "a", Name: "second"}, {Name: "blank"}},
		[]sharding.Job{
			{Name: "twice", Shards: 2}, {Name: "twice", Shards: 2},
			{Name: "negative", Shards: -1}, {Name: "huge", Shards: math.MaxInt},
		}, nil)
	require.Equal(t, sharding.Plan{"twice": {"a", "a"}, "negative": {}, "huge": {}}, plan)
	for _, name := range []string{"second", "blank", "twice", "negative", "huge"} {
		require.ErrorContains(t, err, `"`+name+`"`)
	}
}
