package sharding

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// nodeIndex is a position in cluster.nodes.
type nodeIndex int32

const noNode nodeIndex = -1

// nodeSet is a set of nodes in ascending order.
type nodeSet []nodeIndex

func (s nodeSet) has(n nodeIndex) bool {
	_, ok := slices.BinarySearch(s, n)
	return ok
}

// group is a set of eligible nodes. Equal sets are one group, so that work on a
// set is done once, and the plan cannot depend on which jobs share a slice.
type group struct {
	nodes    nodeSet
	weight   int64
	selected map[string]*group // subgroups, by encoded selector
}

type label struct{ key, value string }

// sliceID identifies a slice without reading it.
type sliceID struct {
	first *string
	len   int
}

// cluster knows the nodes, and which of them may run a job.
type cluster struct {
	nodes    []Node // by Name then ID, with weights in range
	byID     map[string]nodeIndex
	byLabel  map[label]nodeSet
	all      *group
	groups   map[string]*group // by encoded members
	declared map[sliceID]*group

	key       []byte   // scratch
	labelKeys []string // scratch
}

// newCluster always returns a cluster. The error names the nodes left out.
func newCluster(nodes []Node) (*cluster, error) {
	c := &cluster{
		nodes:    make([]Node, 0, len(nodes)),
		byID:     make(map[string]nodeIndex, len(nodes)),
		byLabel:  map[label]nodeSet{},
		groups:   map[string]*group{},
		declared: map[sliceID]*group{},
	}
	sorted := slices.Clone(nodes)
	slices.SortStableFunc(sorted, func(a, b Node) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.ID, b.ID))
	})
	var all nodeSet
	var errs []error
	for _, node := range sorted {
		if _, repeated := c.byID[node.ID]; repeated || node.ID == "" {
			errs = append(errs, fmt.Errorf("sharding: node %q left out: ID %q is empty or repeated", node.Name, node.ID))
			continue
		}
		n := nodeIndex(len(c.nodes))
		node.Weight = min(max(node.Weight, 1), MaxWeight)
		c.nodes = append(c.nodes, node)
		c.byID[node.ID] = n
		all = append(all, n)
		for key, value := range node.Labels {
			l := label{key, value}
			c.byLabel[l] = append(c.byLabel[l], n)
		}
	}
	c.all = c.intern(all)
	return c, errors.Join(errs...)
}

// index returns the node with that ID, or noNode.
func (c *cluster) index(id string) nodeIndex {
	if n, ok := c.byID[id]; ok {
		return n
	}
	return noNode
}

// eligible returns the nodes that declare the job and match its selector.
func (c *cluster) eligible(job *Job) *group {
	g := c.declaring(job.Nodes)
	if len(job.Selector) == 0 {
		return g
	}
	c.encodeSelector(job.Selector)
	sub, ok := g.selected[string(c.key)]
	if !ok {
		key := string(c.key)
		sub = c.intern(c.matching(g.nodes, job.Selector))
		if g.selected == nil {
			g.selected = map[string]*group{}
		}
		g.selected[key] = sub
	}
	return sub
}

func (c *cluster) declaring(ids []string) *group {
	if ids == nil {
		return c.all
	}
	if len(ids) == 0 {
		return c.intern(nil)
	}
	slice := sliceID{&ids[0], len(ids)}
	g, ok := c.declared[slice]
	if !ok {
		nodes := make(nodeSet, 0, len(ids))
		for _, id := range ids {
			if n := c.index(id); n != noNode {
				nodes = append(nodes, n)
			}
		}
		slices.Sort(nodes)
		g = c.intern(slices.Compact(nodes))
		c.declared[slice] = g
	}
	return g
}

// matching returns those of nodes that carry every label of selector. It starts
// from the smallest set, so that pinning a job to one node reads one node.
func (c *cluster) matching(nodes nodeSet, selector map[string]string) nodeSet {
	sets := []nodeSet{nodes}
	for key, value := range selector {
		sets = append(sets, c.byLabel[label{key, value}])
	}
	slices.SortFunc(sets, func(a, b nodeSet) int { return len(a) - len(b) })
	matches := slices.Clone(sets[0])
	for _, set := range sets[1:] {
		matches = slices.DeleteFunc(matches, func(n nodeIndex) bool { return !set.has(n) })
	}
	return matches
}

// encodeSelector sets c.key to bytes that only an equal selector gives.
func (c *cluster) encodeSelector(selector map[string]string) {
	c.key, c.labelKeys = c.key[:0], c.labelKeys[:0]
	for key := range selector {
		c.labelKeys = append(c.labelKeys, key)
	}
	slices.Sort(c.labelKeys)
	for _, key := range c.labelKeys {
		for _, s := range [...]string{key, selector[key]} {
			c.key = append(binary.AppendUvarint(c.key, uint64(len(s))), s...)
		}
	}
}

// intern returns the one group of these nodes.
func (c *cluster) intern(nodes nodeSet) *group {
	c.key = c.key[:0]
	for _, n := range nodes {
		c.key = binary.AppendUvarint(c.key, uint64(n))
	}
	g, ok := c.groups[string(c.key)]
	if !ok {
		g = &group{nodes: nodes}
		for _, n := range nodes {
			g.weight += int64(c.nodes[n].Weight)
		}
		c.groups[string(c.key)] = g
	}
	return g
}
