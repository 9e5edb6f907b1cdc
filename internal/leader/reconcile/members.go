package reconcile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/rota/rota/sharding"
)

// Members is the registered nodes and the specs that they declare. The zero value is empty.
//
// Replicas of one build declare the same pages of specs. So each distinct page is decoded
// once, and nodes with the same pages are handled as one group.
type Members struct {
	nodes map[string]Node
	// pages is by node ID and page number, and distinct by content.
	pages    map[string]map[int]*page
	distinct map[string]*page
	// summary caches what follows from the fields above. Nil means out of date.
	summary *summary
}

// Node is a registered node.
type Node struct {
	sharding.Node
	// Pages is how many pages it declares. It is left out until all have arrived.
	Pages int
	// A draining node gets no shards. Its specs still count, since it may be running them.
	Draining bool
	// An outdated node knows only an older storage format. It gets no shards, and its specs do not count.
	Outdated bool
}

// Declaration is what the live nodes declare for one job.
type Declaration struct {
	Spec json.RawMessage
	// Disputed means that they declare different specs, of which Spec is one.
	Disputed bool
	// nodes lists the declaring nodes. Jobs that the same nodes declare share one list.
	nodes *[]string
}

type page struct {
	content string
	specs   map[string]json.RawMessage
	users   int
}

// summary never changes once it is made, so a caller may keep its parts.
type summary struct {
	alive        map[string]bool
	active       []sharding.Node
	declarations map[string]Declaration
}

// SetNode adds or replaces a node, and reports whether it is new.
func (m *Members) SetNode(n Node) (isNew bool) {
	if m.nodes == nil {
		m.nodes = map[string]Node{}
	}
	_, known := m.nodes[n.ID]
	m.nodes[n.ID], m.summary = n, nil
	return !known
}

// RemoveNode removes a node, but not its pages.
func (m *Members) RemoveNode(id string) {
	delete(m.nodes, id)
	m.summary = nil
}

// RemovePage removes a page, if it is there.
func (m *Members) RemovePage(node string, number int) {
	p := m.pages[node][number]
	if p == nil {
		return
	}
	m.summary = nil
	p.users--
	if p.users == 0 {
		delete(m.distinct, p.content)
	}
	delete(m.pages[node], number)
	if len(m.pages[node]) == 0 {
		delete(m.pages, node)
	}
}

// SetPage adds or replaces a page, which is a JSON object from job name to spec.
func (m *Members) SetPage(node string, number int, content []byte) {
	if m.pages == nil {
		m.pages, m.distinct = map[string]map[int]*page{}, map[string]*page{}
	}
	m.RemovePage(node, number)
	m.summary = nil
	p := m.distinct[string(content)]
	if p == nil {
		p = &page{content: string(content)}
		_ = json.Unmarshal(content, &p.specs) // A corrupt page declares nothing.
		m.distinct[p.content] = p
	}
	p.users++
	if m.pages[node] == nil {
		m.pages[node] = map[int]*page{}
	}
	m.pages[node][number] = p
}

// PagesMissing reports whether some node's pages have not all arrived.
func (m *Members) PagesMissing() bool {
	for id, n := range m.nodes {
		if len(m.pages[id]) < n.Pages {
			return true
		}
	}
	return false
}

// DistinctPages is a measure of how many jobs are declared.
func (m *Members) DistinctPages() int { return len(m.distinct) }

// Active returns the nodes that can get shards, in order of ID.
func (m *Members) Active() []sharding.Node { return m.summarize().active }

// Declarations returns the declarations by job. Later changes leave the map as it is.
func (m *Members) Declarations() map[string]Declaration { return m.summarize().declarations }

func (m *Members) summarize() *summary {
	if m.summary != nil {
		return m.summary
	}
	m.summary = &summary{alive: map[string]bool{}, declarations: map[string]Declaration{}}
	groups := map[string][]string{}
	for _, id := range slices.Sorted(maps.Keys(m.nodes)) {
		m.summary.alive[id] = true
		n, pages := m.nodes[id], m.pages[id]
		if len(pages) < n.Pages || n.Outdated {
			continue
		}
		if !n.Draining {
			m.summary.active = append(m.summary.active, n.Node)
		}
		var signature []byte
		for _, number := range slices.Sorted(maps.Keys(pages)) {
			signature = fmt.Appendf(signature, "%p", pages[number])
		}
		groups[string(signature)] = append(groups[string(signature)], id)
	}
	for _, group := range slices.SortedFunc(maps.Values(groups), slices.Compare) {
		m.summary.addGroup(group, m.pages[group[0]])
	}
	return m.summary
}

// addGroup adds the declarations of nodes that have the same pages.
func (s *summary) addGroup(group []string, pages map[int]*page) {
	// withGroup maps a list of nodes to that list with the group added.
	withGroup := map[*[]string]*[]string{nil: &group}
	for _, number := range slices.Sorted(maps.Keys(pages)) {
		for name, spec := range pages[number].specs {
			d, known := s.declarations[name]
			if withGroup[d.nodes] == nil {
				withGroup[d.nodes] = new(slices.Concat(*d.nodes, group))
			}
			s.declarations[name] = Declaration{spec, d.Disputed || known && !bytes.Equal(d.Spec, spec), withGroup[d.nodes]}
		}
	}
}
