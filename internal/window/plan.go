package window

import (
	"encoding/json"
	"slices"
	"sort"
	"time"

	"github.com/rota/rota/internal/timeutil"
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
		for _, e := range entries {
			first, last = timeutil.Earliest(first, e.first), timeutil.Latest(last, e.Until)
		}
	}
	return first, last
}

// Planner builds a Plan. Shards with the same windows share a part, so a plan for
// thousands of shards that failed together stays small.
type Planner struct {
	parts []Part
	// partIndex finds a part by its JSON, without its shards.
	partIndex map[string]int
	bytes     int
}

// Add adds one shard's windows.
func (p *Planner) Add(generation int64, shard int, inputs Inputs, ranges Ranges) {
	if len(ranges) == 0 {
		return
	}
	part := Part{Generation: generation, Inputs: inputs, Ranges: ranges}
	key, _ := json.Marshal(part) // It holds nothing that can fail to marshal.
	i, known := p.partIndex[string(key)]
	if !known {
		if p.partIndex == nil {
			p.partIndex = map[string]int{}
		}
		i, p.parts = len(p.parts), append(p.parts, part)
		p.partIndex[string(key)], p.bytes = i, p.bytes+len(key)
	}
	p.parts[i].Shards, p.bytes = append(p.parts[i].Shards, shard), p.bytes+len("9999,")
}

// Bytes returns about how large the plan is as JSON.
func (p *Planner) Bytes() int { return p.bytes }

// Plan returns the plan for a job that now has so many shards, or nil if it is empty.
func (p *Planner) Plan(shards int) *Plan {
	plan := &Plan{Shards: shards, Parts: p.parts}
	if !plan.Index() {
		return nil
	}
	return plan
}

// AsBefore adjusts the windows that are wanted so that each ID keeps the window that it
// had. known holds those earlier windows, and Unknown ranges where they are forgotten;
// the first that says anything of a time counts.
//
// A window is replaced by the earlier one for its time if that covers it, or if
// mayShrink is set. Otherwise it stays, and is qualified.
func AsBefore(wanted Ranges, known []Range, mayShrink bool) (_ Ranges, changed bool) {
	var decided Ranges
	for _, k := range known {
		if k.Qualified && !k.Joined {
			continue // Those runs had other IDs.
		}
		var picked Ranges
		picked, wanted = wanted.Split(k.Since.Add(1), k.Until)
		for _, r := range picked {
			if k.Qualified || r.Timing == k.Timing && r.Timing != (Timing{}) {
				r.Qualified, changed = k.Qualified, changed || k.Qualified
				decided = decided.With(r)
				continue
			}
			for n := range r.Count() {
				single := r.Slice(n, n+1)
				switch before := k.Window(k.endedBy(single.Until.Add(-1))); {
				case !before.At.Equal(single.Until):
					wanted = wanted.With(single) // No run ended at this time.
				case before.Since.Equal(single.Since):
					decided = decided.With(single)
				case mayShrink || before.Since.Before(single.Since):
					decided, changed = decided.With(Single(before, k.Timing)), true
				default:
					single.Qualified = true
					decided, changed = decided.With(single), true
				}
			}
		}
	}
	for _, r := range wanted {
		decided = decided.With(r)
	}
	return decided, changed
}
