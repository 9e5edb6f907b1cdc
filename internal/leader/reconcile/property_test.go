package reconcile_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/leader/reconcile"
	"github.com/rota/rota/internal/scheduler"
)

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// build is the specs of one version of a service, by job.
type build map[string]string

// A job follows only earlier ones, so there is no cycle.
var jobNames = []string{"a", "b", "c", "d"}

func randomBuild(r *rand.Rand) build {
	b := build{}
	for i, name := range jobNames {
		timing := hourly + []string{"", `,"timeZone":"Asia/Tokyo"`}[r.IntN(2)]
		if i > 0 && r.IntN(3) == 0 {
			timing = fmt.Sprintf(`"after":[%q]`, jobNames[r.IntN(i)])
		}
		if r.IntN(5) > 0 {
			b[name] = spec(name, 1+r.IntN(4), timing)
		}
	}
	return b
}

// Nodes and operators act at random, while the leader's edits are lost or land late. Once
// that stops, the edits must end, and leave what the nodes declare.
func TestEditsConverge(t *testing.T) {
	t.Parallel()
	seen := map[string]bool{}
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, c, nodes := rand.New(rand.NewPCG(seed, 0)), newCluster(t), map[string]build{}
			builds := []build{randomBuild(r), randomBuild(r)}
			var late []reconcile.Edit
			for range 20 {
				c.actAtRandom(r, nodes, builds)
				edits := c.reconcile().Edits
				c.Members.RemoveNode("none") // This drops the cached summary.
				require.Equal(t, edits, c.reconcile().Edits, "one snapshot gives one answer")
				late = slices.DeleteFunc(append(late, edits...), func(edit reconcile.Edit) bool {
					fate := r.IntN(4)
					if fate > 1 {
						c.apply(edit)
					}
					return fate > 0
				})
				for _, edit := range describe(edits) {
					seen[strings.Fields(edit)[0]] = true
				}
			}
			for name := range c.shards {
				for i := range c.shards[name] {
					c.shards[name][i].Owner = ""
				}
			}
			c.converge()
			c.checkAtRest(nodes)
		})
	}
	require.Equal(t, []string{"CreateJob", "FinishResize", "PutJob", "PutPlan", "RemoveJob", "RemovePlan"}, sortedKeys(seen))
}

func (c *cluster) actAtRandom(r *rand.Rand, nodes map[string]build, builds []build) {
	c.Now = c.Now.Add(time.Minute)
	id, name := fmt.Sprint("n", r.IntN(3)), jobNames[r.IntN(len(jobNames))]
	switch action := r.IntN(8); {
	case action < 3:
		nodes[id] = builds[r.IntN(len(builds))]
		c.join(id, slices.Sorted(maps.Values(nodes[id]))...)
	case action == 3:
		delete(nodes, id)
		c.leave(id)
	case c.Jobs[name] == nil:
	case action == 4:
		c.edit(name, func(j *jobstate.Record) { j.Deleting = true })
	case action == 5:
		c.edit(name, func(j *jobstate.Record) {
			*j = j.WithOverride(jobstate.RawSpec{"shards": fmt.Append(nil, 1+r.IntN(4))}, c.Now)
		})
	case action == 6:
		c.edit(name, func(j *jobstate.Record) { *j = j.Pause(c.Now.AddDate(1, 0, 0)) })
	default:
		c.shards[name] = nil
		for i := range c.Jobs[name].Spec.Shards {
			c.shards[name] = append(c.shards[name], scheduler.StoredShard{Index: i, Record: scheduler.Record{Owner: id, Since: noon}})
		}
	}
}

func (c *cluster) checkAtRest(nodes map[string]build) {
	t := c.t
	for _, name := range jobNames {
		var declarers []string
		specs := map[string]bool{}
		for id, b := range nodes {
			if b[name] != "" {
				declarers, specs[b[name]] = append(declarers, id), true
			}
		}
		j := c.Jobs[name]
		if j == nil {
			require.Empty(t, declarers, "%s is missing", name)
			require.NotContains(t, c.Plans, name)
			continue
		}
		record, err := jobstate.DecodeRecord(j.Value)
		require.NoError(t, err)
		require.True(t, !j.Deleting && !j.Resizing && record.Spec.Equal(record.Wanted()), "%s", j.Value)
		require.False(t, j.Paused() && j.Pauses[0].From.After(c.Now), "%s", j.Value)
		if len(specs) > 0 {
			require.Equal(t, len(specs) > 1, j.Disputed, name)
		}
		if len(specs) == 1 {
			require.JSONEq(t, "{"+sortedKeys(specs)[0]+"}", c.encode(map[string]jobstate.RawSpec{name: record.Code()}))
		}
		follows := func(other *reconcile.Job) bool { return slices.Contains(other.Spec.After, name) }
		require.Equal(t, slices.ContainsFunc(slices.Collect(maps.Values(c.Jobs)), follows), j.Followed, name)
		if len(declarers) > 0 {
			require.Subset(t, declarers, reconcile.FitPlan(c.Plans[name], j.Spec.Shards), name)
		}
	}
}
