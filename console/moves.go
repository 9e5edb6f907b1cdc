package console

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/rota/rota"
)

const (
	// maxGap is the longest time between surveys in which the console counts as watching.
	maxGap = maxRest + callTimeout
	// goneFor is how long a node that has left stays on the map, and movedFor how
	// long a shard is marked as moved.
	goneFor   = 2 * time.Minute
	movedFor  = 20 * time.Second
	maxEvents = 30
)

// nodeLoad is a node with the shards that it owns.
type nodeLoad struct {
	rota.NodeStatus
	Looks map[look]int `json:"looks"`
	// Running counts its runs and tasks in progress.
	Running int `json:"running"`
	// Gone is when the console saw that it had left.
	Gone time.Time `json:"gone,omitzero"`
}

// home is a shard's latest owner, which it keeps while it has none.
type home struct {
	lease, node string
	moved       time.Time
}

// event is a change between two surveys. Its Kind is joined, left, leads or moved.
type event struct {
	At     time.Time `json:"at"`
	Kind   string    `json:"kind"`
	Node   string    `json:"node"`
	From   string    `json:"from,omitempty"`
	Shards int       `json:"shards,omitempty"`
}

func (v *survey) continues(before *survey) bool {
	return before != nil && !v.at.Before(before.at) && v.at.Sub(before.at) <= maxGap
}

// follow notes what has changed since the survey before.
func (v *survey) follow(before *survey) {
	if before != nil {
		v.events = slices.Clone(before.events)
	}
	if v.continues(before) {
		v.followNodes(before)
		v.followShards(before)
		v.events = v.events[:min(len(v.events), maxEvents)]
	}
}

func (v *survey) note(e event) {
	e.At = v.at
	v.events = slices.Insert(v.events, 0, e)
}

func (v *survey) followNodes(before *survey) {
	live, was := v.nodes, map[string]nodeLoad{}
	for _, n := range before.nodes {
		was[n.Lease] = n
		if n.Lease == "" || slices.ContainsFunc(live, func(now nodeLoad) bool { return now.Lease == n.Lease }) {
			continue
		}
		if n.Gone.IsZero() {
			n.Gone, n.Leader, n.Planned, n.Looks = v.at, false, 0, map[look]int{}
			n.Running, n.RunningTasks = 0, 0
			v.note(event{Kind: "left", Node: n.ID})
		}
		if v.at.Sub(n.Gone) < goneFor {
			v.nodes = append(v.nodes, n)
		}
	}
	for _, n := range live {
		old, known := was[n.Lease]
		if !known && n.Lease != "" {
			v.note(event{Kind: "joined", Node: n.ID})
		}
		if n.Leader && !old.Leader {
			v.note(event{Kind: "leads", Node: n.ID})
		}
	}
	slices.SortStableFunc(v.nodes, func(a, b nodeLoad) int { return cmp.Compare(a.ID, b.ID) })
}

func (v *survey) followShards(before *survey) {
	moves := map[[2]string]int{}
	for _, j := range v.jobs {
		old := before.find(j.Spec.Name)
		if old == nil || j.Spec.Broadcast || len(old.homes) != len(j.homes) {
			continue
		}
		for i, was := range old.homes {
			if now := &j.homes[i]; now.lease == "" || now.lease == was.lease {
				*now = was
			} else if was.lease != "" {
				now.moved = v.at
				moves[[2]string{was.node, now.node}]++
			}
		}
	}
	for _, way := range slices.SortedFunc(maps.Keys(moves), func(a, b [2]string) int { return slices.Compare(b[:], a[:]) }) {
		// A hand-over that spans some surveys is one event.
		i := slices.IndexFunc(v.events, func(e event) bool { return e.From == way[0] && e.Node == way[1] && v.at.Sub(e.At) < movedFor })
		if i >= 0 {
			v.events[i].Shards += moves[way]
		} else {
			v.note(event{Kind: "moved", From: way[0], Node: way[1], Shards: moves[way]})
		}
	}
}
