package queue

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestIndexAgreesWithAMap(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var index dueIndex
		model := map[string]int64{}
		for range 1000 {
			id, due := strconv.Itoa(random.IntN(50)), random.Int64N(100)
			switch was, present := model[id]; random.IntN(3) {
			case 0:
				if index.Add(id, due); !present || due < was {
					model[id] = due
				}
			case 1:
				index.Set(id, due)
				model[id] = due
			default:
				index.Remove(id)
				delete(model, id)
			}
			first, at, ok := index.First()
			require.Equal(t, len(model) > 0, ok, "seed %d", seed)
			if ok {
				require.Equal(t, slices.Min(slices.Collect(maps.Values(model))), at, "seed %d", seed)
				require.Equal(t, model[first], at, "seed %d", seed)
			}
		}
	}
}

func TestIndexShrinksAndKeepsItsOrder(t *testing.T) {
	var index dueIndex
	for i := range 10_000 {
		index.Add(strconv.Itoa(i), int64(i*7919%10_000))
	}
	for want := range int64(10_000) {
		id, due, _ := index.First()
		require.Equal(t, want, due)
		index.Remove(id)
	}
	require.Less(t, cap(index.items), 2000)
}
