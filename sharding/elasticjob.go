package sharding

import "unicode/utf16"

// elasticJob is a strategy of ElasticJob 3.0.5. All three distribute shards in the same way,
// ignoring weights and the current plan, and differ in node order.
type elasticJob int

const (
	avgAllocation elasticJob = iota
	odevity
	roundRobin
)

func (e elasticJob) Assign(job Job, nodes []Node, _ []string) []string {
	ids := make([]string, max(job.Shards, 0))
	if len(nodes) > 0 {
		e.distribute(job, len(nodes), func(shard, node int) { ids[shard] = nodes[node].ID })
	}
	return ids
}

// distribute calls assign with each shard and the position of its node among n.
func (e elasticJob) distribute(job Job, n int, assign func(shard, node int)) {
	first, step := 0, 1
	switch hash := int64(javaHash(job.Name)); {
	case e == odevity && hash%2 == 0:
		first, step = n-1, -1
	case e == roundRobin:
		// In Java the absolute value of the least int32 is negative, and
		// ElasticJob throws unless n divides it. 64 bits agree where it does
		// and give an answer where it does not.
		first = int(max(hash, -hash) % int64(n))
	}
	block := job.Shards / n
	for shard := range job.Shards {
		turn := shard - block*n
		if turn < 0 {
			turn = shard / block
		}
		assign(shard, (first+step*turn)%n)
	}
}

// javaHash is Java's String.hashCode, which is defined over UTF-16 code units.
func javaHash(s string) int32 {
	var hash int32
	for _, r := range s {
		if utf16.RuneLen(r) == 2 {
			high, low := utf16.EncodeRune(r)
			hash, r = 31*hash+high, low
		}
		hash = 31*hash + r
	}
	return hash
}
