package engine

import (
	"cmp"
	"maps"
	"slices"

	"github.com/rota/rota/internal/store"
)

// peers is the registered nodes, this one included. It is immutable.
type peers struct {
	// joined is the revision at which each registered.
	joined map[string]int64
	// outdated holds those of an older storage format.
	outdated map[string]bool
	// refused holds the newcomers whose clocks disagree. They are no witnesses.
	refused   map[string]bool
	witnesses []string
	alive     func(node string) bool
}

// with returns the peers after the changes, and whether any of them left.
func (p *peers) with(changes map[string]store.Entry) (next *peers, left bool) {
	joined := map[string]int64{}
	maps.Copy(joined, p.joined)
	outdated := map[string]bool{}
	maps.Copy(outdated, p.outdated)
	refused := map[string]bool{}
	maps.Copy(refused, p.refused)
	for id, entry := range changes {
		delete(refused, id)
		if info, _ := store.DecodeNode(id, entry); info.ClockRefused {
			refused[id] = true
		}
		delete(outdated, id)
		if entry.Exists() && store.Outdated(entry) {
			outdated[id] = true
		}
		if joined[id] = entry.Created; !entry.Exists() {
			delete(joined, id)
			left = true
		}
	}
	oldest := slices.SortedFunc(maps.Keys(joined), func(a, b string) int { return cmp.Compare(joined[a], joined[b]) })
	oldest = slices.DeleteFunc(oldest, func(id string) bool { return refused[id] })
	return &peers{
		joined: joined, outdated: outdated, refused: refused, witnesses: oldest[:min(len(oldest), witnesses)],
		alive: func(node string) bool { return joined[node] != 0 },
	}, left
}

// hasOlder reports whether a witness registered before the node.
func (p *peers) hasOlder(node string) bool {
	return len(p.witnesses) > 0 && p.joined[p.witnesses[0]] < p.joined[node]
}

// votes reports whether the node's clock counts.
func (p *peers) votes(node string) bool { return p.alive(node) && !p.refused[node] }

func (e *Engine) alive(node string) bool { return e.peers.Load().alive(node) }
