package alert

import (
	"cmp"
	"maps"
	"slices"
)

const (
	// textBudget leaves room in 2,048 bytes for a message's first and last lines.
	textBudget = 1700
	// groupAbove is the most jobs in one condition that still get a line each.
	groupAbove = 5
)

// backlog holds alerts until they are delivered. Alerts of the same job and kind are merged, so it
// grows with the number of jobs, however long the webhook is down.
type backlog struct {
	held  map[alertKey]heldAlert
	added int
}

type alertKey struct {
	kind     Kind
	job      string
	resolved bool
}

type heldAlert struct {
	Alert
	order int
}

func (b *backlog) add(a Alert) {
	if b.held == nil {
		b.held = map[alertKey]heldAlert{}
	}
	key := alertKey{a.Kind, a.Job, a.Resolved}
	b.added++
	order := b.added
	if old, ok := b.held[key]; ok {
		order = old.order
		if a.Kind.event() {
			a.Count += old.Count
			a.Shards = slices.Concat(old.Shards, a.Shards)
			a.Detail = cmp.Or(a.Detail, old.Detail)
		}
	}
	if !a.Resolved { // The condition is back, so drop its undelivered "resolved" alert.
		delete(b.held, alertKey{a.Kind, a.Job, true})
	}
	a.Shards = slices.Compact(slices.Sorted(slices.Values(a.Shards)))
	a.Shards = slices.Clone(a.Shards[:min(len(a.Shards), maxShards)])
	b.held[key] = heldAlert{a, order}
}

// next returns as many alerts as fit in a message: conditions, then resolved conditions, then
// events, each oldest first. They stay in the backlog until they are passed to delivered.
func (b *backlog) next(namespace string) Message {
	rank := func(a Alert) int {
		switch {
		case a.Kind.event():
			return 2
		case a.Resolved:
			return 1
		}
		return 0
	}
	alerts := groupJobs(slices.SortedFunc(maps.Values(b.held), func(x, y heldAlert) int {
		return cmp.Or(rank(x.Alert)-rank(y.Alert), x.order-y.order)
	}))
	n := 0
	for size := 0; n < len(alerts); n++ {
		size += len(alerts[n].String()) + 1
		if size > textBudget {
			break
		}
	}
	return Message{Namespace: namespace, Alerts: alerts[:n], Held: len(alerts) - n}
}

// groupJobs makes one alert of a condition that many jobs share, as when every node is down.
func groupJobs(held []heldAlert) (alerts []Alert) {
	sizes, positions := map[alertKey]int{}, map[alertKey]int{}
	for _, a := range held {
		sizes[alertKey{kind: a.Kind, resolved: a.Resolved}]++
	}
	for _, a := range held {
		group := alertKey{kind: a.Kind, resolved: a.Resolved}
		if at, ok := positions[group]; ok && !a.Kind.event() && sizes[group] > groupAbove {
			alerts[at].Others = append(alerts[at].Others, a.Job)
			alerts[at].Count += a.Count
			continue
		}
		positions[group] = len(alerts)
		alerts = append(alerts, a.Alert)
	}
	return alerts
}

func (b *backlog) delivered(m Message) {
	for _, a := range m.Alerts {
		for _, name := range append([]string{a.Job}, a.Others...) {
			delete(b.held, alertKey{a.Kind, name, a.Resolved})
		}
	}
}
