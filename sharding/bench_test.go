package sharding_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/rota/rota/sharding"
)

// BenchmarkAssign is named jobs x shards on nodes / kind of cluster / change.
func BenchmarkAssign(b *testing.B) {
	for _, size := range []struct{ jobs, shards, nodes int }{
		{100_000, 1, 1000}, {1000, 100, 1000}, {10, 10_000, 1000}, {20_000, 1, 3},
	} {
		for _, kind := range benchKinds {
			b.Run(fmt.Sprintf("%dx%don%d/%s", size.jobs, size.shards, size.nodes, kind.name), func(b *testing.B) {
				r := rand.New(rand.NewPCG(1, 0))
				w := world{nodes: equalNodes(size.nodes), jobs: equalJobs(size.jobs, size.shards)}
				kind.prepare(r, w)
				shuffle(r, w.jobs)
				benchmarkChanges(b, w)
			})
		}
	}
}

var benchKinds = []struct {
	name    string
	prepare func(*rand.Rand, world)
}{
	{"equal", func(*rand.Rand, world) {}},
	{"weighted", func(r *rand.Rand, w world) {
		for i := range w.nodes {
			w.nodes[i].Weight = 1 + r.IntN(16)
		}
	}},
	{"zoned", func(r *rand.Rand, w world) {
		zone := func(z int) map[string]string { return map[string]string{"zone": strconv.Itoa(z)} }
		zones := []map[string]string{zone(0), zone(1), zone(2), zone(3), zone(4)}
		for i := range w.nodes {
			w.nodes[i].Labels = zones[i%len(zones)]
		}
		for i := range w.jobs {
			w.jobs[i].Selector = zones[r.IntN(1+r.IntN(len(zones)))]
		}
	}},
	{"deploying", func(r *rand.Rand, w world) {
		var ids []string
		for _, n := range w.nodes {
			ids = append(ids, n.ID)
		}
		for i := range w.jobs {
			w.jobs[i].Nodes = oneOf(r, ids, ids[:len(ids)/3], ids[len(ids)/3:])
		}
	}},
	{"roundrobin", func(_ *rand.Rand, w world) {
		for i := range w.jobs {
			w.jobs[i].Strategy, _ = sharding.Named(sharding.RoundRobin)
		}
	}},
}

func benchmarkChanges(b *testing.B, w world) {
	all := w.nodes
	for _, change := range []struct {
		name          string
		before, after []sharding.Node
	}{
		{"first", nil, all},
		{"none", all, all},
		{"join", all[1:], all},
		{"leave", all, all[1:]},
		{"double", all[:len(all)/2], all},
		{"fromone", all[:1], all},
	} {
		b.Run(change.name, func(b *testing.B) {
			next := world{change.after, w.jobs, world{nodes: change.before, jobs: w.jobs}.assign(b)}
			b.ReportAllocs()
			for b.Loop() {
				next.assign(b)
			}
		})
	}
}
