package sharding

import "slices"

const (
	// moveCost is the cost of an extra on a node that does not hold it already.
	moveCost = 2
	// idleCost is the cost of leaving a place on an idle node unused. Being less
	// than a move it only breaks ties: a shard goes to a node that has just
	// joined rather than between two that were there before.
	idleCost = 1
)

// network moves extras from nodes above their target to nodes below it, at the least cost. It is a
// primal-dual minimum-cost flow with Dinic's blocking flows. An extra is a shard left over once
// each node has the floor of its share of a job, and a pick is one job's choice of nodes for its
// extras. A path alternates between nodes and picks: a node passes an extra to the next node, which
// may pass on an extra of another job.
//
// Nodes and picks have prices, and a node's offer to a pick is its price plus
// the cost of the extra there. The invariant is that a pick is on no node whose
// offer is above the pick's price, and on every node whose offer is below it.
// While that holds, no other way to reach the same loads has fewer moves.
// Extras therefore travel only between nodes whose offer equals the price.
type network struct {
	hosts   []host      // by nodeIndex
	round   int         // counts searches
	scratch []nodeIndex // for search and partition
}

// host is a node's state in the network.
type host struct {
	weight int64
	load   int // shards of all jobs
	target int
	busy   bool // it has a shard in the current plan
	price  int32

	// Set by each search.
	depth int32
	picks []*pick // those on this node; only this node's push takes one away
	tried int     // how many of picks are used up
}

func (h *host) excess() int { return h.load - h.target }

// pick is one job's choice of nodes for its extras.
type pick struct {
	pool  *pool
	on    nodeSet // the nodes of pool that have an extra; its length is fixed
	held  nodeSet // the nodes of pool where an extra costs nothing
	cost  int32   // of an extra on any other
	price int32

	// Set by each search.
	depth     int32
	lane      *lane
	triedHeld int32 // how many of held are used up
	triedLane int32 // how many of lane.nodes are used up
}

func newNetwork(nodes []Node) *network {
	net := &network{hosts: make([]host, len(nodes))}
	for n, node := range nodes {
		net.hosts[n].weight = int64(node.Weight)
	}
	return net
}

func (net *network) offer(p *pick, n nodeIndex) int32 {
	if p.held.has(n) {
		return net.hosts[n].price
	}
	return net.hosts[n].price + p.cost
}

// tight reports whether an extra may travel between the pick and the node.
func (net *network) tight(p *pick, n nodeIndex) bool {
	return net.offer(p, n) == p.price
}

// flow brings every node of the part to its target, if it can. If not, the last
// search has reached just the nodes among which the excess is trapped.
func (net *network) flow(pt part) bool {
	over := func(n nodeIndex) bool { return net.hosts[n].excess() > 0 }
	for slices.ContainsFunc(pt.nodes, over) {
		switch {
		case net.search(pt):
			for _, n := range pt.nodes {
				for over(n) {
					if !net.push(n) {
						break
					}
				}
			}
		case net.trapped(pt):
			return false
		default:
			net.raisePrices(pt)
		}
	}
	return true
}

// push sends one extra from a node, one step deeper at a time, to a node below
// its target. It reports whether there was such a path.
func (net *network) push(from nodeIndex) bool {
	h := &net.hosts[from]
	for h.tried < len(h.picks) {
		p := h.picks[h.tried]
		h.tried++
		if p.depth != h.depth || !net.tight(p, from) {
			continue
		}
		if to := net.findReceiver(p); to != noNode {
			p.move(from, to)
			h.load--
			net.hosts[to].load++
			return true
		}
	}
	return false
}

// findReceiver returns a node one step deeper than the pick that has room for one of
// its extras, or has just made room. It returns noNode if there is none.
func (net *network) findReceiver(p *pick) nodeIndex {
	for int(p.triedHeld) < len(p.held) {
		n := p.held[p.triedHeld]
		p.triedHeld++
		if h := &net.hosts[n]; h.depth == p.depth+1 && h.price == p.price && !p.on.has(n) && net.makeRoom(n) {
			return n
		}
	}
	l := p.lane
	if l == nil {
		return noNode
	}
	for i := max(p.triedLane, l.spent); int(i) < len(l.nodes); i++ {
		n := l.nodes[i]
		p.triedLane = i + 1
		if p.on.has(n) {
			continue
		}
		if net.makeRoom(n) {
			return n
		}
		l.retire(i)
	}
	return noNode
}

func (net *network) makeRoom(n nodeIndex) bool {
	return net.hosts[n].excess() < 0 || net.push(n)
}

func (p *pick) move(from, to nodeIndex) {
	i, _ := slices.BinarySearch(p.on, from)
	p.on = slices.Delete(p.on, i, i+1)
	i, _ = slices.BinarySearch(p.on, to)
	p.on = slices.Insert(p.on, i, to)
}

// trapped reports whether no extra can leave the reached nodes at any price.
func (net *network) trapped(pt part) bool {
	outside := map[*pool]int{}
	for _, p := range pt.picks {
		filled := net.countUnreached(p.on)
		if filled == len(p.on) {
			continue
		}
		places, ok := outside[p.pool]
		if !ok {
			places = net.countUnreached(p.pool.nodes)
			outside[p.pool] = places
		}
		if filled < places {
			return false
		}
	}
	return true
}

func (net *network) countUnreached(nodes nodeSet) (count int) {
	for _, n := range nodes {
		if net.hosts[n].depth == unreached {
			count++
		}
	}
	return count
}

// raisePrices raises the price of all that the search reached, which lets the next search take
// paths that cost one more. No step out of the reached set was tight, so the invariant holds.
func (net *network) raisePrices(pt part) {
	for _, n := range pt.nodes {
		if h := &net.hosts[n]; h.depth != unreached {
			h.price++
		}
	}
	for _, p := range pt.picks {
		if p.depth != unreached {
			p.price++
		}
	}
}
