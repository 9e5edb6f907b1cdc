package console

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/rota/rota"
)

const (
	// maxGap is the longest time between views for which the console compares them. A longer one is a
	// gap.
	maxGap = maxCacheTime + callTimeout
	// goneFor is how long a node that has left stays on the map, and movedFor how
	// long a shard is marked as moved.
	goneFor   = 2 * time.Minute
	movedFor  = 20 * time.Second
	maxEvents = 30
)

// nodeLoad is a node with the shards that it owns.
type nodeLoad struct {
	rota.NodeStatus
	Looks map[displayStatus]int `json:"looks"`
	// Running counts its runs and tasks in progress.
	Running int `json:"running"`
	// Gone is when the console saw that it had left.
	Gone time.Time `json:"gone,omitzero"`
}

// lastOwner is a shard's latest owner, which is remembered while the shard has no owner.
type lastOwner struct {
	lease, node string
	moved       time.Time
}

// event is a change between two views. Its Kind is joined, left, leads or moved.
type event struct {
	At     time.Time `json:"at"`
	Kind   string    `json:"kind"`
	Node   string    `json:"node"`
	From   string    `json:"from,omitempty"`
	Shards int       `json:"shards,omitempty"`
}

func (v *clusterView) continues(before *clusterView) bool {
	return before != nil && !v.at.Before(before.at) && v.at.Sub(before.at) <= maxGap
}

// recordChanges records what has changed since the previous view.
func (v *clusterView) recordChanges(before *clusterView) {
	if before != nil {
		v.events = slices.Clone(before.events)
	}
	if v.continues(before) {
		v.recordNodeChanges(before)
		v.recordShardMoves(before)
		v.events = v.events[:min(len(v.events), maxEvents)]
	}
}

func (v *clusterView) addEvent(e event) {
	e.At = v.at
	v.events = slices.Insert(v.events, 0, e)
}

func (v *clusterView) recordNodeChanges(before *clusterView) {
	live, was := v.nodes, map[string]nodeLoad{}
	for _, n := range before.nodes {
		was[n.Lease] = n
		if n.Lease == "" || slices.ContainsFunc(live, func(now nodeLoad) bool { return now.Lease == n.Lease }) {
			continue
		}
		if n.Gone.IsZero() {
			n.Gone, n.Leader, n.Planned, n.Looks = v.at, false, 0, map[displayStatus]int{}
			n.Running, n.RunningTasks = 0, 0
			v.addEvent(event{Kind: "left", Node: n.ID})
		}
		if v.at.Sub(n.Gone) < goneFor {
			v.nodes = append(v.nodes, n)
		}
	}
	for _, n := range live {
		old, known := was[n.Lease]
		if !known && n.Lease != "" {
			v.addEvent(event{Kind: "joined", Node: n.ID})
		}
		if n.Leader && !old.Leader {
			v.addEvent(event{Kind: "leads", Node: n.ID})
		}
	}
	slices.SortStableFunc(v.nodes, func(a, b nodeLoad) int { return cmp.Compare(a.ID, b.ID) })
}

func (v *clusterView) recordShardMoves(before *clusterView) {
	moves := map[[2]string]int{}
	for _, j := range v.jobs {
		old := before.find(j.Spec.Name)
		if old == nil || j.Spec.Broadcast || len(old.owners) != len(j.owners) {
			continue
		}
		for i, was := range old.owners {
			if now := &j.owners[i]; now.lease == "" || now.lease == was.lease {
				*now = was
			} else if was.lease != "" {
				now.moved = v.at
				moves[[2]string{was.node, now.node}]++
			}
		}
	}
	for _, way := range slices.SortedFunc(maps.Keys(moves), func(a, b [2]string) int { return slices.Compare(b[:], a[:]) }) {
		// A hand-over that spans several views is one event.
		i := slices.IndexFunc(v.events, func(e event) bool { return e.From == way[0] && e.Node == way[1] && v.at.Sub(e.At) < movedFor })
		if i >= 0 {
			v.events[i].Shards += moves[way]
		} else {
			v.addEvent(event{Kind: "moved", From: way[0], Node: way[1], Shards: moves[way]})
		}
	}
}
