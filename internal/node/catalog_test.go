package node

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/shard"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
)

func declare(t *testing.T, c *catalog, spec job.Spec) error {
	encoded, err := json.Marshal(spec.WithDefaults())
	require.NoError(t, err)
	return c.add(jobstate.Spec{Spec: spec.WithDefaults()}, encoded, shard.Declaration{})
}

func unsent(c *catalog) (pages map[int]string) {
	c.send(func(changed map[int]string) { pages = maps.Clone(changed) })
	return pages
}

func TestReplicasWriteTheSamePagesInWhateverOrderTheyRegister(t *testing.T) {
	a, b := newCatalog(), newCatalog()
	for seed, c := range []*catalog{a, b} {
		for _, i := range rand.New(rand.NewPCG(uint64(seed), 0)).Perm(40) {
			require.NoError(t, declare(t, c, job.Spec{Name: strconv.Itoa(i), Schedule: "@daily", Param: strings.Repeat("x", 1000)}))
		}
	}
	pages := unsent(a)
	require.Greater(t, len(pages), 3)
	require.Equal(t, pages, unsent(b))
	require.Empty(t, unsent(a))

	require.True(t, a.remove("7"))
	stored := a.whenStored()
	require.Len(t, unsent(a), 1, "one change rewrites one page")
	<-stored
	require.Equal(t, len(pages), a.markAllUnsent())
	require.Len(t, unsent(a), len(pages))
}

func TestARefusedJobLeavesNothingInTheCatalog(t *testing.T) {
	c := newCatalog()
	require.NoError(t, declare(t, c, job.Spec{Name: "a", After: []string{"b"}}))
	require.ErrorContains(t, declare(t, c, job.Spec{Name: "a", Schedule: "@daily"}), "already registered")
	require.ErrorContains(t, declare(t, c, job.Spec{Name: "b", After: []string{"a"}}), "After: ")
	require.NoError(t, declare(t, c, job.Spec{Name: "b", Schedule: "@daily"}))
}

func TestOnlyTheOldestNodesWithAcceptedClocksGiveSamples(t *testing.T) {
	changes := map[string]store.Entry{"refused": {Value: []byte(`{"clockRefused":true}`), Revision: 1, Created: 1}}
	for i := range int64(7) {
		changes["n"+strconv.FormatInt(i, 10)] = store.Entry{Value: []byte(`{}`), Revision: 20, Created: 10 - i}
	}
	before, left := new(peers).with(changes)
	require.False(t, left)
	require.Equal(t, []string{"n6", "n5", "n4", "n3", "n2"}, before.clockSources)
	require.False(t, before.hasOlder("n6"))

	after, left := before.with(map[string]store.Entry{"n6": {}})
	require.True(t, left)
	require.Equal(t, []string{"n5", "n4", "n3", "n2", "n1"}, after.clockSources)
	require.True(t, before.alive("n6"))
	require.False(t, after.alive("n6"))
}
