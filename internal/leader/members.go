package leader

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/sharding"
)

// members is who is registered and what they declare.
//
// Replicas of one build declare the same pages, so pages are read once by
// content, and nodes with the same pages are surveyed as one group.
type members struct {
	nodes    map[string]store.NodeInfo
	pages    map[string]map[int]*page
	contents map[string]*page
	// outdated holds the nodes of an older storage format, which get no work and no say.
	outdated map[string]bool
	// arrived is when a node last registered, unless one has left or begun to drain since.
	arrived time.Time

	// declared and active follow from the fields above. Nil means out of date.
	declared map[string]declaration
	active   []sharding.Node
}

type page struct {
	content string
	specs   map[string]json.RawMessage
	users   int
}

// declaration is what the live nodes say of one job.
type declaration struct {
	spec     json.RawMessage
	disputed bool
	// by lists the declaring nodes. Jobs declared by the same nodes share it.
	by *[]string
}

func newMembers() members {
	return members{
		nodes: map[string]store.NodeInfo{}, pages: map[string]map[int]*page{}, contents: map[string]*page{},
		outdated: map[string]bool{},
	}
}

func (m *members) alive(node string) bool {
	_, ok := m.nodes[node]
	return ok
}

// awaited returns how much longer to wait for a node that is still declaring its jobs
// or, while a fleet starts, for one more to come. That wait grows with what planning twice would cost.
func (m *members) awaited(starting bool) time.Duration {
	const patience, perPage = 500 * time.Millisecond, time.Millisecond
	for id, info := range m.nodes {
		if len(m.pages[id]) < info.Pages {
			return time.Until(m.arrived.Add(patience))
		}
	}
	if !starting {
		return 0
	}
	return time.Until(m.arrived.Add(min(time.Duration(len(m.contents))*perPage, patience)))
}

// update reports whether anything changed.
func (m *members) update(nodes map[string]store.Entry, pages map[store.PageID]store.Entry) bool {
	if len(nodes) == 0 && len(pages) == 0 {
		return false
	}
	left := false
	for id, entry := range nodes {
		info, err := store.DecodeNode(id, entry)
		if err != nil {
			info.Draining = "its registration is corrupt"
		}
		delete(m.outdated, id)
		if err == nil && info.Format < store.Format {
			m.outdated[id] = true
		}
		if !entry.Exists() || info.Draining != "" {
			left = true
		} else if !m.alive(id) {
			m.arrived = time.Now()
		}
		if m.nodes[id] = info; !entry.Exists() {
			delete(m.nodes, id)
		}
	}
	if left {
		m.arrived = time.Time{}
	}
	for id, entry := range pages {
		m.setPage(id, entry)
	}
	m.declared, m.active = nil, nil
	return true
}

func (m *members) setPage(id store.PageID, entry store.Entry) {
	if old := m.pages[id.Node][id.Page]; old != nil {
		if old.users--; old.users == 0 {
			delete(m.contents, old.content)
		}
		if delete(m.pages[id.Node], id.Page); len(m.pages[id.Node]) == 0 {
			delete(m.pages, id.Node)
		}
	}
	if !entry.Exists() {
		return
	}
	p := m.contents[string(entry.Value)]
	if p == nil {
		p = &page{content: string(entry.Value)}
		_ = json.Unmarshal(entry.Value, &p.specs) // A corrupt page declares nothing.
		m.contents[p.content] = p
	}
	p.users++
	if m.pages[id.Node] == nil {
		m.pages[id.Node] = map[int]*page{}
	}
	m.pages[id.Node][id.Page] = p
}

// survey brings declared and active up to date. A draining node still has a say
// in the spec, since it may still be running it.
func (m *members) survey() {
	if m.declared != nil {
		return
	}
	m.declared = map[string]declaration{}
	groups := map[string][]string{}
	for _, id := range slices.Sorted(maps.Keys(m.nodes)) {
		info, pages := m.nodes[id], m.pages[id]
		if len(pages) < info.Pages || m.outdated[id] {
			continue
		}
		if info.Draining == "" {
			m.active = append(m.active, sharding.Node{ID: id, Name: info.Name, Weight: info.Weight, Labels: info.Labels})
		}
		var signature []byte
		for _, number := range slices.Sorted(maps.Keys(pages)) {
			signature = fmt.Appendf(signature, "%p", pages[number])
		}
		groups[string(signature)] = append(groups[string(signature)], id)
	}
	for _, group := range groups {
		m.addGroup(group)
	}
}

func (m *members) addGroup(group []string) {
	joined := map[*[]string]*[]string{nil: &group}
	for _, p := range m.pages[group[0]] {
		for name, spec := range p.specs {
			d := m.declared[name]
			by := joined[d.by]
			if by == nil {
				by = new(slices.Concat(*d.by, group))
				joined[d.by] = by
			}
			m.declared[name] = declaration{spec, d.disputed || d.by != nil && string(d.spec) != string(spec), by}
		}
	}
}
