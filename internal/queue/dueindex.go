package queue

import (
	"container/heap"
	"maps"
	"slices"
)

// dueIndex sorts IDs by due time. It holds each once, in about 100 bytes plus the ID. The zero value is
// empty. It is not safe for concurrent use.
type dueIndex struct {
	items dueHeap
	byID  map[string]*dueItem
	// peak is the most items that byID has held, since a map never shrinks.
	peak int
}

type dueItem struct {
	id       string
	due      int64
	position int
}

// Add is Set, unless the ID is there and due sooner.
func (x *dueIndex) Add(id string, due int64) {
	if it := x.byID[id]; it == nil || due < it.due {
		x.Set(id, due)
	}
}

// Set adds an ID or changes its due time.
func (x *dueIndex) Set(id string, due int64) {
	if it := x.byID[id]; it != nil {
		it.due = due
		heap.Fix(&x.items, it.position)
		return
	}
	if x.byID == nil {
		x.byID = map[string]*dueItem{}
	}
	it := &dueItem{id: id, due: due}
	x.byID[id] = it
	heap.Push(&x.items, it)
	x.peak = max(x.peak, len(x.items))
}

// Remove removes an ID, if it is there.
func (x *dueIndex) Remove(id string) {
	it := x.byID[id]
	if it == nil {
		return
	}
	heap.Remove(&x.items, it.position)
	delete(x.byID, id)
	if n := len(x.items); x.peak > 1024 && n < x.peak/4 {
		smaller := make(map[string]*dueItem, n)
		maps.Copy(smaller, x.byID)
		x.byID, x.items, x.peak = smaller, slices.Clone(x.items), n
	}
}

// First returns the ID that is due soonest.
func (x *dueIndex) First() (id string, due int64, ok bool) {
	if len(x.items) == 0 {
		return "", 0, false
	}
	return x.items[0].id, x.items[0].due, true
}

// dueHeap implements heap.Interface.
type dueHeap []*dueItem

func (o dueHeap) Len() int           { return len(o) }
func (o dueHeap) Less(i, j int) bool { return o[i].due < o[j].due }

func (o dueHeap) Swap(i, j int) {
	o[i], o[j] = o[j], o[i]
	o[i].position, o[j].position = i, j
}

func (o *dueHeap) Push(x any) {
	it := x.(*dueItem)
	it.position = len(*o)
	*o = append(*o, it)
}

func (o *dueHeap) Pop() any {
	last := len(*o) - 1
	it := (*o)[last]
	(*o)[last], *o = nil, (*o)[:last]
	return it
}
