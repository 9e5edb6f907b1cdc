// Package due keeps IDs in the order of their due times.
package due

import (
	"container/heap"
	"maps"
	"slices"
)

// Index holds each ID once, in about 100 bytes plus the ID. The zero Index is
// empty. It is not safe for concurrent use.
type Index struct {
	order order
	byID  map[string]*item
	// peak is the most items that byID has held, since a map never shrinks.
	peak int
}

type item struct {
	id       string
	due      int64
	position int
}

// Add is Set, unless the ID is there and due sooner.
func (x *Index) Add(id string, due int64) {
	if it := x.byID[id]; it == nil || due < it.due {
		x.Set(id, due)
	}
}

// Set adds an ID or changes its due time.
func (x *Index) Set(id string, due int64) {
	if it := x.byID[id]; it != nil {
		it.due = due
		heap.Fix(&x.order, it.position)
		return
	}
	if x.byID == nil {
		x.byID = map[string]*item{}
	}
	it := &item{id: id, due: due}
	x.byID[id] = it
	heap.Push(&x.order, it)
	x.peak = max(x.peak, len(x.order))
}

// Remove removes an ID, if it is there.
func (x *Index) Remove(id string) {
	it := x.byID[id]
	if it == nil {
		return
	}
	heap.Remove(&x.order, it.position)
	delete(x.byID, id)
	if n := len(x.order); x.peak > 1024 && n < x.peak/4 {
		smaller := make(map[string]*item, n)
		maps.Copy(smaller, x.byID)
		x.byID, x.order, x.peak = smaller, slices.Clone(x.order), n
	}
}

// First returns the ID that is due soonest.
func (x *Index) First() (id string, due int64, ok bool) {
	if len(x.order) == 0 {
		return "", 0, false
	}
	return x.order[0].id, x.order[0].due, true
}

// order implements heap.Interface.
type order []*item

func (o order) Len() int           { return len(o) }
func (o order) Less(i, j int) bool { return o[i].due < o[j].due }

func (o order) Swap(i, j int) {
	o[i], o[j] = o[j], o[i]
	o[i].position, o[j].position = i, j
}

func (o *order) Push(x any) {
	it := x.(*item)
	it.position = len(*o)
	*o = append(*o, it)
}

func (o *order) Pop() any {
	last := len(*o) - 1
	it := (*o)[last]
	(*o)[last], *o = nil, (*o)[:last]
	return it
}
