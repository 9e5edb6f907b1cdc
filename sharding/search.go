package sharding

// unreached is the depth of a node or pick that the search did not get to.
const unreached = -1

// pool is the nodes that may take an extra of some jobs.
//
// Listing each job's steps to each node would cost jobs × nodes. But all the
// jobs of a pool get the same offer from a node that holds none of their extras,
// so a search goes through the pool once on behalf of them all.
type pool struct {
	nodes nodeSet
	round int // the search that tiers is for
	tiers map[int32]*tier
}

// tier is a pool's nodes of one price.
type tier struct {
	waiting []nodeIndex // those that no pick has stepped to yet
	lane    *lane       // the deepest so far
}

// lane is a tier's nodes of one depth: where the picks one step above may push.
type lane struct {
	depth int32
	nodes []nodeIndex
	spent int32 // nodes[:spent] can take no more
}

// retire stops other picks from trying nodes[i]. The node that takes its place moves towards the
// end, so a pick may try it twice but cannot miss it.
func (l *lane) retire(i int32) {
	l.nodes[i], l.nodes[l.spent] = l.nodes[l.spent], l.nodes[i]
	l.spent++
}

// search gives each node and pick its depth: its distance in tight steps from a
// node above its target. It reports whether it reached a node below its target.
func (net *network) search(pt part) (found bool) {
	net.round++
	queue := net.scratch[:0]
	for _, n := range pt.nodes {
		h := &net.hosts[n]
		h.depth, h.picks, h.tried = unreached, h.picks[:0], 0
		if h.excess() > 0 {
			h.depth = 0
			queue = append(queue, n)
		}
	}
	for _, p := range pt.picks {
		p.depth, p.lane, p.triedHeld, p.triedLane = unreached, nil, 0, 0
		for _, n := range p.on {
			net.hosts[n].picks = append(net.hosts[n].picks, p)
		}
	}
	for i := 0; i < len(queue); i++ {
		h := &net.hosts[queue[i]]
		found = found || h.excess() < 0
		for _, p := range h.picks {
			if p.depth == unreached && net.tight(p, queue[i]) {
				p.depth = h.depth
				queue = net.expand(p, queue)
			}
		}
	}
	net.scratch = queue
	return found
}

// expand appends to queue the unreached nodes that are a tight step from p, and
// gives p its lane.
func (net *network) expand(p *pick, queue []nodeIndex) []nodeIndex {
	depth := p.depth + 1
	for _, n := range p.held {
		if h := &net.hosts[n]; h.depth == unreached && h.price == p.price && !p.on.has(n) {
			h.depth = depth
			queue = append(queue, n)
		}
	}
	t := net.tierOf(p.pool, p.price-p.cost)
	if t == nil {
		return queue
	}
	if t.lane == nil || t.lane.depth != depth {
		t.lane = &lane{depth: depth}
	}
	p.lane = t.lane
	// Only nodes that p is on stay behind, which bounds the next pick's work.
	waiting := t.waiting[:0]
	for _, n := range t.waiting {
		h := &net.hosts[n]
		if h.depth == unreached {
			if p.on.has(n) {
				waiting = append(waiting, n)
				continue
			}
			h.depth = depth
			queue = append(queue, n)
		}
		if h.depth == depth {
			t.lane.nodes = append(t.lane.nodes, n)
		}
	}
	t.waiting = waiting
	return queue
}

// tierOf returns the pool's nodes of that price for this search, or nil.
func (net *network) tierOf(pl *pool, price int32) *tier {
	if pl.round != net.round {
		pl.round, pl.tiers = net.round, map[int32]*tier{}
		for _, n := range pl.nodes {
			t := pl.tiers[net.hosts[n].price]
			if t == nil {
				t = &tier{}
				pl.tiers[net.hosts[n].price] = t
			}
			t.waiting = append(t.waiting, n)
		}
	}
	return pl.tiers[price]
}
