package sharding

import "slices"

// sticky places all the jobs that have no strategy, together.
//
// The spread rule fixes most of a job: each node gets the floor of its share.
// The shards left over are the job's extras, and they go to different nodes
// whose share is not whole. Where they go is the only choice to make, and the
// network makes it.
type sticky struct {
	cluster *cluster
	network *network
	spreads map[spreadKey]*spread
	jobs    []stickyJob
	picks   []pick
	count   []int       // scratch, by node; all zero between jobs
	slab    []nodeIndex // what alloc has left
}

type stickyJob struct {
	spread *spread
	ids    []string    // by shard, the result
	owners []nodeIndex // by shard, the current node or noNode
	extras []nodeIndex // rearranged in place by the network
}

type spreadKey struct {
	group  *group
	shards int
}

// spread is how a number of shards divides over a group.
type spread struct {
	spreadKey
	floors []nodeIndex // each node as many times as the floor of its share
	pool   *pool       // the nodes that may take an extra
	turn   int         // the position in pool that takes the next extra that has no node yet
}

func newSticky(c *cluster, jobs int) *sticky {
	return &sticky{
		cluster: c,
		network: newNetwork(c.nodes),
		spreads: map[spreadKey]*spread{},
		jobs:    make([]stickyJob, 0, jobs),
		picks:   make([]pick, 0, jobs),
		count:   make([]int, len(c.nodes)),
	}
}

// addFixed counts the load of a job that another strategy has placed.
func (s *sticky) addFixed(current, ids []string) {
	for _, id := range current {
		s.owner(id)
	}
	for _, id := range ids {
		s.network.hosts[s.cluster.index(id)].load++
	}
}

// add adds a job whose current placement is ids. place overwrites it.
func (s *sticky) add(g *group, ids []string) {
	job := stickyJob{spread: s.spreadOf(g, len(ids)), ids: ids, owners: s.alloc(len(ids))}
	for shard, id := range ids {
		job.owners[shard] = s.owner(id)
	}
	if extras := len(ids) - len(job.spread.floors); extras > 0 {
		p := s.firstPick(job, extras)
		job.extras = p.on
		s.picks = append(s.picks, p)
	}
	for _, n := range job.spread.floors {
		s.network.hosts[n].load++
	}
	for _, n := range job.extras {
		s.network.hosts[n].load++
	}
	s.jobs = append(s.jobs, job)
}

// owner looks up a node that the current plan names, and notes that it is busy.
func (s *sticky) owner(id string) nodeIndex {
	n := s.cluster.index(id)
	if n != noNode {
		s.network.hosts[n].busy = true
	}
	return n
}

// place balances the totals and writes every job's result.
func (s *sticky) place() {
	picks := make([]*pick, len(s.picks))
	for i := range s.picks {
		picks[i] = &s.picks[i]
	}
	s.network.balance(part{nodes: s.cluster.all.nodes, picks: picks})
	for _, job := range s.jobs {
		s.layOut(job)
	}
}

// share returns the floor of a node's share of the shards, and whether that is
// all of it.
func (s *sticky) share(key spreadKey, n nodeIndex) (floor int, whole bool) {
	scaled := int64(key.shards) * int64(s.cluster.nodes[n].Weight)
	return int(scaled / key.group.weight), scaled%key.group.weight == 0
}

func (s *sticky) spreadOf(g *group, shards int) *spread {
	key := spreadKey{g, shards}
	if sp, ok := s.spreads[key]; ok {
		return sp
	}
	sp := &spread{spreadKey: key, pool: &pool{nodes: make(nodeSet, 0, len(g.nodes))}}
	for _, n := range g.nodes {
		floor, whole := s.share(key, n)
		for range floor {
			sp.floors = append(sp.floors, n)
		}
		if !whole {
			sp.pool.nodes = append(sp.pool.nodes, n)
		}
	}
	s.spreads[key] = sp
	return sp
}

// firstPick places a job's extras with the fewest moves, balanced or not, which is where the
// network must start.
func (s *sticky) firstPick(job stickyJob, extras int) pick {
	sp := job.spread
	p := pick{pool: sp.pool, held: s.holders(job), on: s.alloc(extras), cost: moveCost}
	kept := copy(p.on, p.held)
	if kept == extras {
		return p
	}
	p.price = moveCost
	for kept < extras {
		n := sp.pool.nodes[sp.turn]
		sp.turn = (sp.turn + 1) % len(sp.pool.nodes)
		if !p.held.has(n) {
			p.on[kept] = n
			kept++
		}
	}
	slices.Sort(p.on)
	return p
}

// holders returns the nodes that can take an extra without a move, because
// they already run more of the job than their floor.
func (s *sticky) holders(job stickyJob) nodeSet {
	held := s.alloc(len(job.owners))[:0]
	for _, n := range job.owners {
		if n == noNode {
			continue
		}
		s.count[n]++
		if floor, _ := s.share(job.spread.spreadKey, n); s.count[n] == floor+1 && job.spread.pool.nodes.has(n) {
			held = append(held, n)
		}
	}
	for _, n := range job.owners {
		if n != noNode {
			s.count[n] = 0
		}
	}
	slices.Sort(held)
	return held
}

// layOut turns a job's count for each node into a node for each shard. A node
// keeps as many of its shards as its count allows.
func (s *sticky) layOut(job stickyJob) {
	slots := [...][]nodeIndex{job.spread.floors, job.extras}
	for _, nodes := range slots {
		for _, n := range nodes {
			s.count[n]++
		}
	}
	for shard, n := range job.owners {
		if n != noNode && s.count[n] > 0 {
			s.count[n]--
		} else {
			job.ids[shard] = ""
		}
	}
	shard := 0
	for _, nodes := range slots {
		for _, n := range nodes {
			if s.count[n] > 0 {
				s.count[n]--
				shard += slices.Index(job.ids[shard:], "")
				job.ids[shard] = s.cluster.nodes[n].ID
			}
		}
	}
}

// alloc cuts a slice from a slab, since most jobs need a few tiny ones.
func (s *sticky) alloc(n int) []nodeIndex {
	if len(s.slab) < n {
		s.slab = make([]nodeIndex, max(n, 1024))
	}
	cut := s.slab[:n:n]
	s.slab = s.slab[n:]
	return cut
}
