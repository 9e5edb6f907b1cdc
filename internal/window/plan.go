package window

import (
	"slices"
	"sort"
	"time"
)

// Plan lists past windows to run again, where they differ from shard to shard.
type Plan struct {
	// Shards is how many shards the job has now. Shard i of any generation is run by
	// the present shard i modulo that number.
	Shards int    `json:"shards"`
	Parts  []Part `json:"parts"`

	// entries holds each present shard's work, oldest first. Index fills it in.
	entries map[int][]planEntry
}

// Part is windows that some shards of one generation have in common.
type Part struct {
	Generation int64 `json:"generation"`
	Shards     []int `json:"shards"`
	Inputs     `json:"inputs"`
	Ranges     Ranges `json:"windows"`
}

// planEntry is one range of one shard.
type planEntry struct {
	Range
	part  *Part
	shard int
	// first is when its first window ends. Its runs are those numbered from start up to end.
	first      time.Time
	start, end int
}

// Run is one run of a plan.
type Run struct {
	Window
	Inputs
	Generation int64
	Shard      int
	Qualified  bool
}

// Index prepares the plan for its other methods, and reports whether it is valid.
func (p *Plan) Index() bool {
	if p.Shards < 1 {
		return false
	}
	p.entries = map[int][]planEntry{}
	for i := range p.Parts {
		part := &p.Parts[i]
		for _, r := range part.Ranges {
			first, count := r.boundary(1), r.Count()
			for _, shard := range part.Shards {
				if shard < 0 || shard >= part.Inputs.Shards {
					return false
				}
				p.entries[shard%p.Shards] = append(p.entries[shard%p.Shards], planEntry{Range: r, part: part, shard: shard, first: first, end: count})
			}
		}
	}
	for _, entries := range p.entries {
		slices.SortStableFunc(entries, func(a, b planEntry) int { return a.first.Compare(b.first) })
		for i := 1; i < len(entries); i++ {
			entries[i].start = entries[i-1].end
			entries[i].end += entries[i].start
		}
	}
	return len(p.entries) > 0
}

// Count returns how many runs a present shard has to make.
func (p *Plan) Count(index int) int {
	if entries := p.entries[index]; len(entries) > 0 {
		return entries[len(entries)-1].end
	}
	return 0
}

// from returns a present shard's entries from the one that holds run n.
func (p *Plan) from(index, n int) []planEntry {
	entries := p.entries[index]
	return entries[sort.Search(len(entries), func(i int) bool { return entries[i].end > n }):]
}

// Run returns run n of a present shard, counting from 0.
func (p *Plan) Run(index, n int) Run {
	e := p.from(index, n)[0]
	return Run{e.Window(n - e.start), e.part.Inputs, e.part.Generation, e.shard, e.Qualified}
}

// Left calls each with the windows that a present shard has yet to run, once it has made n runs.
func (p *Plan) Left(index, n int, each func(shard int, r Range)) {
	for _, e := range p.from(index, n) {
		each(e.shard, e.Slice(n-e.start, e.end-e.start))
	}
}

// Span returns when the plan's first and last windows end.
func (p *Plan) Span() (first, last time.Time) {
	for _, entries := range p.entries {
		if first.IsZero() || entries[0].first.Before(first) {
			first = entries[0].first
		}
		for _, e := range entries {
			if e.Until.After(last) {
				last = e.Until
			}
		}
	}
	return first, last
}
