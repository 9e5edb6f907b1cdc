package node

import (
	"cmp"
	"maps"
	"slices"

	"github.com/rota/rota/internal/store"
)

// peers is the registered nodes, this one included. It is immutable.
type peers struct {
	byID map[string]peer
	// clockSources are the nodes that store samples of their clocks, oldest first.
	clockSources []string
}

type peer struct {
	// joined is the revision at which it registered.
	joined int64
	// oldFormat means that it works in an older storage format.
	oldFormat bool
	// clockRefused means that it joined with a clock that disagrees with the working nodes'.
	clockRefused bool
}

// with returns the peers after the changes, and whether any of them left.
func (p *peers) with(changes map[string]store.Entry) (_ *peers, left bool) {
	byID := map[string]peer{}
	maps.Copy(byID, p.byID)
	for id, entry := range changes {
		if entry.Exists() {
			info, _ := store.DecodeNode(id, entry)
			byID[id] = peer{entry.Created, store.Outdated(entry), info.ClockRefused}
		} else {
			delete(byID, id)
			left = true
		}
	}
	oldest := slices.SortedFunc(maps.Keys(byID), func(a, b string) int { return cmp.Compare(byID[a].joined, byID[b].joined) })
	oldest = slices.DeleteFunc(oldest, func(id string) bool { return byID[id].clockRefused })
	return &peers{byID, oldest[:min(len(oldest), maxClockSources)]}, left
}

func (p *peers) alive(node string) bool { return p.byID[node].joined != 0 }

// hasOlder reports whether a node whose clock counts registered before this one.
func (p *peers) hasOlder(node string) bool {
	return len(p.clockSources) > 0 && p.byID[p.clockSources[0]].joined < p.byID[node].joined
}

func (p *peers) clockCounts(node string) bool { return p.alive(node) && !p.byID[node].clockRefused }
