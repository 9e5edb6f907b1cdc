package sharding

import (
	"cmp"
	"slices"
)

// part is a set of nodes, and the picks that can move extras among them.
type part struct {
	nodes nodeSet
	picks []*pick
}

// balance rearranges the picks to minimise the sum of load²/weight and, subject to that, the number
// of moves.
//
// It aims at the loads that would be ideal if any extra could go anywhere. When those are out of
// reach, some nodes are left with load that they cannot shed. No balanced plan gives them more, so
// they and the rest are balanced separately. This is the decomposition algorithm for separable
// convex costs.
func (net *network) balance(pt part) {
	if len(pt.picks) == 0 {
		return
	}
	filler := net.setTargets(pt.nodes)
	net.addLoad(filler.on, 1)
	reached := net.flow(part{pt.nodes, append(pt.picks, filler)})
	net.addLoad(filler.on, -1)
	if !reached {
		heavy, light := net.split(pt)
		net.balance(heavy)
		net.balance(light)
	}
}

func (net *network) addLoad(nodes nodeSet, delta int) {
	for _, n := range nodes {
		net.hosts[n].load += delta
	}
}

// setTargets divides the nodes' load among them by weight.
//
// Nodes often tie for the last shards, and which of them should get one fewer depends on what would
// have to move. So each gets the higher target, and the returned pick, a job that does not exist,
// fills the spare places.
func (net *network) setTargets(nodes nodeSet) (filler *pick) {
	var total int64
	for _, n := range nodes {
		total += int64(net.hosts[n].load)
	}
	mark := net.waterMark(nodes, total)
	spare := -total
	var tied nodeSet
	for _, n := range nodes {
		h := &net.hosts[n]
		target := capacity(h.weight, mark)
		h.target = int(target)
		spare += target
		if capacity(h.weight, mark-1) < target {
			tied = append(tied, n)
		}
	}
	return net.newFiller(tied, int(spare))
}

// newFiller returns a pick with spare extras among the tied nodes.
func (net *network) newFiller(tied nodeSet, spare int) *pick {
	idle := func(n nodeIndex) bool { return !net.hosts[n].busy }
	p := &pick{pool: &pool{nodes: tied}, held: slices.DeleteFunc(slices.Clone(tied), idle), cost: idleCost}
	// Like any pick it must start on the lowest offers. Among those, the
	// emptiest nodes leave the least to do.
	on := slices.Clone(tied)
	slices.SortStableFunc(on, func(a, b nodeIndex) int {
		return cmp.Or(
			cmp.Compare(net.offer(p, a), net.offer(p, b)),
			cmp.Compare(net.hosts[a].excess(), net.hosts[b].excess()),
		)
	})
	if spare > 0 {
		p.on, p.price = on[:spare], net.offer(p, on[spare-1])
		slices.Sort(p.on)
	}
	return p
}

// markScale makes marks whole numbers. Two different fractions with weights as
// denominators are at least 1/markScale apart, so they never share a mark.
const markScale = MaxWeight * MaxWeight

// capacity returns how many shards a node takes below a mark of at least 0. Its
// kth shard adds (2k-1)/weight to the sum of load²/weight, and is taken if that
// is less than mark/markScale.
func capacity(weight, mark int64) int64 {
	return (mark*weight + markScale - 1) / (2 * markScale)
}

// waterMark returns the lowest mark below which the nodes take total shards.
func (net *network) waterMark(nodes nodeSet, total int64) int64 {
	low, high := int64(1), 2*total*markScale
	for low < high {
		mid := low + (high-low)/2
		var taken int64
		for _, n := range nodes {
			taken += capacity(net.hosts[n].weight, mid)
		}
		if taken < total {
			low = mid + 1
		} else {
			high = mid
		}
	}
	return low
}

// split divides a part into the nodes that the last search reached and the
// rest. It reorders each pick in place, so a job still finds all its extras in
// the slice that it gave.
func (net *network) split(pt part) (heavy, light part) {
	heavy.nodes, light.nodes = net.partition(slices.Clone(pt.nodes))
	type halves struct{ heavy, light pool }
	pools := map[*pool]*halves{}
	for _, p := range pt.picks {
		pair := pools[p.pool]
		if pair == nil {
			pair = &halves{}
			pair.heavy.nodes, pair.light.nodes = net.partition(p.pool.nodes)
			pools[p.pool] = pair
		}
		// A pick with extras on the heavy side has filled the light side, or
		// the search would have gone on. So at most one side has a choice left.
		onHeavy, onLight := net.partition(p.on)
		heldHeavy, heldLight := net.partition(p.held)
		if len(onHeavy) > 0 {
			p.pool, p.on, p.held = &pair.heavy, onHeavy, heldHeavy
			heavy.picks = append(heavy.picks, p)
		} else {
			p.pool, p.on, p.held = &pair.light, onLight, heldLight
			light.picks = append(light.picks, p)
		}
	}
	return heavy, light
}

// partition reorders nodes in place into two sets: those that the last search
// reached, and the rest.
func (net *network) partition(nodes []nodeIndex) (reached, rest nodeSet) {
	reached, net.scratch = nodes[:0], net.scratch[:0]
	for _, n := range nodes {
		if net.hosts[n].depth != unreached {
			reached = append(reached, n)
		} else {
			net.scratch = append(net.scratch, n)
		}
	}
	rest = nodes[len(reached):]
	copy(rest, net.scratch)
	return reached, rest
}
